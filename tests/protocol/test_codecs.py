"""The `struct` codecs and the hand-written fast paths, held equal to the construct layouts."""

import hmac
from binascii import crc_hqx
from zlib import crc32

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relayd_protocol import datagrams, entries, layouts, limits, wire
from relayd_protocol.codes import EndReason, ErrorCode, EventKind, Reason, Request
from relayd_protocol.errors import DecodeError
from relayd_protocol.events import Answer, Ended, Piece, Started, decode_events, encode_event
from relayd_protocol.frames import chain_digest, decode_frame, encode_frame
from relayd_protocol.keys import Signer, hkdf
from relayd_protocol.model import Desync, Event, Input
from relayd_protocol.state import RoomState
from relayd_protocol.window import ReplayWindow
from tools.contract.shapes import LAYOUTS, fields
from tools.contract.vectors import build

u8, u16, u32, u64 = (st.integers(0, (1 << bits) - 1) for bits in (8, 16, 32, 64))
i16 = st.integers(-0x8000, 0x7FFF)


@st.composite
def runs_of_frames(draw):
    """Few players and few values, so that every mark comes up."""
    extra = st.sampled_from([bytes([byte]) * size for size in [draw(st.integers(0, 3))] for byte in (0, 255)])
    players = draw(st.lists(u32, min_size=1, max_size=9, unique=True))
    frame = st.dictionaries(st.sampled_from(players), st.tuples(st.sampled_from((-1, 1)), extra))
    return [
        [Input(player, x, 0, 0, more) for player, (x, more) in sorted(each.items())]
        for each in draw(st.lists(frame, min_size=2, max_size=5))
    ]


def coded(kinds):
    return st.sampled_from([kind for kind in kinds if kind.name != "UNKNOWN"])


events = st.one_of(
    st.builds(
        Event,
        st.sampled_from([EventKind[name] for name in layouts.SEAT_EVENT_KINDS]),
        u32,
        coded(Reason),
        st.text("aé坦😀\0"),
    ),
    st.builds(Piece, u32, u8, st.binary(max_size=limits.PIECE_BYTES)),
    st.builds(Answer, u32, coded(Request), coded(ErrorCode)),
    st.builds(Started, u64),
    st.builds(Ended, coded(EndReason), u64, u64, u64),
    st.builds(Desync, u64, st.integers(0, (1 << 63) - 1), st.lists(u32).map(tuple)),
)


@pytest.mark.parametrize("name", sorted(LAYOUTS.keys() - {"ENTRY"}))
@settings(max_examples=10)
@given(st.data())
def test_a_packer_reads_the_leading_fields_as_construct_does(name, data):
    layout, packer = LAYOUTS[name], wire.packer(LAYOUTS[name])
    raw = data.draw(st.binary(min_size=packer.size, max_size=packer.size))
    values, at = packer.unpack(raw), 0
    fixed = [isinstance(shape.size, int) and not shape.repeated for _, shape, _ in fields(layout)]
    assert len(values) == [*fixed, False].index(False)
    for field, (_, shape, _), value in zip(layout.subcons, fields(layout), values, strict=False):
        if shape.constant is None:
            parsed = field.parse(raw[at:])
            assert value == (int(parsed) if shape.codes else parsed)
        at += shape.size
    assert at == packer.size


@pytest.mark.parametrize("name", [name for name in vars(datagrams) if name in LAYOUTS])
def test_each_datagram_struct_is_its_layouts(name):
    prefix = "4s" if name in (*layouts.PLAIN, *layouts.TAGGED, "HEADER") else ""
    assert getattr(datagrams, name).format == ">" + prefix + wire.packer(LAYOUTS[name]).format[1:]


@given(st.builds(Input, u32, i16, i16, u16, st.binary(max_size=128)))
def test_inputs(each):
    assert each.encode() == build.full_input(each)
    assert Input.decode(each.encode()) == each


