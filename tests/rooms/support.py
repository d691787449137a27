"""Helpers for the tests of rooms."""

from relayd.testing import Link
from tests.support import seat_players

LOSSY = Link(rtt_ms=100, jitter_ms=10, loss=0.2)


def start_match(net, count=2, **options):
    """Players 1 to `count`, each with a few frames, and with no notices waiting."""
    players = seat_players(net, count, **options)
    net.run_until(lambda: all(player.frames for player in players))
    for player in players:
        player.notices()
    return players


def settled(net, client):
    """The client, once its join has been answered."""
    net.run_until(lambda: client.state != "connecting")
    return client


def join(net, player, room="room", **arguments):
    return settled(net, net.connect(room=room, player=player, **arguments))


def watch(net, **arguments):
    return settled(net, net.connect(room="room", role="spectator", **arguments))


def notices(client, kind):
    """Drains the client's notices, and returns those of one kind."""
    return [notice for notice in client.notices() if notice.kind == kind]


def refusals(net, client):
    net.run(seconds=0.5)
    return [notice.code for notice in notices(client, "request_refused")]


def events(client):
    return [(event.kind, event.player, event.reason) for frame in client.frames for event in frame.events]


def commands(client, player=None):
    found = (command for frame in client.frames for command in frame.commands)
    return [command.data for command in found if player in (None, command.player)]


def seated(client):
    return [seat.player for seat in client.roster]


def frames_during(net, client, seconds):
    before = len(client.frames)
    net.run(seconds)
    return client.frames[before:]


def assert_one_log(*clients):
    """Everyone has frames from tick 0 on, and a prefix of the same ones."""
    longest = max((client.frames for client in clients), key=len)
    assert [frame.tick for frame in longest] == list(range(len(longest)))
    for client in clients:
        assert client.frames
        assert client.frames == longest[: len(client.frames)]


def assert_playing(net, *players):
    """Ticks run, and these players' inputs are in them."""
    net.run(seconds=1)
    frames = frames_during(net, players[0], seconds=1)
    assert len(frames) >= players[0].options.tick_rate - 1
    assert all(frame.input(player.player) for frame in frames for player in players)


def room_inside(net, room_id):
    """Reaches past the boundary, for a test that plants a bug."""
    return net.relay.core._rooms.get(room_id).room


def send_thousands_of_commands(net, client, thousands, data):
    """A thousand at a time, which is what its queue holds."""
    for _ in range(thousands):
        for _ in range(1000):
            client.send_command(data)
        net.run(4)
