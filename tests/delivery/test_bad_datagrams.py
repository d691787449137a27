"""What the relay drops, it counts by reason, and it changes nothing."""

from collections import Counter
from random import Random

import pytest

from relayd import Input
from relayd_protocol import layouts, wire
from relayd_protocol.codes import DatagramKind, DownItem, UpItem
from relayd_protocol.datagrams import DOWN, UP, UP_PREFIX
from relayd_protocol.handshake import Challenge
from relayd_protocol.keys import OPEN_SECRET, connection_keys
from tests.support import seat_players

FIELDS = ["prefix", *(field.name for field in layouts.UP.subcons)][:-2]
ODD = Input(1, 77, 77, 77).encode()


class Forger:
    """Speaks for player 1 of a running match. In open mode, the handshake shows the keys."""

    def __init__(self, net):
        self.net = net
        sent = []
        net.taps.append(lambda data, address, up: sent.append((data, address)))
        self.victim, self.witness = seat_players(net, 2)
        net.run(1)
        self.victim.freeze(60)
        net.run(0.2)
        own = [data for data, address in sent if address == self.victim.endpoint.address]
        hello = Challenge.decode(next(d for d in own if d.startswith(wire.prefix(DatagramKind.CHALLENGE))))
        self.keys = connection_keys(OPEN_SECRET, hello.client_nonce, hello.server_nonce)
        self.last = [data for data in own if data.startswith(UP_PREFIX)][-1]
        self.fields = dict(zip(FIELDS, UP.unpack_from(self.last), strict=True))
        self.fields |= {"first_tick": len(self.witness.frames) + 5, "input_size": len(ODD), "input_count": 1}

    def up(self, body=ODD, **changes):
        self.fields["sequence"] = (self.fields["sequence"] + 1) % 2**32
        return self.keys.up.seal(UP.pack(*(self.fields | changes).values()) + body)

    def send(self, *datagrams):
        """Returns what the relay counted."""
        before = Counter(self.net.relay.monitor.counts)
        for data in datagrams:
            self.victim.endpoint.send(data)
        self.net.run(1.5)
        counted = self.net.relay.monitor.counts - before
        del counted["inputs", "accepted"]
        return Counter({key: count for key, count in counted.items() if key[0] in ("inputs", "drops")})

    @property
    def odd_inputs(self):
        return [input for frame in self.witness.frames for input in frame.inputs if input.action == 77]


@pytest.fixture
def forger(net):
    return Forger(net)


def test_a_well_made_datagram_is_taken(forger):
    assert forger.send(forger.up()) == {}
    assert len(forger.odd_inputs) == 1


@pytest.mark.parametrize(
    ("reason", "make"),
    [
        ("garbage", lambda forger: b""),
        ("garbage", lambda forger: Random(1).randbytes(300)),
        ("garbage", lambda forger: forger.up(prefix=wire.prefix(DatagramKind.DOWN))),
        ("truncated", lambda forger: forger.up()[:40]),
        ("oversized", lambda forger: forger.up(ODD + wire.item(200, bytes(1200)))),
        ("unknown_connection", lambda forger: forger.up(connection=forger.fields["connection"] ^ 1)),
        ("bad_tag", lambda forger: forger.up()[:-1]),
        ("bad_tag", lambda forger: forger.keys.down.seal(forger.up()[:-16])),
        ("replayed", lambda forger: forger.last),
        ("replayed", lambda forger: forger.up(sequence=(forger.fields["sequence"] - 1000) % 2**32)),
        ("bad_ack", lambda forger: forger.up(acked=10**6)),
        ("foreign_input", lambda forger: forger.up(Input(2, 77, 77, 77).encode())),
        ("foreign_input", lambda forger: forger.up(ODD + Input(2, 77, 77, 77).encode(), input_count=2)),
        ("malformed", lambda forger: forger.up(input_count=2)),
        ("malformed", lambda forger: forger.up(ODD + b"x", input_size=11)),
        ("malformed", lambda forger: forger.up(ODD + wire.item(UpItem.LEAVE) + b"\x01\x00")),
    ],
)
def test_a_bad_datagram_is_dropped_and_counted(forger, reason, make):
    assert forger.send(make(forger)) == {("drops", reason): 1}
    assert forger.odd_inputs == []
    assert [(seat.player, seat.online) for seat in forger.witness.roster] == [(1, True), (2, True)]
    assert forger.witness.frames[-1].input(2)


def test_no_client_gets_more_than_eight_older_records(forger):
    sent = []
    forger.net.taps.append(lambda data, address, up: up or sent.append(data[DOWN.size : -16]))
    forger.send(forger.up(redundancy=255))
    assert max(sum(kind == DownItem.FRAME for kind, _ in wire.items(body)) for body in sent) == 9


def test_an_item_from_a_later_release_is_skipped(forger):
    assert forger.send(forger.up(ODD + wire.item(200, b"news"))) == {}
    assert len(forger.odd_inputs) == 1


def test_a_datagram_is_read_only_as_far_as_its_sixteenth_item_and_its_32nd_message(forger):
    unreadable = b"\x01\x00"
    messages = wire.item(UpItem.MESSAGES, bytes(4) + wire.item(200) * 32 + unreadable)
    assert forger.send(forger.up(ODD + messages + wire.item(200) * 15 + unreadable)) == {}
    assert len(forger.odd_inputs) == 1


def test_a_second_different_input_is_one_duplicate_and_the_first_stands(forger):
    other = Input(1, 0, 0, 77).encode()
    counted = forger.send(forger.up(), forger.up(), forger.up(other), forger.up(other))
    assert counted == {("inputs", "duplicate"): 1}
    assert forger.odd_inputs == [Input(1, 77, 77, 77)]


def test_a_late_input_counts_once_however_often_it_comes(forger):
    tick = forger.witness.frames[-1].tick
    assert forger.send(forger.up(first_tick=tick), forger.up(first_tick=tick)) == {("inputs", "late"): 1}


def test_a_future_input_is_not_remembered(forger):
    tick = forger.fields["first_tick"] + 45
    assert forger.send(forger.up(first_tick=tick)) == {("inputs", "future"): 1}
    assert forger.send(forger.up(first_tick=tick)) == {}
    assert len(forger.odd_inputs) == 1


def test_a_flood_from_one_connection_is_cut_off_at_its_rate(forger):
    counted = forger.send(*(forger.up() for _ in range(3000)))
    assert 2000 <= counted["drops", "rate_limited"] <= 2050
    assert forger.witness.stats().inputs_missed == 0
