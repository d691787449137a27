"""Recorded matches, capture files, and a watch on everything that a relay sends."""

import io
import json
import socket
import struct
from dataclasses import dataclass

from click.testing import CliRunner

from relayd import Journal
from relayd.cli import main
from relayd.testing import Link, Simulator
from relayd_protocol import datagrams, wire
from relayd_protocol.codes import DownItem
from relayd_protocol.entries import FIRST_ENTRY, encode_entry, read_entries
from relayd_protocol.limits import TAG_BYTES
from tests.support import seat_players

LOSSY = Link(rtt_ms=60, jitter_ms=25, loss=0.15, duplicate=0.05, reorder=0.1)


def relayd(*arguments, stdin=None):
    """Runs the command in this process, which saves a start-up for each of many calls."""
    return CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)


def relayd_json(*arguments, status=0):
    done = relayd(*arguments, "--json")
    assert done.exit_code == status, done.output
    return json.loads(done.stdout)


@dataclass(repr=False)
class Played:
    journal: bytes
    clients: list
    packets: list

    @property
    def frames(self):
        return self.clients[0].frames

    @property
    def result(self):
        return self.clients[0].result


def listen_at_relay(net):
    """A list that fills with each datagram's time, client port, whether it goes up, and payload."""
    packets, deliver = [], net.relay.deliver

    def note(data, address, up):
        packets.append((net.now, 40_000 + int(address[0].rpartition("-")[2]), up, data))

    def arrive(datagram, *rest):
        data, (_, *address) = datagram
        note(data, address, True)
        deliver(datagram, *rest)

    net.relay.deliver = arrive
    net.taps.append(lambda data, address, up: up or note(data, address, up))
    return packets


def wander(net, clients, seconds):
    for _ in range(round(seconds * 5)):
        for client in clients:
            client.set_input(net.random.randint(-1, 1), net.random.randint(-1, 1))
        net.run(0.2)


def finish(net, clients):
    next(client for client in clients if client.player == client.leader).end()
    net.run_until(lambda: all(client.result for client in clients))


def eventful_match(seed=1):
    """Three players, some 600 ticks: commands, a pause, an outage, a desync and a result."""
    net = Simulator(seed, LOSSY)
    packets = listen_at_relay(net)
    first, second, third = clients = seat_players(net, 3, room="duel", start="leader", offline_after_s=1)
    second.send_command(b"pick tank")
    net.run(1)
    first.start()
    wander(net, clients, 4)
    for tick in (10, 20):
        for client in clients:
            client.report_hash(tick, 0xBAD if (client, tick) == (third, 20) else tick)
    second.send_command(bytes(range(256)) * 4)
    first.pause()
    net.run(1)
    first.unpause()
    wander(net, clients, 4)
    net.unplug(third)
    wander(net, clients, 3)
    net.plug(third)
    wander(net, clients, 9)
    for client in clients:
        client.report_result(b"1 won")
    net.run_until(lambda: all(client.result for client in clients))
    return Played(journal_of(net, first), clients, packets)


def journal_of(net, client):
    return net.relay.disk.load(f"journals/{client.match.id}.rlog")


def entries_of(journal):
    """The kind, body and end offset of each entry."""
    return list(read_entries(Journal(io.BytesIO(journal)).reader.file))


def rewritten(journal, change):
    """With the (kind, body) entries that `change` makes of each one, and good checksums on all of them."""
    changed = (entry for kind, body, _ in entries_of(journal) for entry in change(kind, body))
    return journal[:FIRST_ENTRY] + b"".join(encode_entry(*entry) for entry in changed)


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 0x10]) + data[at + 1 :]


def watch_records(net):
    """The records that the relay sends, by number. Fails as soon as one number stands for two."""
    sent = {}

    def tap(data, _, up):
        if not up and data.startswith(datagrams.DOWN_PREFIX):
            *_, first, _, _, items = wire.unpack(datagrams.DOWN, data[:-TAG_BYTES])
            records = [wire.item(*item) for item in wire.items(items) if item[0] < DownItem.HEARTBEAT]
            for number, record in enumerate(records, first):
                assert sent.setdefault(number, record) == record, f"the log forked at record {number}"

    net.taps.append(tap)
    return sent


def running(seed=1, **options):
    net = Simulator(seed)
    sent = watch_records(net)
    clients = seat_players(net, 2, **options)
    net.run_until(lambda: clients[0].frames)
    return net, clients, sent


