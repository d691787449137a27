import json
import os
import pty
import select
import signal
import socket
import sys

from tests.service.support import Players, cli, launched, request
from tests.support import SECRET


def ctl(relay, *arguments):
    return cli("ctl", "--state-dir", relay.state_dir, *arguments)


def test_a_match_is_operated_with_the_state_directory_alone(relay):
    players = Players(relay.address, room="..").play()
    leader, second = players.clients

    assert leader.match.id in ctl(relay, "rooms").stdout
    assert ["..", "1", "leader"] in [line.split()[:3] for line in ctl(relay, "top").stdout.splitlines()]
    assert "tick_rate=30" in ctl(relay, "room", "..").stdout
    assert json.loads(ctl(relay, "room", "..", "--json").stdout)["leader"] == 1
    assert relay.address in ctl(relay, "nodes").stdout

    assert ctl(relay, "kick", "..", 2).exit_code == 0
    assert "Draining" in ctl(relay, "drain").stdout
    assert json.loads(ctl(relay, "drain", "--cancel", "--json").stdout)["draining"] is False
    assert ctl(relay, "close", "..").exit_code == 0
    players.until(lambda: leader.result and second.error)
    assert (leader.result.reason, second.error.code) == ("closed", "KICKED")


def test_a_room_id_cannot_steer_the_terminal(relay):
    request(relay, "PUT", "/v1/rooms/[bold]%1B[2J:smile:")
    for arguments in (["rooms"], ["top"], ["room", "[bold]\x1b[2J:smile:"]):
        assert r"[bold]\x1b[2J:smile:" in ctl(relay, *arguments).stdout


def test_failures_name_their_cause(relay, tmp_path):
    (tmp_path / "token").write_text(SECRET)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for done, status, words in [
            (ctl(relay, "room", "absent"), 1, "ROOM_NOT_FOUND"),
            (ctl(relay, "--admin-token-file", tmp_path / "token", "rooms"), 2, "AUTH_FAILED"),
            (ctl(relay, "--admin", f"127.0.0.1:{deaf.getsockname()[1]}", "rooms"), 2, "cannot reach"),
            (cli("ctl", "--admin", relay.admin, "--state-dir", tmp_path, "rooms"), 2, "--state-dir"),
        ]:
            assert (done.exit_code, words in done.stderr) == (status, True), done.stderr


def test_top_follows_the_relay_on_a_terminal(relay):
    screen, terminal = pty.openpty()

    def read_until(words):
        seen = b""
        while words not in seen:
            assert select.select([screen], [], [], 60)[0]
            seen += os.read(screen, 4096)

    command = sys.executable, "-m", "relayd", "ctl", "--state-dir", relay.state_dir, "top"
    with launched(*command, env={"TERM": "xterm", "LINES": "40", "COLUMNS": "100"}, stdout=terminal) as top:
        read_until(b"players online")
        request(relay, "PUT", "/v1/rooms/newcomer")
        read_until(b"newcomer")
        top.send_signal(signal.SIGINT)
        assert top.wait(60) == 0
    os.close(screen)
    os.close(terminal)
