"""One client of whichever relayd this interpreter has, driven by pickles on stdin and stdout.

Values go back as plain data, so that the caller does not rebuild them from its own version's classes.
"""

import dataclasses
import enum
import pickle
import sys
from types import SimpleNamespace

import relayd
import relayd_protocol


def plain(value):
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, Exception):
        return repr(value)
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if dataclasses.is_dataclass(value):
        names = (name for name in dir(value) if not name.startswith("_"))
        members = {name: getattr(value, name) for name in names}
        return SimpleNamespace(**{name: plain(each) for name, each in members.items() if not callable(each)})
    return value


def answer(value):
    pickle.dump(plain(value), sys.stdout.buffer)
    sys.stdout.buffer.flush()


def main():
    answer([relayd.__file__, relayd_protocol.__file__])
    address, keywords = pickle.load(sys.stdin.buffer)
    client = relayd.Client(address, **keywords)
    while sys.stdin.buffer.peek():
        name, arguments, keywords = pickle.load(sys.stdin.buffer)
        member = getattr(client, name)
        answer(member(*arguments, **keywords) if callable(member) else member)


if __name__ == "__main__":
    main()
