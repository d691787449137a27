"""A relay under more load than it can take, and the short forms of the stress tools."""

import signal
import socket

import pytest
import trio

from relayd.bots.scrape import Scrape
from relayd.core.path import Path
from relayd.daemon import loop
from relayd.daemon.udp.plain import BATCH
from relayd_protocol.address import split_address
from tests.support import need, seat_players
from tools import compare, flood, soak


class EndlessGarbage:
    """Sockets that are never empty, on a clock that only reading them moves."""

    def __init__(self, now):
        self.now = now

    def receive(self):
        self.now += BATCH * 5e-6
        return [(b"garbage", Path("udp", "flooder", 1))] * BATCH

    def send(self, outgoing):
        outgoing.clear()


async def test_ticks_stay_on_time_while_datagrams_come_faster_than_they_are_read(net, monkeypatch):
    seat_players(net, 2)
    net.run(1)
    sockets, lateness = EndlessGarbage(net.now), []
    monkeypatch.setattr(loop, "monotonic", lambda: sockets.now)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(
            loop.TickLoop(net.relay.core, sockets, lambda late_s, _: lateness.append(late_s)).run
        )
        while sockets.now < net.now + 1:
            await trio.lowlevel.checkpoint()
        nursery.cancel_scope.cancel()
    assert len(lateness) == 30
    assert max(lateness) < 0.003


def test_the_kernels_drops_show_in_the_metrics(start_relay):
    relay = start_relay()
    relay.process.send_signal(signal.SIGSTOP)
    with socket.socket(type=socket.SOCK_DGRAM) as flooder:
        for _ in range(20_000):
            flooder.sendto(bytes(1000), split_address(relay.address))
    relay.process.send_signal(signal.SIGCONT)
    assert 0 < Scrape.take(relay.admin)["relayd_kernel_drops_total"] < 20_000


def test_a_relay_that_is_always_late_slows_its_rooms_and_still_lets_players_in(net):
    players = seat_players(net, 2)
    net.run(1)
    frames = len(players[0].frames)
    newcomer = net.connect(room="another", player=9)
    for _ in range(20):
        net.relay.stall(0.2)
        net.run(0.2)
    assert 18 <= len(players[0].frames) - frames <= 22
    assert newcomer.state == "lobby"


@pytest.mark.slow
def test_a_match_outlives_each_flood_and_no_stranger_gets_more_than_it_sent():
    _, garbage, handshakes, seated = flood.flood_a_match(rate=4000, seconds=2)
    assert garbage.dropped["garbage"] and garbage.dropped["oversized"]
    assert handshakes.amplification > 0
    assert seated.dropped["rate_limited"]
    assert all(each.inputs_kept > 0 and each.amplification < 1 for each in (garbage, handshakes, seated))


@pytest.mark.slow
def test_a_short_soak_leaves_nothing_behind():
    # Spent tickets outlast so short a run.
    before, after, counts = soak.soak(seconds=12, lanes=2, ignored=("journals", "results", "spent"))
    assert counts["relay restarts"] and counts["client crashes"] and not counts["failed matches"]
    assert (after.descriptors, after.files) == (before.descriptors, [])


def test_the_bare_relay_builds_and_delivers(tmp_path):
    need("cc")
    figures = compare.measure(*compare.bare_relay(tmp_path), 20, 1)
    assert figures["players"] == 20
    assert figures["delivered"] > 0
