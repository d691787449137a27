"""Captures in every form, and replaying them."""

import gzip
import io
import json
import lzma
import struct
import subprocess
from contextlib import suppress
from dataclasses import asdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from relayd import JournalError
from relayd.inspection.capture import Capture
from relayd.inspection.recording import open_recording
from relayd.testing import Simulator
from relayd_protocol import datagrams
from relayd_protocol.codes import DatagramKind
from tests.files.support import (
    ETHERNET,
    LOSSY,
    NULL,
    RAW,
    SLL,
    SLL2,
    block,
    finish,
    flipped,
    ip_packet,
    link_frame,
    link_frames,
    listen_at_relay,
    option,
    pcap,
    pcapng,
    relayd,
    relayd_json,
    section,
    wander,
)
from tests.support import need, seat_players

PPPOE = bytes.fromhex("1100 0001 0000")
NEEDLESS_OPTIONS = option(1, b"\xff not UTF-8") + option(5, bytes(17)) + option(3, b"\2") + option(2989, b"")


def behind(header, link_type=ETHERNET, v6=False):
    """The form in which each IP packet follows this header."""
    return lambda packets: pcap([(at, header + ip_packet(*rest, v6=v6)) for at, *rest in packets], link_type)


FORMS = {
    "ethernet": lambda packets: pcap(link_frames(packets)),
    "big-endian": lambda packets: pcap(link_frames(packets), order=">"),
    "nanoseconds": lambda packets: pcap(link_frames(packets), nanoseconds=True),
    "sll": lambda packets: pcap(link_frames(packets, SLL), SLL),
    "sll with a vlan": lambda packets: pcap(link_frames(packets, SLL, vlans=1), SLL),
    "sll2, ipv6": lambda packets: pcap(link_frames(packets, SLL2, v6=True), SLL2),
    "two vlans": lambda packets: pcap(link_frames(packets, vlans=2)),
    "raw": lambda packets: pcap(link_frames(packets, RAW), RAW),
    "bsd loopback": lambda packets: pcap(link_frames(packets, NULL, v6=True), NULL),
    "padding": lambda packets: pcap(link_frames(packets, trailer=bytes(9))),
    "checksum": lambda packets: pcap(
        link_frames(packets, trailer=b"\xde\xad\xbe\xef"), 0x2400_0000 | ETHERNET
    ),
    "pcapng": pcapng,
    "big-endian pcapng": lambda packets: pcapng(packets, order=">"),
    "pcapng with needless options": lambda packets: pcapng(packets, options=NEEDLESS_OPTIONS),
    "pcapng with needless blocks": lambda packets: pcapng(packets) + block(4, b"\xff" * 9) + block(5, b""),
    "two sections": lambda packets: pcapng(packets[:9]) + pcapng(packets[9:], order=">"),
    "gzip": lambda packets: gzip.compress(plain(packets), mtime=0),
    "gzipped pcapng": lambda packets: gzip.compress(pcapng(packets)),
    "pppoe": behind(bytes(12) + b"\x88\x64" + PPPOE + b"\x00\x21"),
    "pppoe in a vlan, ipv6": behind(bytes(12) + b"\x81\0\0\7\x88\x64" + PPPOE + b"\x00\x57", v6=True),
    "bare pppoe, short protocol": behind(PPPOE + b"\x21", 51),
    "ppp": behind(b"\xff\x03\x00\x21", 9),
    "two mpls labels": behind(bytes(12) + bytes.fromhex("8847 00010040 00011140")),
}
plain = FORMS["ethernet"]


def is_kind(packet, kind):
    return packet[3][3] == kind


def inputs_in(packet):
    """The ticks that an UP has inputs for."""
    *_, first, _, count = (
        datagrams.UP.unpack_from(packet[3]) if is_kind(packet, DatagramKind.UP) else (0, 0, 0)
    )
    return range(first, first + count)


@pytest.fixture
def duel(net):
    """The packets of a short match on a clean link, and its first player."""
    packets = listen_at_relay(net)
    clients = seat_players(net, 2, room="duel")
    wander(net, clients, 2)
    finish(net, clients)
    return packets, clients[0]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_capture_gives_the_same_datagrams(played, form):
    packets = played.packets[:60]
    capture = Capture(io.BytesIO(FORMS[form](packets)))
    found = list(capture)
    assert [packet.udp.payload for packet in found] == [packet[3] for packet in packets]
    assert [packet.udp.target.endswith(":7777") for packet in found] == [packet[2] for packet in packets]
    assert [packet.time_s for packet in found] == pytest.approx(
        [each[0] - packets[0][0] for each in packets], abs=2e-6
    )
    assert not capture.torn


