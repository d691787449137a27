"""One run of a game's process, and all that it sent and saw."""

from collections.abc import Iterable
from typing import Any

from relayd import Client, Command, Event, Frame, Role, State
from relayd.testing import Simulator


class Game:
    """Its inputs and commands bear its number, since several games may hold one seat in turn."""

    def __init__(self, net: Simulator, number: int, *, buggy: bool, **arguments: Any) -> None:
        self.number = number
        self.from_tick: int = arguments.get("from_tick", 0)
        self.frames: list[Frame] = []
        self.events: list[Event] = []
        self.commands: list[bytes] = []
        self.presses = 0
        self._heard: set[bytes] = set()
        self._buggy = buggy
        self.client = net.connect(loop=self._turn, **arguments)
        self.client.set_input(move_y=number)

    def __repr__(self) -> str:
        client = self.client
        return f"game {self.number} (player {client.player}, {client.role}, {client.state}, {client.error})"

    def _turn(self, client: Client) -> None:
        for frame in client.poll(max_frames=100):
            self.frames.append(frame)
            self._heard.update(command.data for command in frame.commands)
            if frame.tick % 4 == 0:
                client.set_input(move_x=frame.tick, move_y=self.number)
                client.report_hash(frame.tick, frame.digest + self._buggy)
        for notice in client.notices():
            if isinstance(notice, Event):
                self.events.append(notice)
            elif isinstance(notice, Command):
                self._heard.add(notice.data)

    def command(self, size: int) -> None:
        data = f"{self.number}:{len(self.commands)}:".encode().ljust(size, b".")
        self.client.send_command(data)
        self.commands.append(data)

    def press(self) -> None:
        self.client.press(1)
        self.presses += 1

    def own_presses(self, frames: Iterable[Frame]) -> int:
        return sum(each.action for frame in frames for each in frame.inputs if each.move_y == self.number)

    def own_commands(self, commands: Iterable[bytes]) -> list[bytes]:
        return [data for data in commands if data.startswith(b"%d:" % self.number)]

    @property
    def present(self) -> bool:
        return self.client.state not in (State.CLOSED, State.ENDED)

    @property
    def served(self) -> bool:
        """Whether all that this game sent has come back to it."""
        if self.client.role is Role.SPECTATOR:
            return self.client.state not in (State.CONNECTING, State.RESUMING)
        pressed = self.client.state is State.LOBBY or self.own_presses(self.frames) == self.presses
        return pressed and self.commands_served

    @property
    def commands_served(self) -> bool:
        return self.commands[-1] in self._heard
