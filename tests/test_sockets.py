"""The daemon and the client over real sockets."""

from relayd import Client, Journal
from relayd.testing import Link, LossyProxy
from tests.support import play_until


def test_a_match_over_a_bad_link_gives_everyone_the_journals_frames(start_relay):
    relay = start_relay()
    with LossyProxy(relay.address, Link(rtt_ms=40, jitter_ms=10, loss=0.2, duplicate=0.05)) as proxy:
        clients = {Client(proxy.address, room="duel", player=player): [] for player in (1, 2)}
        play_until(clients, lambda: all(len(frames) >= 45 for frames in clients.values()))
    assert relay.stop() == 0
    with Journal.open(relay.journal(next(iter(clients)).match.id)) as journal:
        recorded = list(journal.frames())
    for client, frames in clients.items():
        assert frames[:45] == recorded[:45]
        assert any(frame.input(client.player) for frame in frames)
        client.close()
