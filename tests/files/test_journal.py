"""`relayd.Journal` and `relayd verify`, on sound, torn, damaged and foreign files."""

import io
import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from relayd import Event, EventKind, Journal, JournalError, Reason, StateHash
from relayd.inspection.survey import survey_journal
from relayd_protocol.checkpoint import HEAD
from relayd_protocol.codes import EntryKind
from relayd_protocol.entries import FIRST_ENTRY, encode_entry
from relayd_protocol.events import encode_event
from relayd_protocol.frames import chain_digest, encode_frame
from tests.files.support import entries_of, flipped, journal_of, relayd, relayd_json, rewritten
from tests.support import seat_players


def read(data):
    return Journal(io.BytesIO(data))


@pytest.fixture
def short(net):
    """A journal small enough to be tried at every byte. It ends in a checkpoint and a seal."""
    first, _ = seat_players(net, 2)
    net.run_until(lambda: len(first.frames) >= 5)
    net.relay.stop()
    return journal_of(net, first)


def test_a_journal_gives_what_the_players_saw(played):
    journal = read(played.journal)
    assert list(journal.frames()) == played.frames
    assert journal.match == played.clients[2].match
    assert journal.match.commands[0].data == b"pick tank"
    assert journal.result == played.result
    assert set(journal.hashes()) == {StateHash(10, 10), StateHash(20, 20), StateHash(20, 0xBAD, player=3)}


def test_frames_are_the_same_from_any_tick(played):
    journal, frames = read(played.journal), played.frames
    checkpoints = [
        HEAD.unpack_from(body)[2]
        for kind, body, _ in entries_of(played.journal)
        if kind == EntryKind.CHECKPOINT
    ]
    busy = [frame.tick for frame in frames if frame.events or frame.commands]
    assert len(checkpoints) >= 2
    for tick in {near + step for near in (1, *checkpoints, *busy, len(frames)) for step in (-1, 0, 1)}:
        assert list(journal.frames(from_tick=tick)) == frames[tick:]


def test_a_seek_lands_well_on_a_checkpoint_in_a_pause_or_inside_a_command(net):
    first, second = seat_players(net, 2)
    net.run(1)
    second.send_command(bytes(4096))
    first.pause()
    for _ in range(3):
        net.run(0.15)
        net.relay.stop()
        net.relay.start()
        net.run_until(lambda: first.state == second.state != "resuming")
    first.unpause()
    net.run(3)
    journal = read(journal_of(net, first))
    assert [len(command.data) for frame in first.frames for command in frame.commands] == [4096]
    assert not survey_journal(journal).damage
    for frame in first.frames:
        assert next(journal.frames(frame.tick)) == frame


def test_a_finished_journal_verifies(played, save):
    found = relayd_json("verify", save(played.journal))
    assert (found["ok"], found["complete"], found["first_bad_tick"]) == (True, True, None)
    assert (found["frames"], found["digest"]) == (len(played.frames), f"{played.result.digest:08x}")


@pytest.mark.parametrize("zeros", [0, 4096], ids=["cut", "zero-filled"])
def test_a_journal_torn_at_any_byte_gives_all_that_is_whole(short, zeros):
    ends = [end for kind, _, end in entries_of(short) if kind == EntryKind.RECORD]
    for size in range(FIRST_ENTRY, len(short)):
        torn = short[:size] + bytes(zeros)
        survey = survey_journal(read(torn))
        assert not survey.damage, size
        assert survey.state.records == sum(torn[:end] == short[:end] for end in ends)


def test_the_tools_say_that_a_torn_or_growing_journal_is_incomplete(played, save):
    between_entries = entries_of(played.journal)[300][2]
    for size in (between_entries, between_entries + 7, len(played.journal) - 1):
        path = save(played.journal[:size])
        found = relayd_json("verify", path)
        assert (found["ok"], found["complete"]) == (True, False)
        assert found["digest"] == f"{played.frames[found['frames'] - 1].digest:08x}"
        for tool in ("verify", "inspect", "replay"):
            done = relayd(tool, path)
            assert (done.exit_code, "incomplete" in done.stdout) == (0, True)


def test_a_reader_follows_a_journal_that_is_still_being_written(played, tmp_path):
    path = tmp_path / "live.rlog"
    path.write_bytes(played.journal[:5000])
    with Journal.open(path) as journal, path.open("ab", buffering=0) as relay:
        early = list(journal.frames())
        assert journal.result is None
        relay.write(played.journal[5000:])
        assert early + list(journal.frames(len(early))) == played.frames
        assert journal.result == played.result


def test_damage_to_any_byte_is_found(short):
    for at in range(FIRST_ENTRY, len(short)):
        assert survey_journal(read(flipped(short, at))).damage, at


