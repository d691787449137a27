"""One set of tests for both directories."""

import time
from dataclasses import replace
from random import Random

import pytest
import trio

from relayd.core.directory.interface import (
    DirectoryError,
    Lifetimes,
    NodeInfo,
    Place,
    Report,
    RoomInfo,
    Search,
)
from relayd.core.directory.memory import MemoryDirectory
from relayd.daemon.directory.redis import RedisDirectory
from relayd.daemon.directory.url import read_url
from relayd_protocol.codes import Phase
from relayd_protocol.model import RoomListing
from tests.fleet.fixtures import RedisServer

LONG = Lifetimes(600, 600, 600)
BRIEF_S = 0.02
AWKWARD_IDS = ["a b", "a", "A", "../x", "决斗", "🎮", "nul\0l", '"]\\', "*", "(", "é", " ", "+", "%s\n"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
async def redis(server):
    server.cli("flushall")
    directory = RedisDirectory(read_url(server.url), LONG)
    async with directory.connected():
        yield directory


@pytest.fixture
def memory():
    return MemoryDirectory(time.monotonic, LONG)


@pytest.fixture(params=["memory", "redis"])
def directory(request, memory, redis):
    return memory if request.param == "memory" else redis


def node(address, **changes):
    return replace(NodeInfo(address, "", 0, 0, 0, 1000, accepting=True, draining=False), **changes)


def room(room_id, **changes):
    listing = RoomListing(room_id, Phase.LOBBY, 0, 2, "", None)
    return replace(RoomInfo(room_id, "options", 1_800_000_000_000, listing=listing), **changes)


def lobby(room_id, age_ms=0, **changes):
    return room(room_id, **{"pool": "pool", "seats": 2, "opened_at_ms": 1_800_000_000_000 - age_ms} | changes)


async def report(directory, address, *rooms, closed=(), answered=(), **changes):
    return await directory.report(
        Report(node(address, **changes), "stamp", "stamp", [*rooms], [*closed], [*answered])
    )


async def owner(directory, room_id, asker="a"):
    place = await directory.locate(Search(asker, room_id))
    return place and place.node


async def promise(directory, room_id, asker="a", load=100, order=""):
    return await directory.locate(
        Search(asker, room_id, opening=RoomInfo(room_id, "new", 0), load=load, order=order)
    )


async def quick(directory, player, opening=None):
    opening = opening and lobby(opening, listing=None)
    place = await directory.locate(Search("a", pool="pool", player=player, opening=opening, load=60))
    return place and place.room


async def test_an_id_has_one_owner_until_it_is_closed(directory):
    assert (await report(directory, "a", room("duel"))).taken == []
    assert (await report(directory, "b", room("duel"), room("other"))).taken == ["duel"]
    await report(directory, "b", closed=["duel"])
    assert await directory.locate(Search("b", "duel")) == Place("a", "duel", "options", promised=False)

    await report(directory, "a", closed=["duel"])
    assert await owner(directory, "duel") is None
    assert (await report(directory, "b", room("duel"))).taken == []


async def test_new_rooms_go_to_the_least_loaded_node_that_fits(directory):
    await report(directory, "a", load=300)
    await report(directory, "b", load=100)
    await report(directory, "big", load=1000, capacity=4000)
    await report(directory, "draining", accepting=False)
    await report(directory, "far", region="asia")
    await report(directory, "small", capacity=50)
    chosen = [(await promise(directory, f"room {number}")).node for number in range(6)]
    assert chosen == ["b", "b", "big", "big", "a", "b"]


async def test_when_no_node_fits_the_asker_is_left_to_refuse(directory):
    await report(directory, "a", load=950)
    await report(directory, "b", accepting=False)
    assert (await promise(directory, "duel", asker="b")).node == "b"


async def test_a_promise_is_the_same_for_every_asker_and_hidden_from_mere_joiners(directory):
    await report(directory, "a", load=500)
    await report(directory, "b")
    first = await promise(directory, "duel", order="order")
    assert first == Place("b", "duel", "new", promised=True, order="order")
    assert await promise(directory, "duel", asker="b") == first
    assert await owner(directory, "duel") is None
    assert await directory.rooms("", 10) == []
    assert (await report(directory, "a")).orders == {}
    assert (await report(directory, "b")).orders == {"duel": "order"}
    assert (await report(directory, "b", room("duel"))).orders == {}
    assert await owner(directory, "duel") == "b"


async def test_quick_join_fills_the_oldest_lobby_and_never_overfills(directory):
    await report(directory, "a", lobby("new", 1), lobby("other pool", 9, pool="pools"), room("playing"))
    await report(directory, "b", lobby("old", 2, seated=(1,)), lobby("full", 3, seated=(8, 9)))
    assert [await quick(directory, player) for player in (2, 3, 4, 5)] == ["old", "new", "new", None]
    assert [await quick(directory, player) for player in (1, 2, 3, 9)] == ["old", "old", "new", "full"]
    assert [await quick(directory, player, f"for {player}") for player in (5, 6)] == ["for 5", "for 5"]


async def test_a_held_seat_outlives_reports_until_its_player_is_answered(directory):
    await report(directory, "a", lobby("duel", seated=(1,)))
    assert await quick(directory, 0xFFFF_FFFF) == "duel"
    await report(directory, "a", lobby("duel", seated=(1,)))
    await report(directory, "b", answered=[("duel", 0xFFFF_FFFF)])
    assert await quick(directory, 3) is None
    await report(directory, "a", answered=[("duel", 0xFFFF_FFFF)])
    assert await quick(directory, 3) == "duel"


async def test_a_player_keeps_a_held_seat_when_an_older_lobby_turns_up(directory):
    await report(directory, "a", lobby("held"))
    assert await quick(directory, 1) == "held"
    await report(directory, "a", lobby("older", 1))
    assert [await quick(directory, player) for player in (1, 2)] == ["held", "older"]


async def test_quick_join_passes_over_any_number_of_lobbies_that_bar_the_player(directory):
    await report(directory, "a", lobby("last"), *(lobby(f"no {n}", 1 + n, barred=(7,)) for n in range(40)))
    assert await quick(directory, 7) == "last"


async def test_a_node_that_stops_reporting_loses_everything(directory):
    await report(directory, "a", room("stays"))
    directory.lifetimes = replace(LONG, lease_s=BRIEF_S)
    await report(directory, "b", lobby("goes", seated=(1,)))
    await trio.sleep(2 * BRIEF_S)
    assert await directory.nodes() == [node("a")]
    assert [listing.id for listing in await directory.rooms("", 10)] == ["stays"]
    assert (await owner(directory, "goes"), await quick(directory, 1)) == (None, None)
    with pytest.raises(DirectoryError, match="no lease"):
        await promise(directory, "duel", asker="b")


async def test_promises_holds_and_tickets_lapse(directory):
    await report(directory, "a", lobby("duel", seats=1))
    directory.lifetimes = replace(LONG, hold_s=BRIEF_S, ticket_s=BRIEF_S)
    await promise(directory, "never opened")
    assert await quick(directory, 1) == "duel"
    assert await directory.spend("a", [b"ticket"])
    await trio.sleep(2 * BRIEF_S)
    assert (await report(directory, "b", room("never opened"))).taken == []
    assert await quick(directory, 2) == "duel"
    assert await directory.spend("b", [b"ticket"])


async def test_a_missing_report_is_noticed(directory):
    async def on_file(previous, stamp, *rooms):
        return (await directory.report(Report(node("a"), previous, stamp, [*rooms]))).on_file

    await report(directory, "ab", room("not a's"))
    assert await on_file("", "1") == []
    assert await on_file("1", "2", room("x y"), room("z")) is None
    assert await on_file("3", "4") == ["x y", "z"]
    assert await on_file("4", "5") is None


async def test_a_ticket_belongs_to_the_first_node_that_spends_it(directory):
    assert await directory.spend("a", [b"one"])
    assert await directory.spend("a", [b"one"])
    assert not await directory.spend("b", [b"one", b"two"])
    assert not await directory.spend("a", [b"two"])
    await directory.refund("b", b"one")
    assert not await directory.spend("b", [b"one"])
    await directory.refund("a", b"one")
    assert await directory.spend("b", [b"one"])


async def test_users_text_comes_back_whole_and_in_order(directory):
    metadata = {"empty": [], "big": 2**60, "none": None, "text": "地图/1"}
    listings = [RoomListing(each, Phase.RUNNING, 1, 2, "🎲", metadata) for each in sorted(AWKWARD_IDS)]
    await report(
        directory, "a", room("private", listing=None), *(lobby(each.id, listing=each) for each in listings)
    )
    first = await directory.rooms("", 5)
    assert first + await directory.rooms(first[-1].id, 100) == listings
    filled = [await quick(directory, player) for player in range(2 * len(listings))]
    assert filled[::2] == filled[1::2] == sorted(AWKWARD_IDS)


@pytest.mark.parametrize("seed", range(3))
async def test_both_give_the_same_answers_to_random_calls(memory, redis, seed):
    random = Random(seed)
    for address in "abc":
        for each in (memory, redis):
            await report(each, address)
    for step in range(150):
        address, room_id, player = random.choice("abc"), random.choice(AWKWARD_IDS), random.randrange(8)
        # A player sits in one lobby of a pool at most, or either would do as an answer.
        seated = tuple(AWKWARD_IDS.index(room_id) * 2 + n for n in range(random.randrange(3)))
        info, load = lobby(room_id, step % 7, seated=seated, barred=(99 - player,)), random.randrange(1100)
        call, arguments, keywords = random.choice(
            [
                (report, (address, info), {"load": load, "answered": [(room_id, player)]}),
                (report, (address,), {"closed": [room_id], "accepting": load < 800}),
                (promise, (room_id, address), {"order": "order"}),
                (owner, (room_id,), {}),
                (quick, (random.choice((player, 99 - player)), random.choice((None, f"new {step}"))), {}),
            ]
        )
        assert await call(memory, *arguments, **keywords) == await call(redis, *arguments, **keywords), step
    assert await memory.nodes() == await redis.nodes()
    assert await memory.rooms("", 100) == await redis.rooms("", 100)


async def test_every_key_is_versioned_and_expires(redis, server):
    await report(redis, "a", lobby("duel", seated=(1,)))
    await quick(redis, 2)
    await promise(redis, "promised")
    await redis.spend("a", [b"ticket"])
    keys = server.cli("keys", "*").split()
    assert len(keys) == 11
    assert all(key.startswith("relayd:{1}:") and int(server.cli("pttl", key)) > 0 for key in keys)


async def test_closed_rooms_leave_nothing_in_the_server(redis, server):
    await report(redis, "a", lobby("duel", seated=(1,)))
    await quick(redis, 2)
    await promise(redis, "promised")
    await report(redis, "a", closed=["duel", "promised"])
    assert sorted(server.cli("keys", "*").split()) == ["relayd:{1}:leases", "relayd:{1}:nodes"]
