"""The main capabilities once each, with a real relay and real sockets."""

import errno
import os
import socket
import time

import pytest
import trio

from relayd import Client, Desync, RelayError, list_rooms
from tests.support import play_until

PATIENT = {"offline_after_s": 60}


def has_event(frames, kind, player):
    return any((event.kind, event.player) == (kind, player) for frame in frames for event in frame.events)


def test_a_match_from_its_lobby_to_its_result(start_relay):
    relay, clients = start_relay(), {}

    def connect(**arguments):
        client = Client(relay.address, **arguments)
        clients[client] = []
        play_until(clients, lambda: client.state != "connecting")
        return client

    options = PATIENT | {"min_players": 3, "start": "ready"}
    first, second, third = (connect(player=player, options=options) for player in (1, 2, 3))
    assert [(room.id, room.players) for room in list_rooms(relay.address)] == [(first.room, 3)]
    spectator = connect(room=first.room, role="spectator")
    for player in (first, second, third):
        player.ready()
    play_until(clients, lambda: all(clients.values()))

    first.send_command(b"build" * 100)
    first.hand_over(3)
    del clients[second]
    second.close()
    second = connect(resume=second.resume_token)
    play_until(clients, lambda: has_event(clients[second], "leader", 3))
    for player in (first, second, third):
        player.report_hash(0, 1 if player is second else 2)
        player.report_result(b"draw")
    play_until(clients, lambda: all(client.result for client in clients))

    assert clients[first] == clients[second] == clients[third] == clients[spectator]
    assert [command.data for frame in clients[second] for command in frame.commands] == [b"build" * 100]
    assert (spectator.result.agreed, spectator.result.desyncs) == (True, (Desync(0, None, (2,)),))
    for client in clients:
        client.leave()


@pytest.mark.parametrize("code", [errno.EPIPE, errno.ENOTCONN])
def test_a_socket_that_fails_on_every_call_is_replaced_with_back_off(start_relay, monkeypatch, code):
    opened, broken = [], set()

    class Socket(socket.socket):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            opened.append(self)

        def __getattribute__(self, name):
            if name in ("send", "recv") and (self in broken or "all" in broken):
                raise OSError(code, os.strerror(code))
            return super().__getattribute__(name)

    relay, frames = start_relay(), []
    monkeypatch.setattr(socket, "socket", Socket)
    with Client(relay.address, room="solo", player=1, options=PATIENT | {"min_players": 1}) as client:
        play_until({client: frames}, lambda: frames)
        broken.update(opened, ["all"])
        began = time.monotonic()
        play_until({client: frames}, lambda: len(opened) >= 5)
        assert time.monotonic() - began >= 0.05 + 0.1 + 0.2

        broken.remove("all")
        play_until({client: frames}, lambda: len(frames) > 30 and frames[-1].input(1))
    assert [frame.tick for frame in frames] == list(range(len(frames)))


async def test_clients_play_a_match_under_trio(start_relay):
    relay, seen = start_relay(), {1: [], 2: []}

    async def play(player):
        async with Client(relay.address, room="duel", player=player, options=PATIENT) as client:
            client.set_input(move_x=player)
            reported = False
            async for frame in client:
                seen[player].append(frame)
                if len(frame.inputs) == 2 and not reported:
                    client.report_result(b"draw")
                    reported = True
            assert client.result.agreed

    with trio.fail_after(60):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(play, 1)
            nursery.start_soon(play, 2)
    assert seen[1] == seen[2]
    assert any([each.move_x for each in frame.inputs] == [1, 2] for frame in seen[1])


async def test_iteration_raises_a_fault_and_stops_when_another_task_closes_the_client(start_relay):
    relay = start_relay()

    async def drain(client):
        assert [frame async for frame in client] == []

    with trio.fail_after(60):
        async with trio.open_nursery() as nursery:
            waiting = Client(relay.address, room="duel", player=1)
            nursery.start_soon(drain, waiting)
            while waiting.state != "lobby":
                await trio.sleep(0.01)
            waiting.close()
            with pytest.raises(RelayError, match="SEAT_TAKEN"):
                await drain(Client(relay.address, room="duel", player=1))