def test_wiresharks_own_pcapng_is_read(played, save, tmp_path):
    packets, path = played.packets[:60], tmp_path / "edited.pcapng"
    comments = "--capture-comment", "a match", "-a", "2:a packet"
    subprocess.run([need("editcap"), *comments, save(FORMS["nanoseconds"](packets)), path], check=True)
    found = list(Capture(io.BytesIO(path.read_bytes())))
    assert [packet.udp.payload for packet in found] == [packet[3] for packet in packets]
    assert found[-1].time_s == pytest.approx(packets[-1][0] - packets[0][0])


def test_pcapngs_other_packet_blocks_and_clocks_are_read():
    ip = ip_packet(40_001, True, b"hello")
    clock = option(9, bytes([0x80 | 10])) + option(14, struct.pack("<q", 100))
    data = (
        section()
        + block(1, struct.pack("<HHI", RAW, 0, len(ip) - 2))
        + block(1, struct.pack("<HHI", RAW, 0, 0) + clock)
        + block(3, struct.pack("<I", len(ip)) + ip[:-2])
        + block(2, struct.pack("<HH4I", 1, 7, 0, 1536, len(ip), len(ip)) + ip)
    )
    found = [(each.time_s, each.udp.payload, each.udp.whole) for each in Capture(io.BytesIO(data))]
    assert found == [(0, b"hel", False), (101.5, b"hello", True)]


