"""Captures of matches with tickets, with the secret and without it."""

import json

import pytest

from relayd import Client
from relayd.testing import Simulator
from relayd_protocol.codes import DatagramKind
from tests.files.support import (
    LOSSY,
    finish,
    flipped,
    journal_of,
    link_frames,
    listen_at_relay,
    pcap,
    relayd,
    relayd_json,
    wander,
)
from tests.handshake.support import join
from tests.release.support import ticket
from tests.support import SECRET, capturing, play_until

NEW_SECRET = "the secret that takes its place in a rotation"
FIRST, SECOND = b"attack at dawn", b"retreat at dusk"


def play(**second_client):
    """Player 2 joins under a rotated secret. Then the relay restarts, and player 1 resumes from a token."""
    net = Simulator(3, LOSSY, secret=SECRET)
    packets = listen_at_relay(net)
    clients = [join(net, ticket=net.ticket(1, room="duel"))]
    net.relay.policy.secrets = (NEW_SECRET,)
    clients.append(join(net, ticket=net.ticket(2, room="duel"), **second_client))
    clients[0].send_command(FIRST)
    wander(net, clients, 2)
    net.relay.stop()
    net.relay.start()
    wander(net, clients, 4)
    clients[0].close()
    clients[0] = join(net, resume=clients[0].resume_token)
    clients[0].send_command(SECOND)
    wander(net, clients, 2)
    finish(net, clients)
    return packets, journal_of(net, clients[0])


@pytest.fixture(scope="module")
def played():
    return play()


@pytest.fixture
def write(tmp_path):
    def write(packets):
        (tmp_path / "match.pcap").write_bytes(pcap(link_frames(packets)))
        return tmp_path / "match.pcap"

    return write


@pytest.fixture
def flags(tmp_path):
    """`flags(*secrets)` gives --secret-file for each."""

    def flags(*secrets):
        for number, secret in enumerate(secrets):
            (tmp_path / f"secret-{number}").write_text(secret)
        return [f"--secret-file={tmp_path}/secret-{number}" for number in range(len(secrets))]

    return flags


def test_the_secrets_rebuild_a_match_across_resumes_and_a_rotation(played, write, flags, tmp_path):
    capture, journal, both = write(played[0]), tmp_path / "match.rlog", flags(SECRET, NEW_SECRET)
    journal.write_bytes(played[1])
    assert FIRST not in capture.read_bytes() and SECOND not in capture.read_bytes()

    replayed = relayd_json("replay", capture, *both)
    assert (replayed["complete"], replayed["digest"]) == (True, relayd_json("verify", journal)["digest"])
    assert relayd_json("diff", capture, journal, *both)["same"]
    found = relayd_json("inspect", capture, *both)
    assert (found["unreadable"], found["why_unreadable"], found["not_authentic"]) == (0, None, 0)
    assert len(found["connections"]) == 5
    commands = relayd("inspect", capture, "--commands", *both)
    assert (repr(FIRST) in commands.stdout, repr(SECOND) in commands.stdout, commands.stderr) == (1, 1, "")
    datagrams = relayd("inspect", capture, "--jsonl", *both).stdout
    assert FIRST.hex() in datagrams and '"encrypted"' not in datagrams and '"error"' not in datagrams


def test_without_a_secret_the_tools_count_and_name_the_flag(played, write, flags):
    capture = write(played[0])
    sealed = sum(data[3] >= DatagramKind.UP for *_, data in played[0])
    sentence = f"{sealed} encrypted datagrams cannot be read: give the relay's secret with --secret-file"
    found, opened = (relayd_json("inspect", capture, *more) for more in ([], flags(SECRET, NEW_SECRET)))
    assert (found["encrypted"], found["unreadable"], found["malformed"]) == (sealed, sealed, 0)
    assert found["connections"] == opened["connections"]
    assert sentence in relayd("inspect", capture).stdout

    listed = relayd("inspect", capture, "--jsonl")
    assert sum("encrypted" in json.loads(line) for line in listed.stdout.splitlines()) == sealed
    assert sentence in listed.stderr
    for arguments in (("replay", capture), ("diff", capture, capture), ("inspect", capture, "--commands")):
        done = relayd(*arguments)
        assert (done.exit_code, sentence in done.stderr) == (2, True)


