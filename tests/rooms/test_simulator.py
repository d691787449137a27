"""The simulator itself."""

import math
import socket
import time

import pytest

from relayd import UsageError
from relayd.testing import Link, LossyProxy, Simulator
from relayd.testing.simulator import Endpoint
from relayd_protocol.address import join_address, split_address
from tests.rooms.support import LOSSY, start_match


def test_the_same_seed_gives_the_same_datagrams():
    def datagrams(seed):
        net, sent = Simulator(seed, LOSSY), []
        net.taps.append(lambda *datagram: sent.append((net.now, datagram)))
        start_match(net)
        return sent

    assert datagrams(1) == datagrams(1) != datagrams(2)


@pytest.mark.parametrize(
    ("name", "mistake"),
    [
        ("loss", lambda net: Link(loss=5)),
        ("rtt_ms", lambda net: Link(rtt_ms=-1)),
        ("burst", lambda net: Link(burst=0)),
        ("rate_kbps", lambda net: Link(rate_kbps=0)),
        ("queue_ms", lambda net: Link(queue_ms=-1)),
        ("poll_hz", lambda net: net.connect(player=1, poll_hz=0)),
        ("drift", lambda net: net.connect(player=1, drift=-1)),
        ("secret", lambda net: net.ticket(1)),
        ("match_id", lambda net: net.journal("unheard of")),
    ],
)
def test_a_wrong_argument_is_named(net, name, mistake):
    with pytest.raises(UsageError, match=name):
        mistake(net)


def test_a_games_loop_does_not_run_while_it_blocks_in_leave(net):
    turns_after_leaving = []

    def loop(client):
        if turns_after_leaving or client.poll():
            turns_after_leaving.append(net.now)
            client.leave()

    client = net.connect(room="room", player=1, options={"min_players": 1}, loop=loop)
    net.run(seconds=2)
    assert (client.state, len(turns_after_leaving)) == ("closed", 1)


@pytest.mark.parametrize(("queue_ms", "carried"), [(0, 1), (250, 3), (math.inf, 10)])
def test_a_link_carries_datagrams_at_its_rate_and_drops_what_its_queue_cannot_hold(net, queue_ms, carried):
    endpoint = Endpoint(net, Link(rtt_ms=20, rate_kbps=80, queue_ms=queue_ms))
    began, arrivals = net.now, []
    endpoint.on_datagram = lambda: arrivals.append(net.now - began)
    for _ in range(10):
        endpoint.deliver(bytes(972))
    net.run(seconds=2)
    assert arrivals == pytest.approx([0.11 + 0.1 * number for number in range(carried)])


def test_the_proxy_has_the_links_rate_and_queue():
    with socket.socket(type=socket.SOCK_DGRAM) as server, socket.socket(type=socket.SOCK_DGRAM) as client:
        server.bind(("127.0.0.1", 0))
        server.settimeout(10)
        with LossyProxy(join_address(*server.getsockname()), Link(rate_kbps=16, queue_ms=750)) as proxy:
            began = time.monotonic()
            for number in range(4):
                client.sendto(bytes([number]) * 972, split_address(proxy.address))
            assert [server.recv(2048)[0] for _ in range(2)] == [0, 1]
            assert time.monotonic() - began >= 1
            client.sendto(b"next", split_address(proxy.address))
            assert server.recv(2048) == b"next"
