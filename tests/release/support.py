"""What the tests of two versions share. It uses only public names that both have."""

import os
import time

from relayd_protocol.tickets import mint_ticket
from tests.support import SECRET, play_until

PATIENT = {"offline_after_s": 60, "tick_rate": 60}


def ticket(player, room="duel", **claims):
    jti = os.urandom(8).hex()
    return mint_ticket(SECRET, player, jti=jti, now=time.time(), life_s=120, room=room, **claims)


def command(player, stage):
    """Long enough to go in pieces."""
    return bytes([player, stage]) * 400


def play_stage(clients, stage):
    """Each player moves by the stage's number and sends a command, until everyone has seen all of that."""
    play_until(clients, lambda: all(clients.values()))
    players = {client.player: client for client in clients if client.role == "player"}
    for player, client in players.items():
        client.set_input(stage, player)
        client.send_command(command(player, stage))

    def has_seen_all(frames):
        moves = {(each.player, each.move_x, each.move_y) for frame in frames for each in frame.inputs}
        commands = {(each.player, each.data) for frame in frames for each in frame.commands}
        return all(
            (player, stage, player) in moves and (player, command(player, stage)) in commands
            for player in players
        )

    play_until(clients, lambda: all(map(has_seen_all, clients.values())))


def finish(clients):
    for client in clients:
        if client.role == "player":
            client.report_result(b"a draw")
    play_until(clients, lambda: all(client.state == "ended" for client in clients))
