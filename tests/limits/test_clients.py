"""The limits of the Python client."""

import math
from functools import partial
from itertools import pairwise

import pytest

from relayd import list_rooms
from relayd.testing.simulator import ADDRESS, Endpoint
from tests.game.test_pacing import Player
from tests.handshake.support import drops
from tests.limits.support import both_sides, calls_taken, each_queue, fill_a_lobby_with_notices, seconds_until
from tests.rooms.support import join, start_match, watch

pytestmark = pytest.mark.limit


@each_queue
def test_a_queue(net, call, arguments, most):
    first, _ = start_match(net)
    assert calls_taken(partial(getattr(first, call), *arguments), most) == most


def test_8192_state_hashes_wait_and_newer_ones_are_dropped(net):
    (player,) = start_match(net, 1)
    for tick in range(8193):
        player.report_hash(10**6 + tick, 0)
    net.run(15)
    assert drops(net) == {"unusable_hash": 8192}, "the relay counts each, since its tick is yet to come"


@both_sides("count", 4096, 4097)
def test_the_notices_that_are_not_drained(net, count, is_over):
    start_match(net)
    spectator = watch(net)
    net.run(0.5)
    spectator.notices()
    spectator.pause()
    for _ in range(count - 1):
        spectator.ready()
    kept = spectator.notices()
    assert (len(kept), kept[0].request) == (4096, "ready" if is_over else "pause")


def test_a_poll_stops_reading_once_it_has_added_1024_notices(net):
    fill_a_lobby_with_notices(net)
    added = []

    def poll(client):
        client.poll(10_000)
        added.append(len(client.notices()))

    net.connect(room="room", role="spectator", poll_hz=2, loop=poll)
    net.run(10)
    assert 1024 <= max(added) < 1024 + 274 // 9, "it reads the last record to its end"


def test_silence_on_a_first_join(net):
    net.relay.kill()
    client = net.connect(player=1)
    assert 4.5 <= seconds_until(net, lambda: client.error) < 4.7
    assert client.error.code == "NETWORK_ERROR"


@pytest.mark.parametrize(("empty_timeout_s", "longer_s"), [(6, 3 + 4), (8, 8)])
def test_silence_on_a_resume(net, empty_timeout_s, longer_s):
    (client,) = start_match(
        net, 1, offline_after_s=2, grace_s=3, max_pause_s=4, empty_timeout_s=empty_timeout_s
    )
    net.relay.kill()
    net.run_until(lambda: client.state == "resuming")
    assert seconds_until(net, lambda: client.error) == pytest.approx(2 + 10 + longer_s, abs=0.2)
    assert client.error.code == "RECONNECT_FAILED"


@pytest.mark.parametrize("limit", [2, 3, 4])
def test_the_rooms_from_list_rooms(net, limit):
    for room in "abc":
        join(net, 1, room)
    listed = list_rooms(ADDRESS, limit=limit, transport=Endpoint(net, net.link))
    assert [room.id for room in listed] == list("abc"[:limit])


def test_leaving_takes_4_5_s_at_most_and_the_seat_then_expires(net):
    first, second = start_match(net, grace_s=2)
    net.unplug(second)
    second.send_command(b"gg")
    began = net.now
    second.leave()
    assert net.now - began == pytest.approx(4.5, abs=0.02)
    net.run_until(lambda: len(first.roster) == 1, 2)


@both_sides("hitch_s", 0.22, 0.33)
def test_the_pacing_buffer(net, hitch_s, is_over):
    player = Player(net)
    deliver = player.client.endpoint.deliver

    def deliver_after_any_hitch(*datagram):
        net.call_later(max(math.floor(net.now) + hitch_s - net.now, 0), partial(deliver, *datagram))

    player.client.endpoint.deliver = deliver_after_any_hitch
    player.watch(40)
    shown_at = [poll.at for poll in player.watch(5) if poll.ticks]
    assert (max(after - before for before, after in pairwise(shown_at)) > 2 / 30) == is_over