def play_on(net, clients, ticks=3):
    goal = max(len(client.frames) for client in clients) + ticks
    net.run_until(lambda: all(len(client.frames) >= goal for client in clients))


def stored_result(net, client, folder="outbox"):
    return json.loads(net.relay.disk.load(f"{folder}/{client.match.id}.json"))


def assert_history_lost(net, clients):
    net.run_until(lambda: all(client.error for client in clients))
    assert {client.error.code for client in clients} == {"HISTORY_LOST"}
    result = stored_result(net, clients[0])
    assert (result["reason"], result["aborted"], result["room"]) == ("history_lost", True, clients[0].room)
    net.run_until(lambda: not any(clients[0].match.id in name for name in net.relay.disk.names("live")))


# Captures, built here byte by byte so that they owe nothing to the libraries that read them

ETHERNET, RAW, NULL, SLL, SLL2 = 1, 101, 0, 113, 276


def ip_packet(port, up, payload, *, v6=False, protocol=17, fragment=0):
    ports = (port, 7777) if up else (7777, port)
    udp = struct.pack(">HHHH", *ports, len(payload) + 8, 0) + payload
    if v6:
        return (
            struct.pack(">IHBB", 6 << 28, len(udp), protocol, 64)
            + socket.inet_pton(socket.AF_INET6, "::1") * 2
            + udp
        )
    head = struct.pack(">BBHHHBBH", 0x45, 0, len(udp) + 20, 0, fragment, 64, protocol, 0)
    return head + socket.inet_aton("127.0.0.1") * 2 + udp


def link_frame(link_type, ip, vlans=0):
    kind, rest = b"\x86\xdd" if ip[0] >> 4 == 6 else b"\x08\x00", ip
    for _ in range(vlans):
        kind, rest = b"\x81\x00", b"\x00\x07" + kind + rest
    return {
        ETHERNET: bytes(12) + kind + rest,
        RAW: ip,
        NULL: (2).to_bytes(4, "little") + ip,
        SLL: bytes(14) + kind + rest,
        SLL2: kind + bytes(18) + rest,
    }[link_type]


def link_frames(packets, link_type=ETHERNET, *, v6=False, vlans=0, trailer=b""):
    return [
        (time, link_frame(link_type, ip_packet(*packet, v6=v6), vlans) + trailer) for time, *packet in packets
    ]


def pcap(frames, link_type=ETHERNET, *, order="<", nanoseconds=False, snap=65535):
    magic, scale = (0xA1B23C4D, 10**9) if nanoseconds else (0xA1B2C3D4, 10**6)
    parts = [struct.pack(f"{order}IHHiIII", magic, 2, 4, 0, 0, snap, link_type)]
    for time, frame in frames:
        stamp = divmod(round(time * scale), scale)
        parts.append(struct.pack(f"{order}IIII", *stamp, len(frame[:snap]), len(frame)) + frame[:snap])
    return b"".join(parts)


def block(kind, body, order="<"):
    body += bytes(-len(body) % 4)
    size = struct.pack(f"{order}I", len(body) + 12)
    return struct.pack(f"{order}I", kind) + size + body + size


def option(code, value, order="<"):
    return struct.pack(f"{order}HH", code, len(value)) + value + bytes(-len(value) % 4)


def section(order="<", options=b""):
    return block(0x0A0D0D0A, struct.pack(f"{order}IHHq", 0x1A2B3C4D, 1, 0, -1) + options, order)


def pcapng(packets, *, order="<", options=b""):
    """The packets take turns on two interfaces: Ethernet in microseconds, and SLL2 in nanoseconds.

    `options` go into every block.
    """
    parts = [
        section(order, options),
        block(1, struct.pack(f"{order}HHI", ETHERNET, 0, 0) + options, order),
        block(1, struct.pack(f"{order}HHI", SLL2, 0, 0) + options + option(9, b"\x09", order), order),
    ]
    for number, (time, *packet) in enumerate(packets):
        link_type, scale = ((ETHERNET, 10**6), (SLL2, 10**9))[number % 2]
        frame, stamp = link_frame(link_type, ip_packet(*packet)), divmod(round(time * scale), 1 << 32)
        head = struct.pack(f"{order}5I", number % 2, *stamp, len(frame), len(frame))
        parts.append(block(6, head + frame + bytes(-len(frame) % 4) + options, order))
    return b"".join(parts)
