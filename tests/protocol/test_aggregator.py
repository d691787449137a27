from zlib import crc32

import pytest
from hypothesis import given
from hypothesis import strategies as st

from relayd import Aggregator, Input
from relayd_protocol.errors import UsageError
from relayd_protocol.model import Stats
from tools.contract.vectors import build

submissions = st.tuples(st.integers(0, 12), st.builds(Input, st.integers(0, 3), st.integers(-1, 1)))


@given(st.integers(0, 4), st.lists(st.none() | submissions, max_size=40))
def test_it_follows_the_specs_table(window, steps):
    aggregator, held, verdicts = Aggregator(window=window), {}, []
    current = digest = missing = 0
    for step in steps:
        if step:
            tick, each = step
            if tick < current:
                verdicts.append("LATE")
            elif tick > current + max(window, 1):
                verdicts.append("FUTURE")
            else:
                verdicts.append("DUPLICATE" if (tick, each.player) in held else "ACCEPTED")
                held.setdefault((tick, each.player), each)
            assert aggregator.submit(tick, each).name == verdicts[-1]
        else:
            inputs = [each for (tick, _), each in sorted(held.items()) if tick == current]
            digest = build.digest(digest, current, inputs)
            frame = aggregator.advance()
            assert (frame.tick, frame.inputs, frame.digest) == (current, tuple(inputs), digest)
            current, missing = current + 1, missing + (not inputs)
    counts = map(verdicts.count, ("LATE", "DUPLICATE", "FUTURE"))
    assert aggregator.stats() == Stats(current, missing, *counts, digest)


def test_extra_bytes_follow_each_input_into_the_digest():
    aggregator = Aggregator()
    aggregator.submit(0, Input(2, -1, 0, 1, b"\xbb\xcc"))
    aggregator.submit(0, Input(1, 0, 0, 0, b"\0\xaa"))
    frame = aggregator.advance()
    assert [each.extra for each in frame.inputs] == [b"\0\xaa", b"\xbb\xcc"]
    assert frame.digest == crc32(
        bytes(12) + bytes.fromhex("00000001 000000000000 00aa 00000002 ffff00000001 bbcc")
    )


def test_ticks_go_on_past_2_to_the_32():
    last = (1 << 32) - 1
    aggregator = Aggregator(after=Stats(frames=last, digest=5))
    assert [aggregator.submit(tick, Input(1)).name for tick in (last + 1, 0)] == ["ACCEPTED", "LATE"]
    first, second = aggregator.advance(), aggregator.advance()
    assert (second.tick, second.digest) == (last + 1, build.digest(first.digest, last + 1, [Input(1)]))


@pytest.mark.parametrize(
    ("name", "tick", "each"),
    [
        ("tick", -1, Input(1)),
        ("player", 0, Input(1 << 32)),
        ("move_x", 0, Input(1, 32768)),
        ("move_y", 0, Input(1, 0, 0.5)),
        ("action", 0, Input(1, 0, 0, -1)),
        ("extra", 0, Input(1, extra="text")),
    ],
)
def test_a_bad_value_is_refused_by_name_and_changes_nothing(name, tick, each):
    aggregator = Aggregator()
    with pytest.raises(UsageError, match=name):
        aggregator.submit(tick, each)
    assert aggregator.stats() == Stats()
    assert aggregator.advance().inputs == ()
