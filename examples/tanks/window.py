"""The window and the keyboard, for a live match and for a replay."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pygame

from examples.tanks import fonts, hud, status
from examples.tanks.game import Game
from examples.tanks.scene import Scene
from examples.tanks.world import FIRE, TICK_RATE, TURN
from relayd import Client, Journal, Match

_PICTURES_PER_S = 60
_SPEEDS = 0.25, 0.5, 1, 2, 4, 8, 16


class Window:
    def __init__(self, game: Game) -> None:
        self._game = game
        self._scene = Scene()
        game.on_step = self._scene.observe
        game.can_draw = fonts.can_draw
        self._screen = pygame.display.set_mode(hud.SIZE, pygame.SCALED | pygame.RESIZABLE)
        self._clock = pygame.Clock()

    def turns(self) -> Iterator[tuple[list[int], float]]:
        """For each picture, the keys that went down and the seconds since the last. Esc ends it."""
        while True:
            elapsed_s = self._clock.tick(_PICTURES_PER_S) / 1000
            events = pygame.event.get()
            keys = [event.key for event in events if event.type == pygame.KEYDOWN]
            if pygame.K_ESCAPE in keys or any(event.type == pygame.QUIT for event in events):
                return
            yield keys, elapsed_s

    def show(self, alpha: float, now: status.Status) -> None:
        game = self._game
        alpha = 1 if game.world and game.world.over else alpha
        hud.draw(self._screen, self._scene.draw(alpha, game.name), game, now)
        pygame.display.flip()


@contextmanager
def open_window(game: Game) -> Iterator[Window]:
    pygame.display.init()
    pygame.font.init()
    pygame.display.set_caption("Tanks")
    try:
        yield Window(game)
    finally:
        pygame.display.quit()


def play(client: Client, each_turn: Callable[[], None] = lambda: None) -> None:
    """Returns when the player quits or the client fails."""
    game = Game()
    with open_window(game) as window:
        for keys, _ in window.turns():
            _control(client, keys)
            game.turn(client)
            each_turn()
            if client.error:
                return
            window.show(client.alpha, status.of_client(game, client))


def _control(client: Client, keys: list[int]) -> None:
    held = pygame.key.get_pressed()
    turn = (held[pygame.K_RIGHT] or held[pygame.K_d]) - (held[pygame.K_LEFT] or held[pygame.K_a])
    throttle = (held[pygame.K_UP] or held[pygame.K_w]) - (held[pygame.K_DOWN] or held[pygame.K_s])
    client.set_input(turn * TURN, throttle, FIRE if held[pygame.K_SPACE] else 0)
    for key in keys:
        match key, client.state:
            case pygame.K_SPACE, "running":
                client.press(FIRE)  # a tap may be shorter than a tick
            case pygame.K_RETURN, "lobby":
                client.ready()
            case pygame.K_p, "running":
                client.pause()
            case pygame.K_p, "paused":
                client.unpause()


def replay(journal: Journal, match: Match) -> None:
    game, frames = Game(), journal.frames()
    speed, paused, alpha = _SPEEDS.index(1), False, 0.0
    with open_window(game) as window:
        game.begin(match)
        assert game.world
        for keys, elapsed_s in window.turns():
            paused ^= pygame.K_SPACE in keys
            speed += (pygame.K_RIGHT in keys) - (pygame.K_LEFT in keys)
            speed = max(0, min(speed, len(_SPEEDS) - 1))
            alpha += 0 if paused else elapsed_s * TICK_RATE * _SPEEDS[speed]
            while alpha >= 1 and not game.world.over and (frame := next(frames, None)):
                game.step(frame)
                alpha -= 1
            title = "Replay, paused" if paused else f"Replay at {_SPEEDS[speed]}x"
            now = status.of_replay(
                game, game.world, title, "Space pause   ·   Left, Right speed   ·   Esc leave"
            )
            if alpha >= 1:
                alpha, now.banner = 1, now.banner or ("End of the recording", "Press Esc to leave")
            window.show(alpha, now)
