"""The caller's mistakes throw and name their cause. The network's never do."""

import struct
import zlib
from collections import Counter
from random import Random

import pytest

from tests.csharp.remote import PipedClient, SimulatedClient, Threw
from tests.csharp.scripted import Script, event_records, item, prefix
from tests.csharp.test_vectors import cases


def thrown(call, *arguments, **keywords):
    with pytest.raises(Threw) as caught:
        call(*arguments, **keywords)
    return caught.value


def mutated(random, data):
    data = bytearray(data)
    for _ in range(random.randint(0, 3)):
        at = random.randint(0, len(data))
        data[at : at + random.choice([0, 1, 1, 1, 4, 1000])] = random.choice(
            [b"", b"\0", b"\xff", b"\xff" * 4, b"\x80\0\0\0", random.randbytes(1), random.randbytes(9)]
        )
    return bytes(data)


def test_a_bad_way_to_join_names_the_argument(mono):
    for address in ("", "a", "a:", "a:0", "a:65536", "a:+1", ":1", "::1:7777", "[]:1", "[a]:1", "udp://a:1"):
        assert thrown(PipedClient, mono, address, player=1).argument == "address"
    ticket = f"a.{'b' * 800}.{'c' * 43}"
    for options, argument in [
        ({}, "options"),
        ({"ticket": ticket, "resume": "x"}, "options"),
        ({"player": 1, "room": ""}, "Room"),
        ({"player": 1, "room": "😀" * 16 + "x"}, "Room"),
        ({"player": 1, "from_tick": -1}, "FromTick"),
        ({"player": 1, "options": {"players": list(range(65))}}, "Players"),
        ({"ticket": ticket, "options": {"metadata": "x" * 300}}, "Options"),
    ]:
        assert thrown(PipedClient, mono, **options).argument == argument


def test_the_longest_join_that_is_allowed_fills_a_datagram(mono):
    join = {"room": "😀" * 16, "ticket": f"a.{'b' * 800}.{'c' * 43}"}
    assert len(Script(mono, **join, options={"metadata": "x" * 194}).challenge()) == 1200
    assert thrown(Script, mono, **join, options={"metadata": "x" * 195}).argument == "Options"


def test_a_bad_call_names_the_argument_and_changes_nothing(mono, net):
    client = SimulatedClient(mono, net, player=1, options={"min_players": 1, "extra_bytes": 1})
    client.set_input(-32768, 32767, 65535, b"x")
    net.run(1)
    for argument, call, *arguments in [
        ("moveX", client.set_input, 32768),
        ("moveY", client.set_input, 0, -32769),
        ("action", client.set_input, 0, 0, -1),
        ("extra", client.set_input, 0, 0, 0, b"xy"),
        ("bits", client.press, 65536),
        ("data", client.send_command, bytes(4097)),
        ("data", client.report_result, bytes(4097)),
        ("tick", client.report_hash, -1, 0),
    ]:
        assert thrown(call, *arguments).argument == argument
    assert thrown(mono.ask, "Call", client.id, "Poll", 0).argument == "maxFrames"
    net.run(1)
    assert list(client.frames[-1]["inputs"][0].values()) == [1, -32768, 32767, 65535, b"x".hex()]


def test_extra_that_turns_out_too_long_for_the_room_is_never_cut(mono, net):
    client = SimulatedClient(mono, net, player=1)
    client.set_input(extra=b"aim")
    net.run(1)
    assert client.error["code"] == "invalid_payload" and "extra" in client.error["message"]


def test_a_full_queue_throws_and_loses_nothing(mono, net):
    client = SimulatedClient(mono, net, player=1, options={"min_players": 1, "tick_rate": 120})
    for number in range(32):
        client.send_command(bytes([number]) * 4096)
    assert "command queue is full" in str(thrown(client.send_command, b""))
    net.run(8)
    commands = client.match["commands"] + [each for frame in client.frames for each in frame["commands"]]
    assert [each["data"] for each in commands] == [f"{number:02x}" * 4096 for number in range(32)]