def test_a_gzipped_capture_is_read_as_far_as_it_is_sound(duel, save):
    data = FORMS["gzip"](duel[0])
    whole = relayd_json("replay", save(data))
    assert (whole["complete"], whole["frames"]) == (True, len(duel[1].frames))
    torn = relayd_json("inspect", save(data[: len(data) // 2]))
    assert (torn["complete"], 0 < torn["match"]["frames"] < whole["frames"]) == (False, True)
    assert "damaged" in relayd_json("inspect", save(flipped(data, len(data) - 6)), status=1)["error"]


def test_any_other_compressed_file_is_named_as_such(played, save):
    xz, journal = lzma.compress(plain(played.packets[:9])), gzip.compress(played.journal)
    for name, data in (("xz", xz), ("gzip", journal), ("gzip", journal[:5])):
        done = relayd("inspect", save(data))
        assert (done.exit_code, f"compressed with {name}" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("link_type", "packet", "named"),
    [
        (105, bytes(40), "link type 105 (IEEE802_11)"),
        (999, bytes(40), "link type 999,"),
        (ETHERNET, bytes(12) + b"\x88\xe5" + bytes(40), "EtherType 0x88e5"),
        (ETHERNET, bytes(12) + b"\x00\x28" + bytes(40), "802.2 LLC"),
        (ETHERNET, bytes(12) + b"\x88\x64" + PPPOE + b"\x00\xfd" + bytes(40), "PPP protocol 0x00fd"),
        (ETHERNET, bytes(12) + bytes.fromhex("8847 00011140") + bytes(40), "MPLS pseudowire"),
        (RAW, ip_packet(0, True, bytes(40), protocol=47), "GRE tunnel"),
        (RAW, ip_packet(0, True, bytes(40), protocol=50, v6=True), "IPsec tunnel"),
        (ETHERNET, bytes(12) + b"\x88\x64" + PPPOE, "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_packet_that_may_hide_a_datagram_is_named_for_what_it_is(save, link_type, packet, named):
    path = save(pcap([(0, packet)], link_type))
    assert named in relayd("inspect", path).stdout
    assert named in relayd("replay", path).stderr


def test_other_traffic_is_counted_and_explained(played, save):
    others = [
        link_frame(ETHERNET, ip_packet(53, True, b"a question for DNS")),
        link_frame(ETHERNET, ip_packet(80, True, bytes(30), protocol=6)),
        link_frame(ETHERNET, ip_packet(53, True, bytes(30), fragment=100)),
        bytes(12) + b"\x08\x06" + bytes(28),
        bytes(12) + b"\x08\x00\x45",
    ]
    found = relayd_json(
        "inspect", save(pcap([(0, each) for each in others] + link_frames(played.packets[:10])))
    )
    assert (found["packets"], found["udp_datagrams"], found["relayd_datagrams"]) == (15, 11, 10)
    assert sorted(found["skipped"].values()) == [1, 1, 2]

    foreign = save(pcap([(0, others[0])]))
    assert "no relayd traffic" in relayd("inspect", foreign).stdout
    done = relayd("replay", foreign)
    assert (done.exit_code, "is relayd's" in done.stderr) == (2, True)


def test_a_short_snap_length_still_gives_the_counts(duel, save):
    packets, _ = duel
    whole, cut = (relayd_json("inspect", save(pcap(link_frames(packets), snap=snap))) for snap in (9000, 60))
    assert cut["kinds"] == whole["kinds"]
    assert (cut["cut_short"], cut["malformed"]) == (len(packets), 0)
    assert [each["up"] for each in cut["connections"]] == [each["up"] for each in whole["connections"]]
    assert "snap length" in relayd("replay", save(pcap(link_frames(packets), snap=60))).stderr


@pytest.mark.parametrize("form", ["ethernet", "pcapng"])
def test_a_capture_that_ends_anywhere_gives_its_whole_packets(played, form):
    sizes = [len(FORMS[form](played.packets[:count])) for count in range(3)]
    data = FORMS[form](played.packets[:3])
    for size in range(sizes[0], len(data)):
        capture = Capture(io.BytesIO(data[:size]))
        assert len(list(capture)) == sum(end <= size for end in sizes[1:])
        assert capture.torn == (size not in sizes)


def test_a_damaged_length_in_a_capture_is_reported(duel, save):
    packets, _ = duel
    data = plain(packets)
    path = save(flipped(data, len(plain(packets[:100])) + 11))
    found = relayd_json("inspect", path, status=1)
    assert (found["packets"], found["error"]) == (100, "the capture is damaged after packet 100")
    assert not relayd_json("replay", path, status=1)["ok"]


@given(
    st.sampled_from(["sll2, ipv6", "ethernet", "pcapng", "pppoe", "gzip"]),
    st.lists(st.tuples(st.integers(0, 3000), st.integers(0, 255))),
)
def test_bad_bytes_in_a_capture_raise_nothing_but_journal_error(played, form, changes):
    data = bytearray(FORMS[form](played.packets[:40]))
    for at, value in changes:
        data[at % len(data)] = value
    with suppress(JournalError):
        assert open_recording(io.BytesIO(data)).survey().frames == 0


def test_loss_reordering_and_repeats_are_counted_for_each_connection(duel, save):
    packets, _ = duel
    ups = [
        index for index, each in enumerate(packets) if is_kind(each, DatagramKind.UP) and each[1] == 40_001
    ]
    packets[ups[30]], packets[ups[31]] = packets[ups[31]], packets[ups[30]]
    packets += [packets[ups[5]]] * 2
    for index in reversed(ups[10:13]):
        del packets[index]
    found = relayd_json("inspect", save(plain(packets)))
    first, second = found["connections"]
    assert (first["room"], first["player"], first["client"]) == ("duel", 1, "127.0.0.1:40001")
    assert first["up"] == {"datagrams": len(ups) - 1, "lost": 3, "reordered": 1, "repeated": 2}
    for flow in (first["down"], second["up"], second["down"]):
        assert (flow["lost"], flow["reordered"], flow["repeated"]) == (0, 0, 0)
    assert {"HELLO", "CHALLENGE", "JOIN", "WELCOME", "UP", "DOWN"} <= found["kinds"].keys()


def test_every_datagram_of_a_match_decodes(duel, save):
    packets, _ = duel
    lines = [
        json.loads(line) for line in relayd("inspect", "--jsonl", save(pcapng(packets))).stdout.splitlines()
    ]
    assert [line["size_bytes"] for line in lines] == [len(packet[3]) for packet in packets]
    assert {each["player"] for line in lines for each in line.get("inputs", ())} == {1, 2}


def test_a_capture_of_a_lossy_match_replays_to_the_relays_digest_and_stats(played, save):
    capture, stats = save(plain(played.packets)), played.result.stats
    found = relayd_json("replay", capture)
    assert stats.late > 0
    assert {name: found[name] for name in asdict(stats)} == asdict(stats) | {"digest": f"{stats.digest:08x}"}
    assert (found["ok"], found["complete"]) == (True, True)
    assert relayd_json("diff", capture, save(played.journal))["same"]


def test_a_capture_replays_through_a_crash_a_new_address_and_a_leave(save):
    net = Simulator(3, LOSSY)
    packets = listen_at_relay(net)
    clients = seat_players(net, 3)
    wander(net, clients, 1)
    net.relay.kill()
    net.relay.start()
    wander(net, clients, 2)
    net.change_address(clients[1])
    clients.pop().leave()
    wander(net, clients, 1)
    finish(net, clients)
    assert relayd_json("replay", save(plain(packets)))["digest"] == f"{clients[0].result.digest:08x}"


def test_an_input_that_was_still_in_the_sockets_buffer_is_late(net, save):
    packets = listen_at_relay(net)
    first, second = seat_players(net, 2)
    net.run(1)
    # These are captured, and the relay does not read them in time.
    net.unplug(second, down=False)
    net.taps.append(
        lambda data, _, up: up and not second.endpoint.up and packets.append((net.now, 40_002, up, data))
    )
    net.run(0.2)
    net.plug(second)
    net.run(1)
    finish(net, [first, second])
    missed = sum(not frame.input(2) for frame in first.frames)
    path = save(plain(packets))
    found = relayd_json("replay", path)
    assert missed >= 5
    assert (found["ok"], found["late"]) == (True, missed)
    assert relayd("replay", path).stdout.count("late, since it was still in the socket's buffer") == missed


@pytest.mark.parametrize("fault", ["missing", "changed"])
def test_any_other_difference_is_a_mismatch(duel, save, fault):
    packets, first = duel
    index = next(index for index, each in enumerate(packets) if each[1] == 40_002 and 20 in inputs_in(each))
    if fault == "missing":
        packets = [each for each in packets if each[1] != 40_002 or 20 not in inputs_in(each)]
    else:
        at = datagrams.UP.size + 10 * inputs_in(packets[index]).index(20) + 5
        packets[index] = (*packets[index][:3], flipped(packets[index][3], at))
    found = relayd_json("replay", save(plain(packets)), status=1)
    assert (found["ok"], found["first_bad_tick"], found["frames"]) == (False, 20, len(first.frames))
    assert "player 2" in found["error"]


def test_a_capture_with_a_hole_or_without_the_start_says_so(duel, save):
    packets, _ = duel
    holed = relayd_json("replay", save(plain(packets[:100] + packets[150:])), status=1)
    assert "lacks record" in holed["error"]
    late = save(plain(packets[100:]))
    assert len(relayd_json("inspect", late)["connections"]) == 2
    done = relayd("replay", late)
    assert (done.exit_code, "the start of any match" in done.stderr) == (2, True)


def test_halves_in_the_wrong_order_give_every_frame_or_say_what_is_left_out(duel, save):
    packets, first = duel
    statuses = set()
    for cut in (*range(1, 30, 2), *range(30, len(packets) - 20, 40)):
        done = relayd("inspect", save(plain(packets[cut:] + packets[:cut])), "--json")
        found = json.loads(done.stdout)
        whole = found["match"]["frames"] == len(first.frames) and found["match"]["complete"]
        assert (done.exit_code, found["ok"], "left out" in done.stderr) == (int(not whole), whole, not whole)
        assert found["duration_s"] == pytest.approx(packets[-1][0] - packets[0][0], abs=1e-5)
        statuses.add(done.exit_code)
    assert statuses == {0, 1}


def test_every_tool_tells_of_a_later_half_that_comes_first_and_reordercap_mends_it(net, save, tmp_path):
    packets = listen_at_relay(net)
    clients = seat_players(net, 2)
    wander(net, clients, 1)
    net.relay.kill()  # so that the later half has connections of its own
    cut = len(packets)
    net.relay.start()
    wander(net, clients, 3)
    finish(net, clients)
    path, mended = save(plain(packets[cut:] + packets[:cut])), tmp_path / "mended.pcap"
    for command in (["inspect"], ["inspect", "--from", 0], ["replay"], ["diff", path]):
        done = relayd(*command, path)
        assert (done.exit_code, "records are left out" in done.output) == (1, True)
    subprocess.run([need("reordercap"), path, mended], check=True)
    assert relayd_json("replay", mended)["frames"] == len(clients[0].frames)


def test_one_of_several_matches_is_chosen_by_room_or_match_id(net, save):
    packets, results = listen_at_relay(net), []
    for room in ("duel", "duel", "other"):
        clients = seat_players(net, 2, room=room)
        wander(net, clients, 1)
        finish(net, clients)
        results.append(clients[0].result)
    path = save(plain(packets))
    for choice in ((), ("--room", "duel"), ("--room", "nowhere")):
        done = relayd("replay", path, *choice)
        assert (done.exit_code, results[1].match_id in done.stderr) == (2, True)
    for result, choice in zip(results, (results[0].match_id, results[1].match_id, "other"), strict=True):
        assert relayd_json("replay", path, "--room", choice)["digest"] == f"{result.digest:08x}"
        assert relayd_json("inspect", path, "--room", choice)["match"]["match_id"] == result.match_id
