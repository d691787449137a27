"""`relayd inspect --hex`."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from relayd.inspection.datagram import describe
from relayd.inspection.hexdump import parse_hex
from relayd_protocol import datagrams, wire
from relayd_protocol.codes import DatagramKind, Method
from relayd_protocol.errors import DecodeError
from relayd_protocol.handshake import Challenge, Join, encode_hello
from relayd_protocol.model import Input
from tests.files.support import ETHERNET, RAW, SLL2, ip_packet, link_frame, relayd, relayd_json

UP = (
    datagrams.UP.pack(datagrams.UP_PREFIX, 77, 5, 0, 0, 9, 40, 1, 100, 10, 1)
    + Input(7, -1, 2, 3).encode()
    + bytes(16)
)


def dump(data, line):
    rows = [data[at : at + 16] for at in range(0, len(data), 16)]
    texts = ("".join(chr(byte) if 32 <= byte < 127 else "." for byte in row) for row in rows)
    return "\n".join(line(16 * index, *each) for index, each in enumerate(zip(rows, texts, strict=True)))


def halves(row):
    return f"{row[:8].hex(' ')}  {row[8:].hex(' ')}"


FORMS = {
    "plain": bytes.hex,
    "upper case": lambda data: "0X" + data.hex().upper(),
    "spaces": lambda data: f"  {data.hex(' ')}\r\n",
    "words": lambda data: data.hex(" ", -2),
    "colons": lambda data: data.hex(":"),
    "array": lambda data: "{" + ", ".join(map(hex, data)) + "};",
    "escapes": lambda data: "".join(f"\\x{byte:02x}" for byte in data),
    "xxd": lambda data: dump(data, lambda at, row, text: f"{at:08x}: {row.hex(' ', -2):39}  {text}"),
    "wireshark": lambda data: dump(data, lambda at, row, text: f"{at:04x}   {row.hex(' '):47}   {text}"),
    "wireshark's pane": lambda data: dump(data, lambda at, row, text: f"{at:04x}  {halves(row):48}   {text}"),
    "hexdump -C": lambda data: (
        dump(data, lambda at, row, text: f"{at:08x}  {halves(row):48}  |{text}|") + f"\n{len(data):08x}"
    ),
    "tcpdump -X": lambda data: (
        "12:00:00.5 IP ::1.5000 > ::1.7777: UDP\n"
        + dump(data, lambda at, row, text: f"\t0x{at:04x}:  {row.hex(' ', -2):39}  {text}")
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_hex_reads_the_same_however_it_is_pasted(form):
    hex_like = b"ab cd ef 01 23 4" + b"deadbeef" * 2 + bytes(range(40))
    for data in (UP, bytes(20), *(hex_like[:size] for size in range(2, 50))):
        assert parse_hex(FORMS[form](data)) == data


def test_a_star_stands_for_repeated_lines():
    hello = encode_hello(bytes(range(16)))
    lines = FORMS["hexdump -C"](hello).splitlines()
    assert parse_hex("\n".join([*lines[:3], "*", lines[-1]])) == hello


def test_a_datagram_is_decoded_alone_or_with_its_headers():
    found = relayd_json("inspect", "--hex", UP.hex())
    assert (found["kind"], found["connection"], found["first_tick"]) == ("UP", 77, 100)
    assert found["inputs"] == [{"player": 7, "move_x": -1, "move_y": 2, "action": 3, "extra": ""}]
    for link_type in (ETHERNET, RAW, SLL2):
        packet = link_frame(link_type, ip_packet(5000, True, UP))
        assert relayd_json("inspect", "--hex", FORMS["wireshark"](packet)) == found
    assert "move_x  -1" in relayd("inspect", "--hex", "-", stdin=FORMS["xxd"](UP)).stdout


@pytest.mark.parametrize(
    ("text", "status", "cause"),
    [
        ("", 2, "no hex digits"),
        ("52 01 zz", 2, "'zz'"),
        ("52010", 2, "whole bytes"),
        ("0000: 5201\n0020: 0101", 2, "offset 0020"),
        ("deadbeef", 2, "not a relayd datagram"),
        ("5202010a", 2, "version 2"),
        (UP[:30].hex(), 1, "cut short"),
        ((UP[:-16] + b"\x01\x00\x09x" + bytes(16)).hex(), 1, "cut short"),
    ],
)
def test_bad_hex_gets_its_cause(text, status, cause):
    done = relayd("inspect", "--hex", text)
    assert (done.exit_code, cause in done.stderr) == (status, True), done.stderr


def test_text_in_a_datagram_cannot_steer_the_terminal():
    refusal = datagrams.REFUSED.pack(wire.prefix(DatagramKind.REFUSED), bytes(16), 1) + b"\x1b[2J" + bytes(16)
    assert r"'\x1b[2J'" in relayd("inspect", "--hex", refusal.hex()).stdout
    join = Join(bytes(16), Method.OPEN, options={"metadata": {"\x1b[2J": 1}})
    sealed = join.encode(Challenge(bytes(16), bytes(16), bytes(20))) + bytes(16)
    assert r"'\x1b[2J'" in relayd("inspect", "--hex", sealed.hex()).stdout


@given(
    st.text("0123456789abcdefx :*\n\\"), st.sampled_from(DatagramKind), st.binary(min_size=20, max_size=200)
)
def test_anything_raises_nothing_but_decode_error(text, kind, body):
    with suppress(DecodeError):
        assert parse_hex(text)
    with suppress(DecodeError):
        assert describe(wire.prefix(kind) + body)["kind"] == kind.name
