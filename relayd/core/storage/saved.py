"""Reads what the last process left of a match, and judges whether it can go on. It changes nothing."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass

from relayd.core.storage.disk import Disk, File
from relayd.core.storage.keys import Keys, Trust, decode_keys
from relayd_protocol import layouts, wire
from relayd_protocol.errors import DecodeError
from relayd_protocol.journal import JournalReader, Tail, fold
from relayd_protocol.limits import JOURNAL_VERSION
from relayd_protocol.state import RoomState

_HEADER = wire.packer(layouts.JOURNAL_HEADER)


class Unreadable(Exception):
    """A file that a later start may yet read: say, with the right owner or a newer relayd."""

    def __init__(self, file: str, cause: str) -> None:
        super().__init__(file, cause)
        self.file, self.cause = file, cause


@dataclass(frozen=True, slots=True)
class SavedMatch:
    match_id: str
    trust: Trust
    keys: Keys
    state: RoomState
    """As far as it can be read."""
    tail: Tail | None = None
    """Where the match goes on. None if its clients may hold records that the journal does not."""
    damage: str = ""
    """What is wrong with the journal's bytes."""


def read_match(disk: Disk, match_id: str) -> SavedMatch:
    """Raises Unreadable."""
    with reading(Trust.THIS_BOOT_OR_SEALED.name_for(match_id)):
        trust = next(
            (each for each in Trust if disk.exists(each.name_for(match_id))), Trust.THIS_BOOT_OR_SEALED
        )
    with reading(name := trust.name_for(match_id)):
        keys = _read_keys(disk, name)
    with reading(name := f"journals/{match_id}.rlog"):
        if not disk.exists(name):
            return SavedMatch(match_id, trust, keys, _fold_first(keys))
        with closing(disk.open(name)) as file:
            _check_version(file)
            try:
                tail = JournalReader(file).tail()
                if not tail.state.opened:
                    raise DecodeError("the journal has no records")
            except DecodeError as error:
                return SavedMatch(match_id, trust, keys, _salvage(file, keys), damage=str(error))
    sealed = tail.shut_down and trust is Trust.THIS_BOOT_OR_SEALED
    whole = trust is not Trust.NEVER and keys.boot_id and (sealed or keys.boot_id == disk.boot_id)
    # A match that has been given a result must not play on to another.
    goes_on = whole and (tail.state.ended or not read_result(disk, match_id))
    return SavedMatch(match_id, trust, keys, tail.state, tail if goes_on else None)


def read_result(disk: Disk, match_id: str) -> bytes | None:
    """Either copy, unless it is missing or a power cut has torn it."""
    return load_whole(disk, f"results/{match_id}.json") or load_whole(disk, f"outbox/{match_id}.json")


def load_whole(disk: Disk, name: str) -> bytes | None:
    try:
        json.loads(content := disk.load(name))
    except (OSError, ValueError):
        return None
    return content


def is_torn(disk: Disk, name: str) -> bool:
    """Whether a power cut has cut the JSON file short."""
    try:
        if disk.predates_boot(name):
            json.loads(disk.load(name))
    except ValueError:
        return True
    except OSError:
        pass
    return False


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Blames the file for what goes wrong."""
    try:
        yield
    except OSError as error:
        raise Unreadable(name, str(error.strerror)) from None
    except (ValueError, RecursionError) as error:
        raise Unreadable(name, str(error)) from None


def _read_keys(disk: Disk, name: str) -> Keys:
    if not disk.exists(name) or is_torn(disk, name):
        return Keys("", [], "")  # no start will ever read more, and the match is owed its result
    return decode_keys(disk.load(name))


def _check_version(file: File) -> None:
    header = file.read(0, _HEADER.size)
    if len(header) == _HEADER.size:
        magic, version, *_ = _HEADER.unpack(header)
        if magic == layouts.JOURNAL_MAGIC and version > JOURNAL_VERSION:
            raise ValueError(f"the file has the newer version {version}; this relayd reads {JOURNAL_VERSION}")


def _salvage(file: File, keys: Keys) -> RoomState:
    """The room as far as a damaged journal can be read."""
    state = RoomState()
    with suppress(DecodeError):
        for record in JournalReader(file).records():
            fold(state, record)
    return state if state.opened else _fold_first(keys)


def _fold_first(keys: Keys) -> RoomState:
    state = RoomState()
    with suppress(DecodeError, ValueError):
        fold(state, bytes.fromhex(keys.first_record))
    return state
