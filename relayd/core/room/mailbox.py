"""Players' reliable messages, waiting for their turn in a record."""

from collections import deque
from collections.abc import Iterator, Sequence

from relayd_protocol import limits
from relayd_protocol.codes import Request
from relayd_protocol.upstream import Message

_EVENT_BYTES = 9
"""A PIECE or an ANSWER, less its data."""
_EFFECT_BYTES = 48
"""Room for what a request causes, so that a crash never parts it from its answer."""


class Mailbox:
    def __init__(self) -> None:
        self.queues: dict[int, deque[Message]] = {}
        """By player, in the order of their next turns. No queue is empty."""

    def post(self, player: int, logged: int, first: int, messages: Sequence[Message]) -> None:
        """Takes the messages that follow on from those logged and queued. The client repeats the rest."""
        queue = self.queues.get(player, deque())
        known = logged + len(queue) - first
        if 0 <= known < len(messages):
            queue.extend(messages[known : known + limits.MESSAGES_IN_FLIGHT - len(queue)])
            self.queues[player] = queue

    def clear(self, player: int) -> None:
        self.queues.pop(player, None)

    def take(self, space: int) -> Iterator[tuple[int, Message]]:
        """One message from each player in turn, for as long as they fit in a record."""
        budget = limits.COMMAND_BYTES_PER_RECORD
        while self.queues:
            player, queue = next(iter(self.queues.items()))
            message = queue[0]
            budget -= len(message.data)
            space -= _EVENT_BYTES + len(message.data)
            if message.request not in (Request.COMMAND, Request.REPORT):
                space -= _EFFECT_BYTES
            if budget < 0 or space < 0:
                return
            del self.queues[player]
            queue.popleft()
            if queue:
                self.queues[player] = queue
            yield player, message
