"""The dissector, in real tshark."""

import subprocess
from xml.etree import ElementTree

import dpkt
import pytest

from relayd import Client
from tests.support import capturing, need, play_until
from tools.contract import PROTOCOL, cases, dissector
from tools.contract.vectors.logs import whole_match

SCRIPT = PROTOCOL / "relayd.lua"
VECTORS = cases("datagrams")


def tshark(capture, *arguments):
    command = [need("tshark"), "-n", "-X", f"lua_script:{SCRIPT}", "-r", capture, *arguments]
    done = subprocess.run(command, capture_output=True, errors="replace", timeout=120, check=True)
    assert "Lua" not in done.stderr and "Lua Error" not in done.stdout
    return done.stdout


def dissect(folder, payloads):
    """The relayd element of each packet's PDML, or None. The ports are no protocol's."""
    with (folder / "made.pcap").open("wb") as file:
        writer = dpkt.pcap.Writer(file, linktype=101)
        for payload in payloads:
            udp = dpkt.udp.UDP(sport=50_001, dport=50_002, ulen=8 + len(payload), data=payload)
            writer.writepkt(dpkt.ip.IP(p=17, data=udp), ts=0)
    packets = ElementTree.fromstring(tshark(folder / "made.pcap", "-T", "pdml"))
    return [packet.find("proto[@name='relayd']") for packet in packets]


def shown(element):
    """The name and value of each field, in order, in the form that the vectors have."""
    for field in element:
        name, label = field.get("name").rpartition(".")[2], field.get("showname", "").partition(": ")[2]
        if not field.get("name").startswith("relayd."):
            yield from shown(field)
        elif not field.get("hide"):
            yield name, {field.get("show"), field.get("value"), label.rpartition(" (")[0]}


def flat(name, value):
    if isinstance(value, dict):
        value = value | {"marks": value["marks"][: value["count"]]} if "marks" in value else value
        for inner, each in value.items():
            yield from flat(inner, each)
    elif isinstance(value, list):
        for each in value:
            yield from flat(name, each)
    elif isinstance(value, int):
        yield name, f"{value:#010x}" if name in ("digest", "checksum") else f"{value:d}"
    elif value:
        yield name, value


def values(element, name):
    return [field.get("show") for field in element.iter("field") if field.get("name") == f"relayd.{name}"]


@pytest.fixture(scope="module")
def packets(tmp_path_factory):
    """By name: each vector, each record of a whole match, and three that are not relayd's."""
    payloads = {case["name"]: bytes.fromhex(case["hex"]) for case in VECTORS}
    down = payloads["DOWN with nothing"]
    payloads |= {
        number: down[:-16] + record + down[-16:] for number, record in enumerate(whole_match().records)
    }
    payloads |= {("cut", size): payloads["DOWN with records"][:size] for size in range(4, 200)}
    payloads |= {("suite 2", case["name"]): bytes.fromhex(case["hex"]) for case in cases("encrypted")}
    payloads |= {"HELLO in suite 2": b"R\1\2" + payloads["HELLO"][3:]}
    payloads |= {"foreign": b"Random bytes", "version 2": b"R\2" + down[2:]}
    return dict(zip(payloads, dissect(tmp_path_factory.mktemp("vectors"), payloads.values()), strict=True))


def test_its_tables_are_current():
    assert dissector.render(SCRIPT.read_text()) == SCRIPT.read_text(), "run python -m tools.contract"


def test_it_shows_every_field_of_every_vector(packets):
    for case in (case for case in VECTORS if "fields" in case):
        tag = [("tag", case["hex"][-32:])] if case["key"] or case["kind"] == "REFUSED" else []
        expected = [("magic", "52"), ("version", "1"), ("suite", "1"), ("kind", case["kind"])]
        expected += [*flat("", case["fields"]), *tag]
        for (name, value), (found_name, forms) in zip(expected, shown(packets[case["name"]]), strict=True):
            assert value in forms and name in (found_name, "body"), (case["name"], name)


def test_it_shows_the_clear_part_of_an_encrypted_datagram(packets):
    for case in (case for case in cases("encrypted") if case["clear"]):
        text, fields = case["hex"], dict(shown(packets["suite 2", case["name"]]))
        expected = {"connection": text[8:16], "sequence": text[16:24], "encrypted": text[24:-32]}
        assert list(fields) == ["magic", "version", "suite", "kind", *expected, "tag"]
        assert all(value in fields[name] for name, value in expected.items())
    assert values(packets["suite 2", "DOWN: too short for a tag"], "malformed")


def test_it_opens_options_and_inputs(packets):
    join, frame = packets["JOIN in open mode"], packets[8]
    assert values(join, "option.game") + values(join, "option.grace_s") == ["坦克 1.0", "2500"]
    assert values(packets["UP with inputs"], "input.move_x") == ["1", "-32768"]
    assert (values(frame, "input.player"), values(frame, "input.move_y")) == (["4294967295"], ["5", "0"])


def test_it_flags_what_is_cut_and_leaves_other_traffic_alone(packets):
    flagged = {name for name, packet in packets.items() if packet is not None and values(packet, "malformed")}
    assert {case["name"] for case in VECTORS if " cut " in case["name"]} <= flagged
    assert {("cut", size) for size in range(4, 43)} <= flagged
    assert not flagged & {*range(18), *(case["name"] for case in VECTORS if "fields" in case)}
    assert packets["foreign"] is packets["version 2"] is packets["HELLO in suite 2"] is None


def test_a_real_capture_shows_the_digests_that_the_client_saw(start_relay, tmp_path):
    relay, capture = start_relay(), tmp_path / "match.pcap"
    port = relay.address.rpartition(":")[2]
    with capturing(relay.address, capture):
        with Client(relay.address, room="决斗", player=7, options={"min_players": 1}) as client:
            client.set_input(move_x=-5)
            client.send_command(b"hello")
            frames = []
            play_until({client: frames}, lambda: sum(len(frame.inputs) for frame in frames) >= 10)
        play_until({}, lambda: b"R\1\1\x0d" in capture.read_bytes())

    names = ("kind", "frame.digest", "welcome.room", "input.move_x", "piece.data", "malformed")
    columns = [argument for name in names for argument in ("-e", f"relayd.{name}")]
    rows = tshark(capture, "-d", f"udp.port=={port},relayd", "-T", "fields", *columns).splitlines()
    kinds, digests, rooms, moves, pieces, malformed = (
        set(",".join(column).split(",")) - {""}
        for column in zip(*(row.split("\t") for row in rows), strict=True)
    )
    assert kinds >= {"1", "2", "3", "4", "10", "11", "13"}
    assert digests >= {f"{frame.digest:#010x}" for frame in frames}
    assert (rooms, moves, pieces, malformed) == ({"决斗"}, {"-5"}, {b"hello".hex()}, set())
