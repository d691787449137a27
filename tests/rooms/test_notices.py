"""What a client tells its game about its own join, and about commands that come twice."""

from relayd import OptionsIgnored
from relayd.testing import Link, Simulator
from tests.rooms.support import join, notices, start_match
from tests.support import SECRET


def test_options_that_the_room_does_not_have_give_one_notice(net):
    given = {"min_players": 3, "players": [3, 1, 2], "metadata": {"b": (1,), "a": 2}, "grace_s": 0.1234}
    first, second = (join(net, player, options=given) for player in (1, 2))
    third = join(net, 3, options=given | {"grace_s": 9, "tick_rate": 60})
    net.relay.kill()
    net.relay.start()
    net.run(seconds=3)
    assert notices(first, "options_ignored") == notices(second, "options_ignored") == []
    assert notices(third, "options_ignored") == [OptionsIgnored(("grace_s", "tick_rate"))]


def test_options_that_a_ticket_overrules_give_a_notice():
    net = Simulator(secret=SECRET)
    client = net.connect(
        ticket=net.ticket(1, room="room", options={"tick_rate": 20}), options={"tick_rate": 60}
    )
    net.run(seconds=1)
    assert notices(client, "options_ignored") == [OptionsIgnored(("tick_rate",))]


def test_a_command_in_a_pause_has_one_id_in_its_notice_its_frame_and_the_journal(net):
    first, second = start_match(net, tick_rate=120)
    net.run(seconds=3)
    first.pause()
    net.run(seconds=0.5)
    for sender in (first, second, second):
        sender.send_command(b"go")
    net.run(seconds=0.5)
    first.unpause()
    net.run(seconds=1)
    told = [command.id for command in notices(second, "command")]
    assert len(set(told)) == 3
    for frames in (first.frames, net.journal(first.match.id).frames(300)):
        assert [command.id for frame in frames for command in frame.commands] == told


def test_a_delayed_spectator_can_tell_waiting_from_connecting(net):
    start_match(net, spectator_delay_s=5)
    spectator = net.connect(room="room", role="spectator")
    assert not spectator.waiting_for_delay
    net.run(seconds=1)
    assert (spectator.state, spectator.waiting_for_delay) == ("connecting", True)
    net.unplug(spectator)
    net.run(seconds=2)
    assert (spectator.state, spectator.waiting_for_delay) == ("connecting", False)
    net.plug(spectator)
    net.run(seconds=3)
    assert (spectator.state, spectator.waiting_for_delay) == ("running", False)


def test_a_spectator_with_no_delay_never_waits_for_one(net):
    start_match(net)
    seen = set()

    def loop(client):
        client.pump()
        seen.add((client.state, client.waiting_for_delay))

    net.connect(room="room", role="spectator", link=Link(rtt_ms=100), loop=loop)
    net.run(seconds=2)
    assert seen == {("connecting", False), ("running", False)}