def test_a_wrong_secret_is_named_as_the_likely_cause(played, write, flags):
    capture, wrong = write(played[0]), flags("a secret of some other relay altogether")
    for arguments in (("inspect", capture), ("replay", capture), ("diff", capture, capture)):
        done = relayd(*arguments, *wrong)
        assert (done.exit_code, "the secret is most likely wrong" in done.stderr) == (2, True)
    assert not relayd_json("inspect", capture, *wrong, status=2)["ok"]


def test_one_of_two_secrets_opens_the_log_and_says_what_a_replay_lacks(played, write, flags):
    capture, one = write(played[0]), flags(NEW_SECRET)
    commands = relayd("inspect", capture, "--commands", *one)
    assert (commands.exit_code, repr(SECOND) in commands.stdout) == (0, True)
    assert "after a rotation, give --secret-file for each" in commands.stderr
    assert "after a rotation" in relayd_json("replay", capture, *one, status=1)["error"]


def test_one_client_in_the_clear_shows_the_whole_log(write, flags):
    capture = write(play(encrypt=False)[0])
    commands = relayd("inspect", capture, "--commands")
    assert repr(FIRST) in commands.stdout and "--secret-file" in commands.stderr
    assert relayd_json("replay", capture, *flags(SECRET))["complete"]


def test_a_capture_without_the_first_joins_does_not_blame_the_secret(played, write, flags):
    late = write(played[0][len(played[0]) // 4 :])
    done = relayd("replay", late, *flags(SECRET, NEW_SECRET))
    assert (done.exit_code, "first join, that the capture does not hold" in done.stderr) == (2, True)


def test_a_welcome_may_come_late_and_an_altered_datagram_is_left_out(played, write, flags):
    packets, altered = [], 0
    for *head, data in played[0]:
        if data[3] >= DatagramKind.UP and len(packets) % 7 == 0:
            packets += [(*head, flipped(data, 20)), (*head, data[:2] + b"\1" + data[3:])]
            altered += 2
        packets.append((*head, data))
    first = next(at for at, (*_, data) in enumerate(packets) if data[3] == DatagramKind.WELCOME)
    packets.insert(first + 10, packets.pop(first))
    capture, both = write(packets), flags(SECRET, NEW_SECRET)
    found = relayd_json("inspect", capture, *both)
    assert (found["not_authentic"], found["unreadable"]) == (altered, 0)
    assert relayd_json("replay", capture, *both)["complete"]


def test_one_encrypted_datagram_shows_its_clear_part(played, flags):
    data = next(data for *_, data in played[0] if data[3] == DatagramKind.UP)
    shown = relayd_json("inspect", "--hex", data.hex())
    assert (shown["suite"], shown["sequence"]) == (2, int.from_bytes(data[8:12]))
    assert data[:12] + bytes.fromhex(shown["encrypted"] + shown["tag"]) == data
    assert "--secret-file" in relayd("inspect", "--hex", data.hex()).stderr
    assert "needs a capture" in relayd("inspect", "--hex", data.hex(), *flags(SECRET)).stderr


def test_a_tcpdump_capture_hides_the_commands_and_replays_with_the_secret(start_relay, secret_file, tmp_path):
    relay, capture = start_relay("--secret-file", secret_file), tmp_path / "match.pcap"
    key = f"--secret-file={secret_file}"
    with capturing(relay.address, capture):
        options = {"offline_after_s": 60}
        clients = {Client(relay.address, ticket=ticket(player, options=options)): [] for player in (1, 2)}
        first, second = clients

        def send(client, data):
            client.send_command(data)
            play_until(clients, lambda: any(c.data == data for f in clients[second] for c in f.commands))

        play_until(clients, lambda: all(clients.values()))
        send(first, FIRST)
        first.close()
        del clients[first]
        clients[again := Client(relay.address, resume=first.resume_token)] = []
        send(again, SECOND)
        for client in clients:
            client.report_result(b"a draw")
        play_until(clients, lambda: all(client.result for client in clients))
        for client in clients:
            client.close()
        play_until({}, lambda: '"complete": true' in relayd("replay", capture, key, "--json").stdout)

    assert not any(text in capture.read_bytes() for text in (FIRST, SECOND, b"a draw"))
    assert relayd_json("replay", capture, key)["digest"] == f"{second.result.digest:08x}"
    assert relayd_json("diff", capture, relay.journal(second.match.id), key)["same"]
