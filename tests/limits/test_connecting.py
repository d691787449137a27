"""The limits of handshakes, tickets and connections."""

import pytest

from relayd import list_rooms
from relayd.core.hosting.congestion import CongestionWindow
from relayd.testing import Link, Simulator
from relayd.testing.simulator import ADDRESS, Endpoint
from relayd_protocol import handshake, wire
from relayd_protocol.codes import DatagramKind, UpItem
from tests.handshake.support import Caller, drops, join, mint, outcome, tap
from tests.limits.support import PATIENT, ask_for_rooms, both_sides, solo
from tests.rooms.raw import RawMember
from tests.rooms.support import settled, start_match, watch
from tests.runner.support import counted
from tests.support import SECRET

pytestmark = pytest.mark.limit


@both_sides("size", 1200, 1201)
def test_a_datagram(net, size, is_over):
    answers = Caller(net).exchange(handshake.encode_hello(bytes(16)).ljust(size, b"\0"))
    assert (len(answers), drops(net)) == ((0, {"oversized": 1}) if is_over else (1, {}))


@both_sides("size", 256, 257)
def test_a_tickets_data(size, is_over):
    net = Simulator(1, secret=SECRET)
    client = join(net, ticket=mint(net, data="x" * size))
    assert (client.error.code if is_over else client.roster[0].data) == (
        "AUTH_FAILED" if is_over else "x" * size
    )


def test_a_secret_and_an_admin_token_need_32_characters(start_relay, tmp_path):
    (short := tmp_path / "short").write_text("é" * 31)
    for flag in "--secret-file", "--admin-token-file":
        with pytest.raises(RuntimeError, match="needs 32 or more"):
            start_relay(flag, short)
    (secret := tmp_path / "secret").write_text("s" * 32)
    (token := tmp_path / "token").write_text("t" * 32)
    start_relay("--secret-file", secret, "--admin-token-file", token)


def test_200_000_tickets_are_remembered_and_for_3_minutes_at_least():
    net = Simulator(1, secret=SECRET)
    net.relay.kill()
    net.relay.disk.save(f"spent/{int(net.relay.wall_clock())}", net.random.randbytes(16 * 199_999))
    net.relay.start()
    for wait_s, code in [(0, None), (0, "SERVER_FULL"), (178, "SERVER_FULL"), (4, None)]:
        net.run(wait_s)
        client = join(net, ticket=mint(net))
        assert (client.error and client.error.code) == code
        client.close()


def test_a_page_has_32_rooms(net):
    for room in range(33):
        Caller(net, room=str(room)).join()
    pages = tap(net, DatagramKind.ROOMS)
    assert len(list_rooms(ADDRESS, transport=Endpoint(net, net.link))) == 33
    assert [len(handshake.decode_rooms(page)[0]) for page in pages] == [32, 1]


@pytest.mark.parametrize(("hosts", "burst", "per_s"), [(1, 64, 20), (10, 256, 100)])
def test_a_burst_of_pages(net, hosts, burst, per_s):
    pages = tap(net, DatagramKind.ROOMS)
    for number in range(asked := burst + 20):
        ask_for_rooms(net, f"host {number % hosts}")
    net.run(1)
    earned_meanwhile = per_s * asked / 2000  # the relay answers two handshakes in a millisecond
    assert len(pages) == pytest.approx(burst + earned_meanwhile, abs=1)
    assert drops(net) == {"list_rate": asked - len(pages)}


@pytest.mark.parametrize(("messages", "most"), [(0, 100), (15, 100), (16, 50)])
def test_the_datagrams_of_one_connection(net, messages, most):
    net.relay.policy.datagrams_per_s = 100
    member = RawMember(net)
    for _ in range(most + 1):
        member.send(wire.item(UpItem.MESSAGES, bytes(4) + wire.item(200) * messages))
    net.run(0.5)
    assert drops(net) == {"rate_limited": 1}


def resume_55_times(net):
    client = join(net, room="room", player=1)
    client.close()
    for _ in range(55):
        net.connect(resume=client.resume_token)
    net.run(0.1)
    return client


def test_a_member_saves_up_half_a_second_and_a_resume_takes_10_ms_of_it(net):
    resume_55_times(net)
    assert counted(net, "resumes") == {"ok": 51, "RATE_LIMITED": 4}, "the last may overdraw"


def test_a_member_earns_5_percent_of_the_relays_time(net):
    client = resume_55_times(net)
    before = counted(net, "resumes")["ok"]
    for _ in range(100):
        net.connect(resume=client.resume_token)
        net.run(0.1)
    assert counted(net, "resumes")["ok"] - before == pytest.approx(0.05 * 10 / 0.01, abs=1)


def test_2_repairs_are_on_their_way_however_slow_the_link():
    window, now = CongestionWindow(), 0
    for _ in range(20):
        on_their_way = 0
        while window.has_space:
            window.sent(1200, now)
            on_their_way += 1
        for _ in range(on_their_way):
            window.arrived(1200, rtt_s=0.02)
        window.adjust(now := now + 10 * on_their_way, least_bytes_per_s=0)
    assert on_their_way == 2


def test_128_repairs_are_on_their_way_at_most(net):
    solo(net, 600_000, snapshot_every_s=8)
    net.run_until(lambda: counted(net, "snapshots"), step_s=0.1)
    spectator, sent_at = watch(net, link=Link(rtt_ms=400)), []
    address = spectator.endpoint.address
    net.taps.append(lambda data, to, up: to == address and len(data) > 1000 and sent_at.append(net.now))
    spectator.snapshots.fetch()
    net.run_until(lambda: not spectator.snapshots.fetching)
    assert 120 < max(sum(0 <= each - at < 0.4 for each in sent_at) for at in sent_at) <= 128


@both_sides("wait_s", 118, 122)
def test_how_long_a_departed_player_is_told_why(net, wait_s, is_over):
    first, second = start_match(net, **PATIENT)
    first.kick(2)
    first.leave()
    net.run(wait_s)
    error = settled(net, net.connect(resume=second.resume_token)).error
    assert error.code == ("RECONNECT_FAILED" if is_over else "KICKED")


@both_sides("redirect", 4, 5)
def test_redirects_in_a_row(redirect, is_over):
    net = Simulator(1, nodes=2)
    join(net, room="room", player=1)
    (other,) = (node for node in net.nodes if not node.rooms)
    answer = Caller(net, endpoint=Endpoint(net, net.link, via=other), hops=redirect - 1).join()
    assert outcome(answer) == ("UNAVAILABLE" if is_over else "REDIRECT")
