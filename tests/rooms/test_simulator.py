"""The simulator itself."""

import pytest

from relayd import UsageError
from relayd.testing import Link, Simulator
from tests.rooms.support import LOSSY, start_match


def test_the_same_seed_gives_the_same_datagrams():
    def datagrams(seed):
        net, sent = Simulator(seed, LOSSY), []
        net.taps.append(lambda *datagram: sent.append((net.now, datagram)))
        start_match(net)
        return sent

    assert datagrams(1) == datagrams(1) != datagrams(2)


@pytest.mark.parametrize(
    ("name", "mistake"),
    [
        ("loss", lambda net: Link(loss=5)),
        ("rtt_ms", lambda net: Link(rtt_ms=-1)),
        ("burst", lambda net: Link(burst=0)),
        ("poll_hz", lambda net: net.connect(player=1, poll_hz=0)),
        ("drift", lambda net: net.connect(player=1, drift=-1)),
        ("secret", lambda net: net.ticket(1)),
        ("match_id", lambda net: net.journal("unheard of")),
    ],
)
def test_a_wrong_argument_is_named(net, name, mistake):
    with pytest.raises(UsageError, match=name):
        mistake(net)


def test_a_games_loop_does_not_run_while_it_blocks_in_leave(net):
    turns_after_leaving = []

    def loop(client):
        if turns_after_leaving or client.poll():
            turns_after_leaving.append(net.now)
            client.leave()

    client = net.connect(room="room", player=1, options={"min_players": 1}, loop=loop)
    net.run(seconds=2)
    assert (client.state, len(turns_after_leaving)) == ("closed", 1)
