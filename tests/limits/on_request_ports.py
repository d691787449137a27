"""The limits of the C# and TypeScript clients, which CI has no time for. `tools/try-limits` runs them."""

import math
from functools import partial
from itertools import pairwise

import pytest

from tests.limits.support import (
    PATIENT,
    both_sides,
    calls_taken,
    each_queue,
    fill_a_lobby_with_notices,
    restart_with,
    seconds_until,
)
from tests.lobbies.support import lobby
from tests.ports.conftest import built, mono, node, node_program, program, programs
from tests.ports.fold import Fold, RunningClient, start
from tests.ports.remote import PipedClient, SimulatedClient, Threw
from tests.rooms.support import notices, start_match
from tests.runner.support import Game, counted

__all__ = ["built", "mono", "node", "node_program", "program", "programs"]

pytestmark = pytest.mark.limit


def alone(program, net, **options):
    client = SimulatedClient(program, net, room="room", player=1, options={"min_players": 1} | options)
    net.run_until(lambda: client.frames)
    return client


@pytest.mark.parametrize(
    ("call", "most"), [("send_command", 4096), ("report_result", 4096), ("send_message", 1024)]
)
def test_the_bytes_of_one_call(program, net, call, most):
    send = getattr(alone(program, net), call)
    with pytest.raises(Threw, match=str(most)):
        send(bytes(most + 1))
    send(bytes(most))


@pytest.mark.parametrize(
    ("under", "over"), [({"a": "x" * (256 - 5)}, {"a": "x" * (257 - 5)}), ({"n" * 32: 1}, {"n" * 33: 1})]
)
def test_the_properties_of_one_call(program, net, under, over):
    client = alone(program, net)
    with pytest.raises(Threw):
        client.set_seat(**over)
    client.set_seat(**under)


@pytest.mark.parametrize("name", ["InputDelay", "MaxPrediction"])
def test_a_runner_takes_240_ticks(program, name):
    client = PipedClient(program, player=1)
    with pytest.raises(Threw, match=f"(?i){name}"):
        program.ask("Run", client.id, f"{name}=241")
    program.ask("Run", client.id, f"{name}=240")


def test_an_update_takes_64_frames(program, net):
    ours, _ = start(program, net, **PATIENT)
    ours.polling = False
    net.run(5)
    ours.polling = True
    net.run(1)
    ticks = [each["confirmed_tick"] for each in ours.updates]
    assert max(after - before for before, after in pairwise(ticks)) == 64


def test_16_small_parcels_are_on_their_way_and_the_next_waits(program, net):
    (recipient,) = lobby(net, 1, min_players=2)
    sender = SimulatedClient(program, net, room="room", player=2)
    net.run(0.5)
    sender.wire.down = False
    for _ in range(17):
        sender.send_message(b"")
    net.run(1)
    assert len(notices(recipient, "message")) == 16
    sender.wire.down = True
    net.run(2)
    assert len(notices(recipient, "message")) == 1


def test_a_download_may_be_silent_for_5_s(program, net):
    options = {"min_players": 1, "snapshot_every_s": 1, "metadata": {"padding": 5000}}
    Game(net, Fold, room="room", player=1, options=options)
    net.run(10)
    spectator = RunningClient(program, net, room="room", role="spectator")
    net.run_until(lambda: spectator.wire.endpoints)
    (endpoint,) = spectator.wire.endpoints.values()
    deliver = endpoint.deliver

    def deliver_all_but_pieces(data, source):
        if len(data) < 1100 or not counted(net, "fetches"):
            deliver(data, source)

    endpoint.deliver = deliver_all_but_pieces
    net.run_until(lambda: counted(net, "fetches"))
    assert seconds_until(net, lambda: spectator.runner["confirmed"]) == pytest.approx(5, abs=0.2)
    assert spectator.runner["snapshot_tick"] is None


def test_a_diverged_runner_waits_90_s_for_a_good_world(program, net):
    restart_with(net, max_snapshot_bytes=0)
    options = {"tick_rate": 5, "ending": "all", "metadata": {"last_tick": 20}}
    ours, theirs, _ = start(program, net, others=2, runner={"hash_every": 1}, **options)
    ours.poll_hz = 10
    ours.diverge()
    net.run_until(lambda: notices(theirs.client, "desync"))
    assert seconds_until(net, lambda: theirs.client.result, 100, 0.1) == pytest.approx(90, abs=1)


