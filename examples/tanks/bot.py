"""An opponent. Only its inputs reach the others, so it may use floats."""

import math
from collections import deque
from functools import cache

from examples.tanks.game import Game
from examples.tanks.world import FIRE, TILE, TURN, Tank, World, ahead, is_wall
from relayd import Client

Cell = tuple[int, int]
_RANGE = 7 * TILE
_CLOSE_ENOUGH = 3 * TILE


class Bot(Game):
    _ready = False
    _steered_at = -1

    def turn(self, client: Client) -> None:
        super().turn(client)
        if client.state == "lobby" and not self._ready:
            self._ready = True
            client.send_command(f"Bot {client.player}".encode())
            client.ready()
        if self.world and self.world.tick > self._steered_at and client.player is not None:
            self._steered_at = self.world.tick
            self._steer(client, self.world, self.world.tanks[client.player])

    def _steer(self, client: Client, world: World, me: Tank) -> None:
        foes = [tank for tank in world.tanks.values() if tank is not me and tank.alive and tank.online]
        if not foes:
            client.set_input()
            return
        foe = min(foes, key=lambda tank: math.hypot(tank.x - me.x, tank.y - me.y))
        distance = math.hypot(foe.x - me.x, foe.y - me.y)
        in_sight = distance < _RANGE and _can_see(me, foe)
        x, y = (foe.x, foe.y) if in_sight else _waypoint(me, foe)
        # Count the turns that are sent and not yet in a frame, or it would overshoot by its latency.
        heading = me.heading + sum(sent.move_x for _, sent in client.pending_inputs())
        weave = 14 * math.sin(world.tick / 11 + me.player)
        off = round(math.degrees(math.atan2(y - me.y, x - me.x)) + weave - heading + 180) % 360 - 180
        throttle = -1 if in_sight and distance < _CLOSE_ENOUGH else int(abs(off) < 50)
        fire = in_sight and abs(off) < 15
        client.set_input(max(-TURN, min(off // 2, TURN)), throttle, FIRE if fire else 0)


def _can_see(me: Tank, foe: Tank) -> bool:
    points = ((me.x + (foe.x - me.x) * n // 16, me.y + (foe.y - me.y) * n // 16) for n in range(1, 16))
    return not any(is_wall(x, y) for x, y in points)


def _waypoint(me: Tank, foe: Tank) -> tuple[int, int]:
    column, row = _routes_to((foe.x // TILE, foe.y // TILE))[me.x // TILE, me.y // TILE]
    return column * TILE + TILE // 2, row * TILE + TILE // 2


@cache
def _routes_to(goal: Cell) -> dict[Cell, Cell]:
    """For each open cell, the next one on a shortest way to the goal."""
    routes, frontier = {goal: goal}, deque([goal])
    while frontier:
        cell = frontier.popleft()
        for dx, dy in (ahead(heading, 1) for heading in range(0, 360, 90)):
            beside = cell[0] + dx, cell[1] + dy
            if beside not in routes and not is_wall(beside[0] * TILE, beside[1] * TILE):
                routes[beside] = cell
                frontier.append(beside)
    return routes