@pytest.mark.parametrize("within", [1, 3, 12], ids=["high length byte", "low length byte", "body"])
def test_damage_is_reported_with_the_first_bad_tick(played, save, within):
    start = entries_of(played.journal)[100][2]
    good = len(list(read(played.journal[:start]).frames()))
    path = save(flipped(played.journal, start + within))
    found = relayd_json("verify", path, status=1)
    assert (found["ok"], found["complete"], found["first_bad_tick"]) == (False, False, good)
    for arguments in (["inspect"], ["inspect", "--jsonl"], ["replay"], ["diff", save(played.journal)]):
        done = relayd(*arguments, path)
        assert done.exit_code == 1
        assert f"tick is {good}" in done.output or f"at tick {good}" in done.output
    with pytest.raises(JournalError) as caught, Journal.open(path) as journal:
        list(journal.frames())
    assert (caught.value.damaged, caught.value.tick) == (True, good)


def test_good_checksums_do_not_hide_a_changed_record_or_checkpoint(played):
    entries = entries_of(played.journal)
    frame = next(body for kind, body, _ in entries[50:] if kind == EntryKind.RECORD and len(body) > 12)
    checkpoint = next(body for kind, body, _ in entries if kind == EntryKind.CHECKPOINT)

    def damage(old, *new):
        data = rewritten(
            played.journal, lambda kind, body: [(kind, each) for each in (new if body == old else [body])]
        )
        return survey_journal(read(data)).damage

    assert damage(frame, frame) is None
    assert damage(frame)
    assert damage(frame, frame, frame)
    assert damage(frame, flipped(frame, len(frame) - 1))
    assert "checkpoint" in damage(checkpoint, flipped(checkpoint, HEAD.size + 8))


def test_a_frame_with_an_impossible_event_is_itself_the_first_bad_tick(short):
    state = read(short).reader.tail().state
    tick, event = state.tick, encode_event(Event(EventKind.LEFT, 99, Reason.LEFT))
    record = state.record(encode_frame(state.inputs, [], chain_digest(state.digest, tick, [])), event)
    journal = read(short + encode_entry(EntryKind.RECORD, record))
    with pytest.raises(JournalError, match=f"no seat; the first bad tick is {tick}$"):
        list(journal.frames())
    assert survey_journal(journal).frames == tick


def test_entries_and_checkpoint_items_of_a_later_version_are_skipped(played, save):
    def grow(kind, body):
        return [(kind, body + b"\xf0\x00\x01x" if kind == EntryKind.CHECKPOINT else body), (200, b"news")]

    grown = rewritten(played.journal, grow)
    assert relayd_json("verify", save(grown))["complete"]
    assert list(read(grown).frames(400)) == played.frames[400:]


@pytest.mark.parametrize("tool", ["verify", "inspect", "replay", "diff"])
def test_a_file_that_is_no_journal_is_named_for_what_it_is(played, save, tmp_path, tool):
    causes = {
        save(b""): "empty",
        save(b"PK\x03\x04 and so on"): "relayd journal",
        save(played.journal[:9] + b"\x02" + played.journal[10:]): "newer version 2",
        save(played.journal[:20]): "header",
        tmp_path / "missing": "No such file",
        tmp_path: "directory",
    }
    for path, cause in causes.items():
        done = relayd(tool, *([save(played.journal)] if tool == "diff" else []), path)
        assert done.exit_code == 2
        assert f"{path}: " in done.stderr
        assert cause in done.stderr.replace(str(path), "")


def test_verify_gives_a_line_for_each_file_and_the_worst_status(played, save):
    good, bad_header, empty = save(played.journal), save(flipped(played.journal, 15)), save(b"")
    assert relayd("verify", bad_header, good).exit_code == 1
    done = relayd("verify", "--json", empty, bad_header, good)
    assert done.exit_code == 2
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(line["file"], line["ok"]) for line in lines] == [
        (str(empty), False),
        (str(bad_header), False),
        (str(good), True),
    ]


@given(st.data())
def test_any_entry_with_good_checksums_raises_nothing_but_journal_error(played, data):
    entries = entries_of(played.journal[:9000])
    rich = [index for index, (_, body, _) in enumerate(entries) if len(body) > 30]
    kind, body, end = entries[data.draw(st.sampled_from(rich))]
    at, cut = data.draw(st.integers(0, len(body))), data.draw(st.integers(0, 9))
    entry = encode_entry(kind, body[:at] + data.draw(st.binary(max_size=9)) + body[at + cut :])
    journal = read(
        played.journal[: end - len(encode_entry(kind, body))] + entry + played.journal[end : end + 200]
    )
    for ask in (
        lambda: journal.match,
        lambda: journal.result,
        lambda: [*journal.hashes(), *journal.frames(250)],
    ):
        with suppress(JournalError):
            ask()
    assert survey_journal(journal).frames <= len(played.frames)
