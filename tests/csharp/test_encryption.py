"""The managed ChaCha20-Poly1305, and suite 2 in the C# client."""

from itertools import product
from random import Random

import pytest
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.poly1305 import Poly1305

from relayd.testing import Link, Simulator
from relayd_protocol.codes import DatagramKind
from relayd_protocol.handshake import Join
from tests.csharp.remote import PipedClient, SimulatedClient, Threw, assert_same_frames
from tests.csharp.test_vectors import cases
from tests.handshake.support import join, tap
from tests.support import SECRET

ALONE = {"min_players": 1}


@pytest.fixture
def net():
    return Simulator(1, Link(rtt_ms=40), secret=SECRET)


def settled(program, net, **options):
    client = SimulatedClient(program, net, **options)
    net.run_until(lambda: client.state != "connecting")
    return client


def test_the_example_of_rfc_8439_section_2_8_2(either):
    text = (
        b"Ladies and Gentlemen of the class of '99: If I could offer you only one tip for the future, "
        b"sunscreen would be it."
    )
    given = bytes(range(0x80, 0xA0)), "070000004041424344454647", "50515253c0c1c2c3c4c5c6c7", text
    assert either.ask("Encrypt", *given) == (
        "d31a8d34648e60db7b86afbc53ef7ec2a4aded51296e08fea9e2b5a736ee62d63dbea45e8ca9671282fafb69da92728b"
        "1a71de0a9e060b2905d6a5b67ecd3b3692ddbd7f2d778b8c9803aee328091b58fab324e4fad675945585808b4831d7bc"
        "3ff4def08e4b7a9de576d26586cec64b6116"
        "1ae10b594f09e26a7e902ecbd0600691"
    )


def test_the_carries_of_rfc_8439_appendix_a_3(either):
    def block(start, fill="00"):
        return start + fill * (16 - len(start) // 2)

    ones, zeros, wide = block("", "ff"), block(""), block("010000000000000004")
    rare = block("e33594d7505e43b9") + block("3394d7505e4379cd01") + zeros
    for r, s, data, tag in [
        (block("02"), zeros, ones, block("03")),
        (block("02"), ones, block("02"), block("03")),
        (block("01"), zeros, ones + block("f0", "ff") + block("11"), block("05")),
        (block("01"), zeros, ones + block("fb", "fe") + block("", "01"), zeros),
        (block("02"), zeros, block("fd", "ff"), block("fa", "ff")),
        (wide, zeros, rare + block("01"), block("140000000000000055")),
        (wide, zeros, rare, block("13")),
    ]:
        assert either.ask("OneTimeMac", r + s, data) == tag


def test_the_cipher_is_the_standard_one_at_every_length(either):
    random = Random(1)
    for size in (*range(200), 1172):
        key, nonce, associated, text = map(random.randbytes, (32, 12, size % 40, size))
        expected = ChaCha20Poly1305(key).encrypt(nonce, text, associated)
        assert either.ask("Encrypt", key, nonce, associated, text) == expected.hex()
    for key_byte, byte, blocks in product((b"\0", b"\xff"), (b"\0", b"\xff"), (1, 2, 75)):
        key, data = key_byte * 32, byte * 16 * blocks
        assert either.ask("OneTimeMac", key, data) == Poly1305.generate_tag(key, data).hex()


def test_the_vectors_of_suite_2(either):
    for case in cases("encrypted"):
        keys = [case[name] for name in ("secret", "client_nonce", "server_nonce", "way")]
        assert either.ask("Open", *keys, case["hex"]) == case["clear"], case["name"]
        if case["clear"]:
            assert either.ask("Seal", *keys, case["clear"]) == case["hex"], case["name"]


def test_it_plays_encrypted_through_a_new_address_and_a_restart(either, net):
    seen = tap(net)
    ours, theirs = settled(either, net, ticket=net.ticket(1)), join(net, ticket=net.ticket(2))
    for change in (ours.wire.change_address, net.relay.kill, net.relay.start):
        ours.send_command(b"attack at dawn")
        change()
        net.run(2)
    net.run_until(lambda: min(len(ours.frames), len(theirs.frames)) >= 150)
    assert (ours.encrypted, ours.stats()["resumes"]) == (True, 1)
    assert sum(len(frame["commands"]) for frame in ours.frames) == 3
    assert_same_frames(ours.frames, theirs.frames, at_least=150)
    assert not any(b"attack at dawn" in data for data in seen)


@pytest.mark.parametrize(
    ("relay", "options", "error"),
    [
        ("prefer", {"encrypt": False}, None),
        ("off", {}, None),
        ("off", {"encrypt": True}, "version_mismatch"),
        ("require", {"encrypt": False}, "version_mismatch"),
    ],
)
def test_it_plays_in_the_clear_only_if_neither_side_objects(mono, net, relay, options, error):
    net.relay.policy.encryption = relay
    client = settled(mono, net, ticket=net.ticket(1), **options)
    assert (client.encrypted, client.error and client.error["code"]) == (False, error)


def test_if_it_insists_it_sends_nothing_after_a_welcome_that_grants_nothing(mono):
    datagrams = {case["name"]: case["hex"] for case in cases("datagrams")}
    keys = next(case for case in cases("keys") if case["name"] == "ticket")
    ticket = next(case["ticket"] for case in cases("tickets") if case.get("signature") == keys["secret"])
    client = PipedClient(mono, ticket=ticket, entropy=keys["instance"] + keys["client_nonce"], encrypt=True)
    client.poll(feed=[1000, 0, datagrams["CHALLENGE"]])
    client.poll(feed=[2000, 0, datagrams["WELCOME"]])
    assert (client.error["code"], client.turns[-1]["sent"]) == ("version_mismatch", [])
    assert "too old" in client.error["message"]


def test_a_token_encrypts_if_it_came_from_a_ticket(mono, net):
    assert settled(mono, net, resume=join(net, ticket=net.ticket(1), encrypt=False).resume_token).encrypted

    open_net = Simulator(2)
    joins, token = tap(open_net, DatagramKind.JOIN), join(open_net, player=1).resume_token
    assert settled(mono, open_net, resume=token).state == "lobby"
    assert {Join.decode(data).offers for data in joins} == {0}
    assert "open mode" in settled(mono, open_net, resume=token, encrypt=True).error["message"]
    with pytest.raises(Threw) as caught:
        SimulatedClient(mono, open_net, player=2, encrypt=True)
    assert caught.value.argument == "Encrypt"


def test_a_join_with_no_room_for_the_offer_still_gets_its_seat(mono, net):
    joins = tap(net, DatagramKind.JOIN)

    def seat(player, size, **options):
        ticket = net.ticket(player, room=f"{player:64}", data="x" * 250)
        return settled(mono, net, ticket=ticket, options={"metadata": "x" * size}, **options)

    seat(1, 300, encrypt=False)
    most = 300 + 1200 - len(joins[0])
    clients = seat(2, most - 2), seat(3, most - 1)
    assert [(each.state, each.encrypted) for each in clients] == [("lobby", True), ("lobby", False)]
    with pytest.raises(Threw):
        seat(4, most - 1, encrypt=True)


def test_once_it_has_used_every_sequence_number_it_resumes_with_new_keys(mono, net):
    client = settled(mono, net, ticket=net.ticket(1), options=ALONE)
    ups = tap(net, DatagramKind.UP)
    mono.ask("LeaveSequences", client.id, 5)
    net.run(1)
    connections = [data[4:8] for data in ups]
    assert (connections.count(connections[0]), len(set(connections))) == (5, 2)
    assert (client.state, client.encrypted, client.stats()["resumes"]) == ("running", True, 1)