@pytest.mark.parametrize("close", ["dispose", "leave"])
def test_a_call_on_a_closed_client_names_the_state(mono, net, close):
    client = SimulatedClient(mono, net, player=1)
    net.run(1)
    getattr(client, close)()
    for call, *arguments in [
        (client.poll, 1, [0]),
        (client.pump,),
        (client.set_input,),
        (client.press, 1),
        (client.send_command, b""),
        (client.report_hash, 0, 0),
        (client.ready,),
    ]:
        error = thrown(call, *arguments)
        assert error.type == "ObjectDisposedException" and "The client is closed" in str(error)
    client.leave()
    client.dispose()


@pytest.mark.slow
def test_no_datagram_before_authentication_makes_it_throw(either):
    random, outcomes = Random(1), Counter()
    samples = [bytes.fromhex(case["hex"]) for case in cases("datagrams")]
    for turn in range(150):
        relay = Script(either)
        nonce = relay.last[4:20]
        if turn % 2:
            relay.challenge()
        for _ in range(5):
            sample = random.choice(samples)
            echoing = mutated(random, sample[:4] + nonce + sample[20:-16])
            signed = [relay.sign(echoing)] if turn % 2 else []
            relay.say(
                random.randbytes(random.choice([0, 3, 30, 1300])), mutated(random, sample), echoing, *signed
            )
        outcomes[relay.client.state, relay.last[3]] += 1
    assert len(outcomes) >= 4, "the garbage reached each stage of the handshake"


def test_no_signed_datagram_makes_it_throw(either):
    random, outcomes = Random(2), Counter()
    log = [bytes.fromhex(record) for record in cases("records")[0]["records"]]
    bodies = [bytes.fromhex(case["hex"]) for case in cases("datagrams") if case["kind"] == "DOWN"]
    for _ in range(80):
        relay = Script(either).welcome()
        relay.client.paced = relay.client.busy = True
        known = random.randrange(len(log))
        relay.say(relay.down(0, *log[:known]))
        for _ in range(8):
            clock = {"lag_us": random.choice([1, 2**31, 2**32 - 1]), "epoch_us": random.getrandbits(32)}
            relay.say(
                relay.down(random.choice([known, random.getrandbits(32)]), **clock),
                relay.on_connection(
                    random.choice([9, 10, 11, 11, 11, 12, 14]), mutated(random, random.choice(bodies)[12:-16])
                ),
                relay.down(known, item(random.randint(1, 4), mutated(random, log[known][3:]))),
                mutated(random, prefix(random.randint(9, 13)) + struct.pack(">I", 99) + bytes(30)),
                seconds=0.04,
            )
        outcomes[relay.client.state] += 1
        assert all(len(datagram) <= 1200 for datagram in relay.sent)
    assert {"closed", "running"} <= set(outcomes)


def test_no_events_with_a_right_checksum_make_it_throw(either):
    random, outcomes = Random(3), Counter()
    log = [bytes.fromhex(case["hex"]) for case in cases("events")]
    log[1:1] = [item(1, struct.pack(">IB", player, 1)) for player in (5, 7)]
    first_frame = item(2, struct.pack(">IB", zlib.crc32(bytes(12)), 0))
    for _ in range(150):
        events, at = log.copy(), random.choice([0, random.randrange(len(log))])
        events[at] = item(
            random.choice([events[at][0], random.randint(0, 23)]), mutated(random, events[at][3:])
        )
        records = list(event_records(*events))
        relay = Script(either).welcome()
        relay.client.paced = relay.client.busy = True
        relay.say(relay.down(0, *records[:-1], first_frame, lag_us=1, epoch_us=1))
        relay.say(relay.down(len(records), records[-1]), seconds=2)
        relay.say()
        outcomes[relay.client.state] += 1
        if relay.client.state == "ended":
            assert relay.client.match["id"] == relay.client.result["match_id"]
    assert {"closed", "ended"} <= set(outcomes)
