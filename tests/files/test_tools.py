"""`inspect`, `replay` and `diff` on journals."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

from relayd.testing import Simulator
from tests.files.support import finish, flipped, journal_of, link_frames, pcap, relayd, relayd_json
from tests.support import seat_players


def json_lines(*arguments):
    return [json.loads(line) for line in relayd(*arguments).stdout.splitlines()]


def test_the_summary_counts_and_draws_each_players_misses(played, save):
    path = save(played.journal)
    found = relayd_json("inspect", path)
    assert (found["room"], found["match_id"]) == ("duel", played.result.match_id)
    assert [(each["ticks"], each["missed"]) for each in found["players"]] == [
        (len(played.frames), sum(not frame.input(player) for frame in played.frames)) for player in (1, 2, 3)
    ]
    text = relayd("inspect", path).stdout
    strips = [line.split()[-1] for line in text.splitlines() if " online " in line and "%" in line]
    assert ["███" in strip for strip in strips] == [False, False, True]
    outage = next(
        frame.tick for frame in played.frames if any(event.kind == "offline" for event in frame.events)
    )
    assert strips[2][outage * len(strips[2]) // len(played.frames)] == "█"
    assert "tick 20, player 3; last good tick: 10" in text


def test_only_the_ticks_with_a_seat_count_as_missed(net, save):
    first, second = seat_players(net, 2, max_players=3, late_join=True)
    net.run(2)
    third = net.connect(room="room", player=3)
    net.run(2)
    second.leave()
    net.run(2)
    finish(net, [first, third])
    joined, left = (frame.tick for frame in first.frames if frame.events)
    players = relayd_json("inspect", save(journal_of(net, first)))["players"]
    assert [each["ticks"] for each in players] == [len(first.frames), left, len(first.frames) - joined]
    assert players[2]["missed"] == sum(not frame.input(3) for frame in first.frames[joined:])


def test_a_range_of_ticks_as_a_table_or_as_json(played, save):
    path, frames = save(played.journal), played.frames
    rows = relayd("inspect", path, "--from", 300, "--to", 302).stdout.splitlines()[1:]
    assert [row.split()[:2] for row in rows] == [
        [str(each.tick), f"{each.digest:08x}"] for each in frames[300:303]
    ]
    lines = json_lines("inspect", path, "--jsonl")
    assert [line["digest"] for line in lines] == [f"{frame.digest:08x}" for frame in frames]
    assert [each for line in lines for each in line["commands"]] == [
        {"player": 2, "data": bytes(range(256)).hex() * 4}
    ]
    assert json_lines("inspect", path, "--jsonl", "--to", 0) == lines[:1]
    assert json_lines("inspect", path, "--jsonl", "--from", 10**12) == []


def test_hashes_name_the_player_who_differs(played, save):
    path = save(played.journal)
    assert "0000000000000bad  player 3" in relayd("inspect", path, "--hashes").stdout
    assert json_lines("inspect", path, "--hashes", "--jsonl", "--to", 10) == [
        {"tick": 10, "value": "000000000000000a", "player": None}
    ]


@pytest.mark.slow
def test_commands_are_listed_whole_with_the_tick_of_their_frame(played, save):
    tick = next(frame.tick for frame in played.frames if frame.commands)
    lobby = {"player": 2, "data": b"pick tank".hex()}
    expected = [{"tick": None} | lobby, {"tick": tick, "player": 2, "data": bytes(range(256)).hex() * 4}]
    for path in map(save, (played.journal, pcap(link_frames(played.packets)))):
        assert json_lines("inspect", path, "--commands", "--json") == expected
        assert json_lines("inspect", path, "--commands", "--jsonl", "--from", 1) == expected[1:]
        assert repr(bytes(range(256)) * 4) in relayd("inspect", path, "--commands").stdout
        assert "command 2 b'pick tank'" in relayd("inspect", path).stdout
    assert relayd_json("inspect", save(played.journal))["lobby_commands"] == [lobby]


def test_commands_that_no_frame_holds_are_shown_too(net, save):
    first, second = seat_players(net, 2, start="leader")
    for number in range(12):
        second.send_command(b"lobby %d" % number)
    net.run(2)
    lobby = save(net.relay.disk.load(f"journals/{net.relay.disk.names('journals')[0]}"))
    text = relayd("inspect", lobby).stdout
    assert ("b'lobby 9'" in text, "b'lobby 10'" in text, "12 commands in all" in text) == (True, False, True)

    first.start()
    net.run(1)
    first.pause()
    net.run(1)
    second.send_command(b"in the pause")
    net.run(1)
    finish(net, [first, second])
    lines = json_lines("inspect", save(journal_of(net, first)), "--commands", "--json")
    assert [line["tick"] for line in lines] == [None] * 12 + [len(first.frames)]


def test_who_reported_what_is_shown_before_the_end_too(net, save):
    clients = seat_players(net, 5)
    net.run(1)
    won, lost = b"x" * 40 + b"won", b"x" * 40 + b"lost"
    clients[0].report_result(won)
    clients[2].report_result(lost)
    net.run(1)
    path = save(journal_of(net, clients[0]))
    reports = [won.hex(), None, lost.hex(), None, None]
    assert [each["report"] for each in relayd_json("inspect", path)["players"]] == reports
    assert [each["report"] for each in json_lines("inspect", path, "--reports", "--json")] == reports
    assert f"2       none\n3       {lost!r}\n" in relayd("inspect", path, "--reports").stdout
    text = relayd("inspect", path).stdout
    assert ("2 of 5, which differ" in text, f"player 3: {lost[:32]!r}... (44 bytes)" in text) == (True, True)


def test_the_ticks_around_a_desync_come_with_their_hashes(played, save):
    path = save(played.journal)
    (found,) = json_lines("inspect", path, "--desyncs", "--json")
    assert (found["tick"], found["last_good_tick"], found["players"]) == (20, 10, [3])
    assert [each["digest"] for each in found["frames"]] == [f"{f.digest:08x}" for f in played.frames[7:24]]
    hashes = [(each["tick"], each["player"]) for frame in found["frames"] for each in frame["hashes"]]
    assert hashes == [(10, None), (20, None), (20, 3)]
    assert "No desync" in relayd("inspect", path, "--desyncs", "--from", 21).stdout
    (captured,) = json_lines("inspect", save(pcap(link_frames(played.packets))), "--desyncs", "--json")
    assert captured["frames"] == [frame | {"hashes": []} for frame in found["frames"]]


@pytest.mark.parametrize("command", ["verify", "replay"])
def test_a_desync_is_named_and_is_no_failure(played, save, command):
    path, clean = save(played.journal), save(variant(lambda client: None)[0])
    found = relayd_json(command, path)
    assert (found["ok"], found["desyncs"]) == (True, [{"tick": 20, "last_good_tick": 10, "players": [3]}])
    assert "desync at tick 20" in relayd(command, path).stdout
    assert relayd_json(command, clean)["desyncs"] == []
    assert "desync" not in relayd(command, clean).stdout.replace(str(clean), "")


@pytest.mark.parametrize(
    ("listing", "shown"),
    [("--commands", "pick tank"), ("--reports", "none"), ("--hashes", "0bad"), ("--desyncs", "0bad")],
)
def test_a_listing_shows_what_is_sound_and_then_names_the_damage(played, save, listing, shown):
    done = relayd("inspect", save(flipped(played.journal, len(played.journal) // 2)), listing)
    assert (done.exit_code, shown in done.stdout, "the entry at byte" in done.stderr) == (1, True, True)


def test_users_text_cannot_steer_the_terminal(net, save):
    evil = "\x1b[2J[red]\u202e"
    first, second = seat_players(net, 2, room=evil, metadata=evil)
    net.run(0.5)
    first.send_command(evil.encode())
    net.run(0.2)
    finish(net, [first, second])
    path = save(journal_of(net, first))
    text = relayd("inspect", path).stdout
    assert text.count(r"\x1b[2J[red]") == 3
    assert "\u202e" not in text
    assert r"\x1b[2J[red]\xe2\x80\xae" in relayd("inspect", path, "--commands").stdout


def test_a_journal_of_a_lobby_has_no_frames(net, save):
    net.connect(room="waiting", player=1)
    net.run(1)
    path = save(net.relay.disk.load(f"journals/{net.relay.disk.names('journals')[0]}"))
    assert "never started" in relayd("inspect", path).stdout
    assert relayd_json("replay", path)["frames"] == 0
    assert relayd_json("diff", path, path)["same"]


def test_a_journal_replays_to_its_own_digests(played, save):
    path, stats = save(played.journal), played.result.stats
    found = relayd_json("replay", path, "--room", "duel", "--speed", 1000)
    assert (found["ok"], found["frames"], found["late"]) == (True, stats.frames, stats.late)
    assert found["digest"] == f"{stats.digest:08x}"
    assert relayd("replay", path).stdout.count(" matches\n") == stats.frames


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("inspect FILE --hex 00", "either"),
        ("inspect FILE --from 9 --to 3", "--to 3"),
        ("inspect FILE --commands --hashes", "either --commands or --hashes"),
        ("inspect FILE --from -1", "--from"),
        ("replay FILE --speed 0", "--speed"),
        ("replay FILE --speed nan", "--speed"),
        ("replay FILE --room other", "'duel'"),
        ("replay FILE --send-to nowhere", "HOST:PORT"),
    ],
)
def test_bad_usage_is_named(played, save, arguments, cause):
    done = relayd(*(save(played.journal) if word == "FILE" else word for word in arguments.split()))
    assert (done.exit_code, cause in done.stderr) == (2, True), done.stderr


def variant(act, when=1.0):
    net = Simulator(5)
    first, second = seat_players(net, 2, start="leader")
    net.call_later(when, lambda: act(second))
    net.run(0.3)
    first.start()
    net.run(2)
    finish(net, [first, second])
    return journal_of(net, first), first.frames


def test_diff_names_the_first_tick_and_what_differs(save):
    base, frames = variant(lambda client: client.send_command(b"north"))
    other, _ = variant(lambda client: client.send_command(b"south"))
    found = relayd_json("diff", save(base), save(other), status=1)
    assert (found["same"], found["tick"]) == (False, next(frame.tick for frame in frames if frame.commands))
    assert found["how"] == ["commands: A has command 2 b'north'; B has command 2 b'south'"]

    left, frames = variant(lambda client: client.set_input(move_x=-1))
    right, _ = variant(lambda client: client.set_input(move_x=1))
    done = relayd("diff", save(left), save(right))
    assert f"tick {next(frame.tick for frame in frames if frame.input(2).move_x)}:" in done.stdout
    assert "input of player 2: A has -1,0,0; B has 1,0,0" in done.stdout


def test_diff_sees_lobby_commands_and_a_log_that_stops_short(played, save):
    picks = (variant(lambda client, pick=pick: client.send_command(pick), when=0)[0] for pick in (b"a", b"b"))
    assert relayd_json("diff", *map(save, picks), status=1)["tick"] == 0
    whole, start = save(played.journal), save(played.journal[:5000])
    assert relayd_json("diff", whole, whole) == {"same": True, "tick": None, "how": [], "setup": []}
    assert relayd_json("diff", whole, start, status=1)["tick"] == relayd_json("verify", start)["frames"]


def test_a_closed_pipe_ends_the_output_quietly(played, save):
    command = [sys.executable, "-m", "relayd", "inspect", save(played.journal), "--jsonl"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert json.loads(process.stdout.readline())["tick"] == 0
        process.stdout.close()
        assert (process.stderr.read(), process.wait(60)) == (b"", 141)


def test_progress_goes_to_a_terminal_and_not_into_the_results(played, save):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "relayd", "verify", "--json", save(played.journal)]
    env = os.environ | {"TERM": "xterm", "PYTHONIOENCODING": "utf-8"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env=env) as process:
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
            while chunk := terminal.read(4096):
                shown += chunk
        assert json.loads(process.stdout.read())["ok"]
    assert "━".encode() in shown