@given(runs_of_frames(), u32, u64)
def test_frames_and_digests(run, previous, tick):
    size = max((len(each.encode()) for frame in run for each in frame), default=10)
    for before, after in zip([[], *run], run, strict=False):
        old, new = ([each.encode() for each in frame] for frame in (before, after))
        digest = chain_digest(previous, tick, new)
        assert digest == build.digest(previous, tick, after)
        body = encode_frame(old, new, digest)
        assert body == layouts.FRAME.build(build.frame(before, after, digest))
        assert decode_frame(old, body, size) == (new, digest)
        for wrong in (body[:-1], body + b"\0"):
            with pytest.raises(DecodeError):
                decode_frame(old, wrong, size)


@given(st.lists(events, max_size=4))
def test_events(some):
    for event in some:
        members = {name: getattr(event, name) for name in event.__slots__ if name != "kind"}
        named = {name: getattr(value, "name", value) for name, value in members.items()}
        assert encode_event(event) == build.event(event.kind.name, **named)
    assert decode_events(b"".join(map(encode_event, some))) == some


@settings(max_examples=40)
@given(runs_of_frames(), st.lists(st.tuples(st.booleans(), st.binary(max_size=9)), min_size=5, max_size=5))
def test_records(run, extras):
    state, log, records = RoomState(), build.Log(), []
    for frame, (apart, events) in zip(run, extras, strict=False):
        if apart and events:
            log.events(events)
            records.append(state.record(b"", events))
        log.frame(frame, *([events] if events else []))
        inputs = [each.encode() for each in frame]
        digest = chain_digest(state.digest, state.tick, inputs)
        body = encode_frame(state.inputs, inputs, digest)
        state.take_frame(inputs, digest)
        records.append(state.record(body, events))
    assert records == log.records


@given(st.lists(st.tuples(u8, st.binary(max_size=300)), min_size=1))
def test_items(pairs):
    data = b"".join(wire.item(*pair) for pair in pairs)
    assert data == b"".join(build.item(*pair) for pair in pairs)
    assert list(wire.items(data)) == pairs
    with pytest.raises(DecodeError):
        list(wire.items(data[:-1]))


@given(u8, st.binary(max_size=300), st.sampled_from((1, 300)))
def test_journal_entries(kind, some, times):
    entry = entries.encode_entry(kind, some * times)
    parsed = layouts.ENTRY.parse(entry)
    assert (int(parsed.kind), parsed.body) == (kind, some * times)
    assert (parsed.head_crc, parsed.crc) == (crc_hqx(entry[:4], 0xFFFF), crc32(entry[:-4]))


@given(st.binary(min_size=32, max_size=32), st.binary(max_size=1200), st.integers(0))
def test_tags_are_hmac_and_cover_every_bit(key, data, bit):
    sealed = Signer(key).seal(data)
    assert sealed == data + hmac.digest(key, data, "sha256")[:16]
    assert Signer(key).verifies(sealed)
    flipped = int.from_bytes(sealed) ^ 1 << bit % (8 * len(sealed))
    assert not Signer(key).verifies(flipped.to_bytes(len(sealed)))


def test_hkdf_gives_the_first_case_of_rfc_5869():
    key = hkdf(b"\x0b" * 22, bytes(range(13)), bytes(range(0xF0, 0xFA)))
    assert key.hex() == "3cb25f25faacd57a90434f64d0362f2a2d2d0a90cf1a5a4c5db02d56ecc4c5bf"


@given(st.sampled_from((0, limits.U16 - 9, limits.U32 - 9)), st.lists(st.integers(-70, 70), max_size=60))
def test_the_replay_window_is_the_specs(base, moves):
    window, newest, seen = ReplayWindow(base), base, set()
    for move in moves:
        number = newest + move
        fresh = number > base and number not in seen and move >= -limits.REPLAY_WINDOW
        assert window.accept(number & limits.U32) == fresh
        if fresh:
            seen.add(number)
            newest = max(newest, number)
        assert window.lost == newest - base - len(seen)


@given(u64, st.integers(-(1 << 31), (1 << 31) - 1))
def test_nearest(expected, difference):
    assert wire.nearest((expected + difference) & limits.U32, expected) == expected + difference
