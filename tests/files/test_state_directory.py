"""The store on a real directory."""

import os
import shutil

import pytest

from relayd import Journal
from relayd.core.monitor import Monitor
from relayd.core.storage.store import SavedRoom, Store
from relayd.daemon.state.disk import StateDirectory
from relayd_protocol.codes import EntryKind
from tests.files.support import entries_of
from tests.files.test_release_1 import EXPECTED, FILES

JOURNAL = f"journals/{EXPECTED['state']['match_id']}.rlog"


@pytest.fixture
def root(tmp_path):
    return shutil.copytree(FILES / "state", tmp_path / "state")


def recover(root):
    """The ids of the matches that go on."""
    disk = StateDirectory(root)
    rooms = [room for room in Store(disk, Monitor()).recover() if isinstance(room, SavedRoom)]
    for room in rooms:
        room.journal.close()
    disk.close()
    return {room.match_id for room in rooms}


def test_a_torn_tail_is_cut_off_before_the_journal_goes_on(root):
    with (root / JOURNAL).open("ab") as file:
        file.write(b"\x06\x00\x00")
    assert len(recover(root)) == 2
    assert [kind for kind, _, _ in entries_of((root / JOURNAL).read_bytes())[-2:]] == [
        EntryKind.SHUTDOWN,
        EntryKind.RECOVERED,
    ]
    with Journal.open(root / JOURNAL) as journal:
        assert len(list(journal.frames())) == EXPECTED["state"]["frames"]


def test_a_journal_that_cannot_be_opened_is_left_for_a_later_start(root):
    (root / JOURNAL).rename(root / "aside")
    (root / JOURNAL).mkdir()
    assert len(recover(root)) == 1
    (root / JOURNAL).rmdir()
    (root / "aside").rename(root / JOURNAL)
    assert len(recover(root)) == 2


def test_closing_waits_until_every_file_and_folder_is_synced(tmp_path, monkeypatch):
    synced = set()
    monkeypatch.setattr(os, "fsync", lambda fd: synced.add(os.fstat(fd).st_ino))
    disk = StateDirectory(tmp_path)
    for number in range(300):
        disk.save(f"live/{number}.keys", b"{}")
    disk.open("journals/a.rlog").close()
    disk.close()
    written = (*tmp_path.glob("*/*"), tmp_path / "live", tmp_path / "journals")
    assert synced == {path.stat().st_ino for path in written}
