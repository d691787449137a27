"""A JOIN says how much of the log the client holds, and the relay must have the same."""

import pytest

from relayd_protocol.codes import DatagramKind, Method
from relayd_protocol.handshake import Join, ResumeToken
from tests.handshake.support import Caller, outcome
from tests.rooms.support import start_match


def own_resume(net, client):
    """The JOIN with which the client tries to resume, after an outage."""
    joins = []

    def tap(data, _, up):
        if up and data[3] == DatagramKind.JOIN:
            joins.append(Join.decode(data))
            net.unplug(client)

    net.unplug(client)
    net.run(seconds=5)
    net.taps.append(tap)
    net.plug(client)
    net.run_until(lambda: joins)
    net.taps.remove(tap)
    return joins[0]


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        (None, "WELCOME"),
        ("digest", "HISTORY_LOST"),
        ("checksum", "HISTORY_LOST"),
        ("records", "HISTORY_LOST"),
    ],
)
def test_a_resume_needs_a_prefix_of_the_log_in_inputs_and_in_events(net, field, expected):
    _, client = start_match(net)
    join, token = own_resume(net, client), ResumeToken.decode(client.resume_token)
    held = {"records": join.records, "digest": join.digest, "checksum": join.checksum}
    if field:
        held[field] ^= 1 << 20
    caller = Caller(net, method=Method.RESUME, member=token.member, room="", **held)
    caller.secret = token.key
    assert join.records > 0
    assert outcome(caller.join()) == expected


def test_a_first_join_holds_no_records(net):
    assert outcome(Caller(net, player=1, records=1).join()) == "INVALID_PAYLOAD"
    assert outcome(Caller(net, player=1).join()) == "WELCOME"