def test_a_client_takes_8_addresses(program):
    addresses = [f"relay-{each}.invalid:7777" for each in range(9)]
    with pytest.raises(Threw, match="1 to 8 addresses"):
        PipedClient(program, addresses, player=1)
    PipedClient(program, addresses[1:], player=1)


@each_queue
def test_a_queue(program, net, call, arguments, most):
    assert calls_taken(partial(getattr(alone(program, net), call), *arguments), most, Threw) == most


def test_8192_state_hashes_wait_and_newer_ones_are_dropped(program, net):
    client = alone(program, net)
    for tick in range(8193):
        client.report_hash(10**6 + tick, 0)
    net.run(20)
    assert counted(net, "drops") == {"unusable_hash": 8192}


@both_sides("count", 4096, 4097)
def test_the_notices_that_are_not_drained(program, net, count, is_over):
    start_match(net)
    spectator = SimulatedClient(program, net, room="room", role="spectator")
    net.run(0.5)
    spectator.notices()
    spectator.pause()
    for _ in range(count - 1):
        spectator.end()
    kept = spectator.notices()
    assert (len(kept), kept[0]["request"]) == (4096, "end" if is_over else "pause")


def test_a_poll_stops_reading_once_it_has_added_1024_notices(program, net):
    fill_a_lobby_with_notices(net)
    spectator, added = SimulatedClient(program, net, room="room", role="spectator", poll_hz=2), []
    for _ in range(20):
        net.run(0.499)
        added.append(len(spectator.notices()))
    assert 1024 <= max(added) < 1024 + 274 // 9, "it reads the last record to its end"


def test_typescript_keeps_every_frame_that_is_not_polled(node, net):
    client = alone(node, net, tick_rate=120)
    client.poll_hz, client.poll = 10, partial(client.poll, max_frames=1)
    net.run(80)
    net.relay.kill()
    assert len(client.poll(max_frames=10_000, feed=client.wire.feed())) > 2 * 4096


def test_frames_that_are_not_polled(net, mono):
    options = {"min_players": 1, "tick_rate": 120}
    python = net.connect(
        room="room", player=1, options=options, poll_hz=10, loop=lambda client: client.pump()
    )
    net.run(1)
    csharp = SimulatedClient(mono, net, room="room", role="spectator", poll_hz=10)
    csharp.poll = partial(csharp.poll, max_frames=1)
    net.run(80)
    assert len(python.poll(10_000)) > 80 * 120
    csharp.poll = partial(csharp.poll, max_frames=10_000)
    net.run(5)
    assert max(len(turn["frames"]) for turn in csharp.turns) == 4096
    ticks = [frame["tick"] for frame in csharp.frames]
    assert ticks == list(range(len(ticks))) and len(ticks) > 85 * 120


def test_silence_on_a_first_join(program, net):
    net.relay.kill()
    client = SimulatedClient(program, net, player=1)
    assert 4.5 <= seconds_until(net, lambda: client.state == "closed") < 4.7
    assert client.error["code"] == "network_error"


@pytest.mark.parametrize(("empty_timeout_s", "longer_s"), [(6, 3 + 4), (8, 8)])
def test_silence_on_a_resume(program, net, empty_timeout_s, longer_s):
    client = alone(program, net, offline_after_s=2, grace_s=3, max_pause_s=4, empty_timeout_s=empty_timeout_s)
    net.relay.kill()
    net.run_until(lambda: client.state == "resuming")
    assert seconds_until(net, lambda: client.state == "closed") == pytest.approx(2 + 10 + longer_s, abs=0.2)
    assert client.error["code"] == "reconnect_failed"


def test_leaving_takes_4_5_s_at_most(program, net):
    client = alone(program, net)
    client.send_command(b"gg")
    net.relay.kill()
    began = net.now
    client.leave()
    assert net.now - began == pytest.approx(4.5, abs=0.02)


@both_sides("hitch_s", 0.25, 0.36)
def test_the_pacing_buffer(program, net, hitch_s, is_over):
    client = alone(program, net)
    client.paced, (endpoint,) = True, client.wire.endpoints.values()
    deliver = endpoint.deliver

    def deliver_after_any_hitch(*datagram):
        net.call_later(max(math.floor(net.now) + hitch_s - net.now, 0), partial(deliver, *datagram))

    endpoint.deliver = deliver_after_any_hitch
    net.run(40)
    client.handed_at.clear()
    net.run(5)
    assert (max(after - before for before, after in pairwise(client.handed_at)) > 2 / 30) == is_over
