"""Finding a room and a seat in it."""

from collections import Counter

import pytest

from relayd import UsageError, list_rooms
from relayd.testing import Link, Simulator
from relayd.testing.simulator import ADDRESS, Endpoint
from tests.rooms.support import assert_one_log, assert_playing, events, join, seated, settled, start_match
from tests.support import SECRET, seat_players


def test_the_first_join_creates_the_room_and_sets_its_options(net):
    first = join(net, 1, options={"min_players": 3, "tick_rate": 20})
    second = join(net, 2, options={"min_players": 2})
    assert (second.state, second.room, second.player, second.leader) == ("lobby", "room", 2, 1)
    assert (second.options.min_players, second.options.tick_rate) == (3, 20)
    assert first.match is None


def test_create_only_creates_and_its_opposite_only_joins(net):
    assert join(net, 1, create=False).error.code == "ROOM_NOT_FOUND"
    assert join(net, 1, create=True).state == "lobby"
    assert join(net, 2, create=True).error.code == "ROOM_EXISTS"
    assert join(net, 2, create=False).error is None


def test_twenty_clients_race_for_the_last_seat():
    net = Simulator(seed=2, link=Link(rtt_ms=60, jitter_ms=20, loss=0.1, duplicate=0.2))
    join(net, 1)
    racers = [net.connect(room="room", player=player) for player in range(2, 22)]
    net.run(seconds=4)
    outcomes = Counter(racer.error.code if racer.error else racer.state for racer in racers)
    assert outcomes == {"running": 1, "ROOM_FULL": 19}


def test_a_seat_is_taken_while_its_player_is_online_or_offline(net):
    first, second = start_match(net)
    assert join(net, 2).error.code == "SEAT_TAKEN"
    second.close()
    net.run_until(lambda: not first.roster[1].online)
    assert join(net, 2).error.code == "SEAT_TAKEN"


@pytest.mark.parametrize("options", [{}, {"game": "tanks 1.1"}])
def test_every_joiner_must_name_the_rooms_game(net, options):
    join(net, 1, options={"game": "tanks 1.2"})
    error = join(net, 2, options=options).error
    assert (error.code, error.retryable) == ("GAME_MISMATCH", False)
    assert "tanks 1.2" in error.message


def test_reserved_seats_are_for_their_players_only(net):
    first = join(net, 1, options={"players": [1, 2, 3]})
    assert join(net, 4).error.code == "ROOM_FULL"
    join(net, 3)
    net.run_until(lambda: first.frames)
    first.end()
    net.run_until(lambda: first.result)
    assert [(seat.player, seat.status) for seat in first.result.seats] == [
        (1, "online"),
        (3, "online"),
        (2, "no_show"),
    ]


def test_a_started_match_takes_nobody_new(net):
    start_match(net, max_players=3)
    assert join(net, 3).error.code == "MATCH_STARTED"


def test_a_late_joiner_gets_the_whole_match_and_joins_on_one_tick_for_all(net):
    first, second = start_match(net, max_players=3, late_join=True)
    net.run(seconds=2)
    late = join(net, 3)
    assert_playing(net, first, second, late)
    assert_one_log(first, second, late)
    assert events(late) == [("joined", 3, "joined")]
    assert late.match == first.match
    assert [seat.player for seat in late.match.seats] == [1, 2]


def test_one_who_left_may_take_a_new_seat_at_the_end_of_the_join_order(net):
    first, second = seat_players(net, 2, min_players=3)
    first.leave()
    again = join(net, 1)
    assert (seated(again), again.leader) == ([2, 1], second.player)


def test_quick_join_fills_the_oldest_matching_lobby_first(net):
    trio = {"min_players": 3}
    join(net, 1, "hidden", options=trio | {"private": True})
    join(net, 2, "other game", options=trio | {"game": "chess"})
    join(net, 3, "other size", options={"min_players": 4})
    join(net, 4, "older", options=trio)
    join(net, 5, "newer", options=trio)
    rooms = [join(net, player, None, options=trio).room for player in range(6, 12)]
    assert rooms[:4] == ["older", "older", "newer", "newer"]
    assert rooms[4] == rooms[5]
    assert rooms[4] not in ("hidden", "other game", "other size", "older", "newer")


def test_the_list_shows_public_rooms_only(net):
    join(net, 1, "open", options={"max_players": 4, "game": "tanks", "metadata": {"map": "沙漠"}})
    join(net, 2, "hidden", options={"private": True})
    (room,) = list_rooms(ADDRESS, transport=Endpoint(net, net.link))
    assert (room.id, room.phase, room.players, room.max_players) == ("open", "lobby", 1, 4)
    assert (room.game, room.metadata) == ("tanks", {"map": "沙漠"})
    assert join(net, 3, "hidden").room == "hidden"


def test_a_list_longer_than_a_datagram_comes_whole(net):
    ids = [f"room {number:02}" for number in range(12)]
    for id in ids:
        join(net, 1, id, options={"metadata": "m" * 400})
    assert [room.id for room in list_rooms(ADDRESS, transport=Endpoint(net, net.link))] == ids


def test_a_tickets_data_is_shown_in_the_seat():
    net = Simulator(secret=SECRET)
    red, blue = (
        settled(net, net.connect(ticket=net.ticket(player, room="room", data=team)))
        for player, team in ((1, "red"), (2, "blue"))
    )
    net.run_until(lambda: red.frames and blue.frames)
    assert [seat.data for seat in red.roster] == [seat.data for seat in blue.match.seats] == ["red", "blue"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("min_players", 0),
        ("max_players", 65),
        ("players", [-1]),
        ("tick_rate", 121),
        ("window", -1),
        ("extra_bytes", 129),
        ("game", "g" * 65),
        ("private", "yes"),
        ("metadata", "m" * 513),
        ("start", "soon"),
        ("load_timeout_s", -1),
        ("late_join", 1),
        ("leader_can", ["fly"]),
        ("offline_after_s", 0),
        ("grace_s", float("nan")),
        ("empty_timeout_s", float("inf")),
        ("lobby_timeout_s", 0),
        ("max_pause_s", "120"),
        ("max_match_s", 86401),
        ("result_wait_s", True),
        ("max_spectators", 257),
        ("spectator_delay_s", 901),
        ("tickrate", 30),
    ],
)
def test_an_option_out_of_range_is_refused_by_name(net, name, value):
    with pytest.raises(UsageError, match=name):
        net.connect(room="room", player=1, options={name: value})


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"min_players": 3, "max_players": 2}, "min_players"),
        ({"max_players": 64, "extra_bytes": 8}, "extra_bytes"),
        ({"tick_rate": 61}, "tick_rate"),
    ],
)
def test_the_relay_refuses_options_that_clash_or_pass_its_ceilings(net, options, name):
    net.relay.policy.option_ceilings = {"tick_rate": 60}
    error = join(net, 1, options=options).error
    assert error.code == "INVALID_PAYLOAD"
    assert name in error.message
    assert not net.relay.core.statistics().rooms
