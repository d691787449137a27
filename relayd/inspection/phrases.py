"""The parts of a frame as text. Users' bytes and text go through `repr`, so they cannot steer a terminal."""

from relayd_protocol.model import Command, Event, Input

_SHOWN_BYTES = 32


def input_text(each: Input) -> str:
    return f"{each.move_x},{each.move_y},{each.action}" + (f",{each.extra.hex()}" if each.extra else "")


def event_text(event: Event) -> str:
    return f"{event.kind} {event.player}" + (f" ({event.reason})" if event.reason != str(event.kind) else "")


def command_text(command: Command, *, whole: bool = False) -> str:
    shown = command.data if whole else command.data[:_SHOWN_BYTES]
    rest = f"... ({len(command.data)} bytes)" if shown != command.data else ""
    return f"command {command.player} {shown!r}{rest}"
