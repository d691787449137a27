"""One match's log, whether a journal or a capture holds it."""

import heapq
from collections import deque
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from relayd.inspection.capture import GZIP_MAGIC, is_capture
from relayd.inspection.keyring import Keyring
from relayd.inspection.survey import Survey, survey_journal, survey_records
from relayd.inspection.traffic import CapturedMatch, Offer, Record, Traffic
from relayd.journal import Journal, JournalError, StateHash, as_journal_errors, find_match, play
from relayd_protocol.errors import DecodeError
from relayd_protocol.journal import split_record
from relayd_protocol.layouts import JOURNAL_MAGIC
from relayd_protocol.model import Frame, Match
from relayd_protocol.playback import Playback

_SORTED_HASHES = 32_768
_COMPRESSED = {
    GZIP_MAGIC: "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x04\x22\x4d\x18": "lz4",
    b"\xfd7zXZ": "xz",
    b"BZh": "bzip2",
    b"PK\x03\x04": "zip",
}


class JournalRecording(Journal):
    why_unreadable = None

    def records(self) -> Iterator[Record]:
        return (Record(*split_record(record)) for record in self.reader.records())

    def arrivals(self) -> Iterator[Record]:
        """Only records, since a journal keeps no input apart from its frames."""
        return self.records()

    def survey(self) -> Survey:
        return survey_journal(self)

    def hashes_by_tick(self) -> Iterator[StateHash]:
        """Sorted in a bounded buffer, which is enough since each is written within a minute of its tick."""
        waiting: list[tuple[int, bool, int, StateHash]] = []
        damage = None
        try:
            for number, each in enumerate(self.hashes()):
                heapq.heappush(waiting, (each.tick, each.player is not None, number, each))
                if len(waiting) > _SORTED_HASHES:
                    yield heapq.heappop(waiting)[-1]
        except JournalError as error:
            damage = error
        yield from (each for *_, each in sorted(waiting))
        if damage:
            raise damage


class CapturedRecording:
    """One match in a capture. Each method reads the file again, so that none of it is kept in memory."""

    def __init__(self, stream: BinaryIO, scanned: Traffic, match: CapturedMatch) -> None:
        self.match_id = match.id
        self.why_unreadable = scanned.why_unreadable
        self._keyring = scanned.keyring
        self._stream = stream

    def arrivals(self) -> Iterator[Record | Offer]:
        """The match's records and its players' inputs, in the order captured."""
        traffic = Traffic(self._stream, self._keyring)
        yield from (arrival for match, arrival in traffic.read() if match.id == self.match_id)
        if traffic.damage:
            raise DecodeError(traffic.damage)
        if (match := traffic.matches.get(self.match_id)) and match.left_out:
            raise DecodeError(
                f"the capture lacks record {match.records} or has it out of order, so the last "
                f"{match.left_out} of {match.records_sent} records are left out (reordercap sorts a capture)"
            )

    def records(self) -> Iterator[Record]:
        return (arrival for arrival in self.arrivals() if isinstance(arrival, Record))

    def survey(self) -> Survey:
        return survey_records(self.records())

    @property
    def match(self) -> Match | None:
        return find_match(self.records())

    def frames(self, from_tick: int = 0) -> Iterator[Frame]:
        return filter(None, play(Playback(from_tick=from_tick), self.records()))

    def hashes_by_tick(self) -> Iterator[StateHash]:
        """None: the relay writes them to its journal, and does not send them."""
        return iter(())


Recording = JournalRecording | CapturedRecording


def holds_capture(stream: BinaryIO) -> bool:
    """True for a capture and False for a journal. Raises JournalError for any other file."""
    if is_capture(stream):
        return True
    stream.seek(0)
    start = stream.read(len(JOURNAL_MAGIC))
    if JOURNAL_MAGIC.startswith(start):
        return False
    problem = "the file is neither a relayd journal nor a pcap or pcapng capture"
    for magic, name in _COMPRESSED.items():
        if start.startswith(magic):
            problem += f"; it is compressed with {name}, so decompress it first"
    raise JournalError(problem, damaged=False)


def scan(stream: BinaryIO, secrets: Sequence[str] = ()) -> Traffic:
    traffic = Traffic(stream, Keyring(stream, secrets))
    deque(traffic.read(), maxlen=0)
    return traffic


def choose_match(traffic: Traffic, room: str | None) -> CapturedMatch:
    """`room` is a room's id or a match's. It may be left out where the capture holds only one match."""
    matches = list(traffic.matches.values())
    chosen = [match for match in matches if room in (None, match.room, match.id)]
    if len(chosen) == 1:
        return chosen[0]
    if not matches:
        raise JournalError(traffic.damage or _why_no_match(traffic), damaged=bool(traffic.damage))
    listing = "".join(f"\n  {match.id}  room {match.room!r}" for match in (chosen or matches)[:20])
    problem = f"holds {len(chosen)} matches" if chosen else f"holds no room {room!r}"
    listing += f"\n{traffic.why_unreadable}" if traffic.unreadable else ""
    raise JournalError(f"the capture {problem}; give --room a room or a match id:{listing}", damaged=False)


def _why_no_match(traffic: Traffic) -> str:
    if not traffic.kinds:
        skipped = (f"\n  skipped: {count} {cause}" for cause, count in traffic.capture.skipped.most_common(5))
        return f"none of the capture's {traffic.udp_datagrams} UDP datagrams is relayd's" + "".join(skipped)
    if traffic.cut_short:
        return f"the snap length cut {traffic.cut_short} datagrams short, so no match can be rebuilt"
    no_start = "the capture does not hold the start of any match, and each frame builds on the one before"
    return traffic.why_unreadable or no_start


def open_recording(
    stream: BinaryIO, room: str | None = None, secrets: Sequence[str] = (), *, or_the_only: bool = False
) -> Recording:
    """The match that `room` names. With `or_the_only`, a file of one match gives it whatever its name."""
    if holds_capture(stream):
        traffic = scan(stream, secrets)
        only = or_the_only and len(traffic.matches) == 1
        return CapturedRecording(stream, traffic, choose_match(traffic, None if only else room))
    journal = JournalRecording(stream)
    if room is not None and not or_the_only:
        with as_journal_errors():
            opened = journal.reader.state_at(1).opened
        if opened and room not in (opened.room, opened.match_id):
            raise JournalError(f"the journal is of room {opened.room!r}, not {room!r}", damaged=False)
    return journal
