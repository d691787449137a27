"""Ways to bring a relay or a client to a limit. The tests write each figure out, as docs/limits.md has it."""

import pytest

from relayd import UsageError
from relayd.core.path import Path
from relayd_protocol import handshake, wire
from relayd_protocol.codes import Intent, Lane, Method, PieceFlag, UpItem
from relayd_protocol.keys import OPEN_SECRET, connection_keys
from relayd_protocol.lanes import Piece
from relayd_protocol.parcels import encode_parcel
from tests.rooms.support import send_thousands_of_commands
from tests.runner.support import Game, Tally

KIB, MIB = 1 << 10, 1 << 20
PATIENT = {"offline_after_s": 3600}

each_queue = pytest.mark.parametrize(
    ("call", "arguments", "most"),
    [
        ("pause", (), 1024),
        ("send_command", (bytes(128),), 1024),
        ("send_command", (bytes(129),), 1024 // 2),
        ("send_message", (b"",), 256),
        ("press", (1,), 256),
    ],
    ids=lambda value: str(value)[:14],
)


def both_sides(name, under, over):
    """Runs a test with each value, and tells it which one `is_over`."""
    return pytest.mark.parametrize((name, "is_over"), [(under, False), (over, True)])


def seconds_until(net, condition, timeout_s=30, step_s=0.01):
    began = net.now
    net.run_until(condition, timeout_s, step_s)
    return net.now - began


def calls_taken(call, most, error=UsageError):
    """How often it can be called before it raises the error. It is tried once more than `most`."""
    for taken in range(most + 1):
        try:
            call()
        except error:
            return taken
    return most + 1


def restart_with(net, **policy):
    net.relay.kill()
    for name, value in policy.items():
        setattr(net.relay.policy, name, value)
    net.relay.start()


def ask(net, host, make_request):
    """One handshake from that host, with no time passing. Returns the code if it is refused at the door."""
    core, path = net.relay.core, Path("udp", host, 1000)
    core.receive([(handshake.encode_hello(net.random.randbytes(16)), path)], net.now)
    challenge = handshake.Challenge.decode(core.outgoing.pop()[0])
    core.receive([(make_request(challenge), path)], net.now)
    net.relay.wake()
    return handshake.decode_refusal(core.outgoing.pop()[0]).code if core.outgoing else None


def ask_for_rooms(net, host):
    return ask(net, host, lambda challenge: handshake.encode_list(challenge, ""))


def ask_to_enter(net, host, **fields):
    """It opens no room."""

    def sealed_join(challenge):
        join = handshake.Join(net.random.randbytes(16), Method.OPEN, intent=Intent.JOIN, **fields)
        keys = connection_keys(OPEN_SECRET, challenge.client_nonce, challenge.server_nonce)
        return keys.up.seal(join.encode(challenge))

    return ask(net, host, sealed_join)


def fill_a_lobby_with_notices(net):
    """3,000 of them, since each command in a lobby is one."""
    send_thousands_of_commands(net, net.connect(room="room", player=1), 3, b"")


def send_parcels(member, *parcels):
    """The first small ones of a raw member."""
    for number, parcel in enumerate(parcels):
        piece = Piece(Lane.SMALL, number, PieceFlag.FIRST | PieceFlag.LAST, encode_parcel(parcel))
        member.send(wire.item(UpItem.PARCEL_PIECE, piece.encode()))


def world_of(size):
    """It saves so many bytes, or `size(tick)` many, and only when a snapshot or a dump is due."""

    class World(Tally):
        def save(self):
            return super().save().ljust(size(self.tick) if callable(size) else size)

        def state_hash(self):
            return self.total

    return World


def solo(net, size, room="room", link=None, poll_hz=30, **options):
    """A match of one, who is a majority and so gives each snapshot."""
    options = {"min_players": 1, "tick_rate": 10} | PATIENT | options
    return Game(net, world_of(size), room=room, player=1, options=options, link=link, poll_hz=poll_hz)


def snapshot_files(net):
    """The match id and tick of each, with those that are still coming in."""
    names = (name.removesuffix(".snap").split("-") for name in net.relay.disk.names("snapshots"))
    return sorted((match_id, int(tick)) for match_id, tick in names)


def dumps_after_each_desync(net, desyncs, size, wait_s):
    """The sizes of all dumps so far, as one player after another diverges. Most never do."""
    players = 2 * desyncs + 1
    options = {"min_players": players, "tick_rate": 5, "snapshot_every_s": 0}
    games = [
        Game(net, world_of(size), {"hash_every": 2}, poll_hz=30, room="room", player=n, options=options)
        for n in range(players)
    ]
    net.run_until(lambda: all(game.runner.confirmed_tick > 2 for game in games))
    for game in games[:desyncs]:
        game.runner.confirmed.total ^= 1
        net.run(wait_s)
        yield [len(dump.data) for dump in net.journal(game.client.match.id).dumps()]


def stall_downloads(net, room, count):
    """So many spectators ask for a snapshot, and hear none of it."""
    spectators = [net.connect(room=room, role="spectator", poll_hz=5) for _ in range(count)]
    net.run_until(lambda: all(each.match for each in spectators), step_s=0.2)
    for each in spectators:
        net.unplug(each, up=False)
        each.snapshots.fetch()
    net.run(0.5)
    for each in spectators:
        each.close()
