"""A short form of tools/seeds.py."""

import pytest

from relayd.core.datapath.python import Connection
from relayd.core.hosting.download import Download
from relayd.core.hosting.hosted import HostedRoom
from relayd.core.room.mailbox import Mailbox
from relayd.core.room.seats import Seats
from relayd.core.storage.backlog import BackloggedFile
from relayd.core.storage.disk import Sync
from relayd.testing.disk import MemoryDisk
from tools.chaos.trial import run_trial
from tools.chaos.world import World


@pytest.mark.parametrize("crashes", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_random_faults_break_nothing(seed, crashes):
    run_trial(World(seed, crashes))


def post_repeats_too(mailbox, player, logged, first, messages, post=Mailbox.post):
    post(mailbox, player, logged, logged, messages)


def believe_any_gap(download, report, apply=Download._apply):
    feed = download._peer.feed
    head, feed.head = feed.head, download._log.state.records
    apply(download, report)
    if download._unsent:
        batch = download._next_batch()
        download._send(batch.first, batch.body, report.at)
    feed.head = head


def serve_the_highest_id(mailbox, until):
    return max(mailbox.queues, default=None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("owner", "name", "bug"),
    [
        (Seats, "ensure_leader", lambda *_: None),
        (Mailbox, "post", post_repeats_too),
        (Mailbox, "_next_player", serve_the_highest_id),
        (Download, "_apply", believe_any_gap),
        (HostedRoom, "finished", False),
        (Connection, "close", lambda *_: None),
    ],
)
def test_a_planted_bug_is_found(monkeypatch, owner, name, bug):
    monkeypatch.setenv("RELAYD_DATA_PATH", "python")  # a bug cannot be planted in the compiled one
    monkeypatch.setattr(owner, name, bug)
    with pytest.raises((AssertionError, TimeoutError)):
        for seed in range(100):
            run_trial(World(seed, crashes=False))


@pytest.mark.parametrize(
    ("owner", "name", "bug"),
    [
        (BackloggedFile, "retry", BackloggedFile.abandon),
        (MemoryDisk, "sync", lambda *_: Sync(done=True)),
    ],
    ids=["a journal is given up", "nothing is synced"],
)
def test_a_planted_bug_in_storage_is_found(monkeypatch, owner, name, bug):
    monkeypatch.setenv("RELAYD_DATA_PATH", "python")  # a bug cannot be planted in the compiled one
    monkeypatch.setattr(owner, name, bug)
    with pytest.raises((AssertionError, TimeoutError, ValueError)):
        for seed in range(100):
            run_trial(World(seed, crashes=True))
