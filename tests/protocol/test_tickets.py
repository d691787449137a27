"""Tickets as a backend's own JWT library mints them."""

import json

import jwt
import pytest

from relayd.testing import Simulator
from relayd_protocol.errors import RelayError, UsageError
from relayd_protocol.tickets import Claims, mint_ticket, read_claims, split_ticket
from tools.contract.vectors.settings import CLAIMS, NOW, SECRET

OPTIONAL = {"room": "决斗", "role": "player", "options": {"min_players": 3}, "data": "红队", "region": "eu"}


def read(ticket, **relay):
    return read_claims(split_ticket(ticket)[0], NOW, **relay)


def signed(text):
    return jwt.api_jws.encode(text.encode(), SECRET)


def test_every_claim_is_read():
    ticket = jwt.encode(
        CLAIMS | OPTIONAL | {"role": "spectator", "aud": "arena"}, SECRET, headers={"kid": "2"}
    )
    expected = Claims(7, "a1", NOW + 90, "决斗", "spectator", {"min_players": 3}, "红队")
    assert read(f" {ticket}\r\n", audience="arena", region="eu") == expected


def test_pyjwt_reads_a_minted_ticket():
    ticket = mint_ticket(SECRET, 7, jti="a1", now=NOW + 0.5, nbf=None, **OPTIONAL)
    assert (
        jwt.decode(ticket, SECRET, ["HS256"], {"verify_iat": False, "verify_exp": False}) == CLAIMS | OPTIONAL
    )


def test_a_ticket_decides_the_seat_and_its_signature_is_never_sent():
    net, sent = Simulator(secret=SECRET), []
    net.taps.append(lambda data, *_: sent.append(data))
    now = int(net.relay.wall_clock())
    ticket = jwt.encode(CLAIMS | OPTIONAL | {"iat": now, "exp": now + 60}, SECRET)
    client = net.connect(ticket=ticket, options={"min_players": 1, "tick_rate": 5})
    net.run_until(lambda: client.state != "connecting")

    assert (client.room, client.player, client.roster[0].data) == ("决斗", 7, "红队")
    assert (client.options.min_players, client.options.tick_rate) == (3, 30)
    unsigned, signature = split_ticket(ticket)
    assert unsigned.encode() in b"".join(sent)
    assert signature not in b"".join(sent)
    assert ticket[-43:].encode() not in b"".join(sent)


@pytest.mark.parametrize(
    ("claim", "values"),
    {
        "sub": [None, "", "-1", "+7", " 7", "7\n", "7.0", "\u0667", "4294967296", 7, ["7"]],
        "scope": [None, "room:join admin", ["room:join"]],
        "jti": [None, "", 5, ["a"], "\ud800"],
        "iat": [None, "1800000000", True, -1, float("nan")],
        "exp": [None, "soon", float("inf"), 10**30],
        "nbf": ["0", [], -1],
        "room": ["", 5, "x" * 65, "😀" * 17],
        "role": ["Player", 0, [], {}],
        "options": ["{}", [], 0],
        "data": [5, {}, "é" * 129],
        "aud": ["shop", [], ["shop"], {"arena": 1}],
        "region": ["us", 5, ["eu"]],
    }.items(),
)
def test_a_bad_claim_is_refused_by_name(claim, values):
    for value in values:
        with pytest.raises(RelayError, match=rf"AUTH_FAILED: .*\b{claim}\b"):
            read(
                signed(json.dumps(CLAIMS | {claim: value}, ensure_ascii=value == "\ud800")),
                audience="arena",
                region="eu",
            )


@pytest.mark.parametrize("body", ["[]", "7", "{", "[" * 500, "\0"])
def test_claims_must_be_a_json_object(body):
    with pytest.raises(RelayError, match="AUTH_FAILED"):
        read(signed(body))


@pytest.mark.parametrize("algorithm", ["none", "HS384", "HS512"])
def test_other_algorithms_are_refused_by_client_and_relay(algorithm):
    ticket = jwt.encode(CLAIMS, None if algorithm == "none" else SECRET * 2, algorithm)
    with pytest.raises(RelayError, match="HS256"):
        split_ticket(ticket)
    with pytest.raises(RelayError, match="HS256"):
        read_claims(ticket.rpartition(".")[0], NOW)


def test_an_audience_needs_a_relay_that_has_it_and_a_region_does_not():
    assert read(jwt.encode(CLAIMS | {"region": "us"}, SECRET)).player == 7
    with pytest.raises(RelayError, match="aud"):
        read(jwt.encode(CLAIMS | {"aud": "arena"}, SECRET))


@pytest.mark.parametrize(("off_s", "code"), [(-600, "TICKET_EXPIRED"), (600, "AUTH_FAILED")])
def test_a_wrong_clock_is_named(off_s, code):
    assert read(mint_ticket(SECRET, 7, jti="a", now=NOW + off_s / 30)).player == 7
    with pytest.raises(RelayError, match=f"{code}.*time on the backend"):
        read(mint_ticket(SECRET, 7, jti="a", now=NOW + off_s))


@pytest.mark.parametrize(
    ("cause", "claims"),
    [
        ("life_s", {"life_s": 121}),
        ("tick_rate", {"options": {"tick_rate": 0}}),
        ("900", {"other": "x" * 700}),
    ],
)
def test_minting_refuses_what_a_relay_would(cause, claims):
    with pytest.raises(UsageError, match=cause):
        mint_ticket(SECRET, 7, jti="a", now=NOW, **claims)


def test_the_longest_room_and_data_fit_in_a_minted_ticket_in_any_script():
    claims = read(mint_ticket(SECRET, 7, jti="a" * 32, now=NOW, room="😀" * 16, data="😀" * 64))
    assert (claims.room, claims.data) == ("😀" * 16, "😀" * 64)
