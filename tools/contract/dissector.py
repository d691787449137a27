"""Rewrites the tables at the top of the Wireshark dissector."""

import json
import re
from collections.abc import Iterator
from dataclasses import asdict

from relayd_protocol import layouts, limits, options, wire
from tools.contract.shapes import CODES, LAYOUTS, Shape, bodies, fields

_BLOCK = re.compile(r"(?<=what the construct layouts say\.\n).*?(?=-- End of the generated)", re.DOTALL)
_OPTION_SHAPES = {
    options.Count: (Shape("uint", 4), ""),
    options.Seconds: (Shape("uint", 4), "In milliseconds."),
    options.Switch: (Shape("flag", 1), ""),
    options.Players: (Shape("uint", 4, repeated=True), ""),
}


def render(script: str) -> str:
    return _BLOCK.sub(lambda _: "".join(f"{line}\n" for line in _tables()), script)


def _shape(name: str, shape: Shape, note: str = "") -> str:
    members = {"name": name} | asdict(shape) | {"constant": None, "note": note}
    return "{ " + ", ".join(f"{key} = {json.dumps(value)}" for key, value in members.items() if value) + " }"


def _layout(name: str, done: set[str]) -> Iterator[str]:
    """The layout, after those that it holds."""
    if name in done:
        return
    done.add(name)
    own = fields(LAYOUTS[name])
    kinds = bodies(LAYOUTS[name]) if any(shape.form == "switch" for _, shape, _ in own) else {}
    for shape in (*(shape for _, shape, _ in own), *kinds.values()):
        if shape.layout:
            yield from _layout(shape.layout, done)
    yield f"    {name} = {{"
    yield from (f"        {_shape(*field)}," for field in own)
    if kinds:
        yield "        bodies = {"
        yield from (f"            {kind} = {_shape('', shape)}," for kind, shape in kinds.items())
        yield "        },"
    yield "    },"


def _tables() -> Iterator[str]:
    yield f'local MAGIC, VERSION = "{layouts.MAGIC.decode()}", {limits.VERSION}'
    yield f"local SUITE_SIGNED, SUITE_ENCRYPTED = {limits.SUITE_SIGNED}, {limits.SUITE_ENCRYPTED}"
    yield "local SEALED = { " + ", ".join(f"{kind.name} = true" for kind in wire.SEALED) + " }"
    yield f"local TAG_BYTES = {limits.TAG_BYTES}"
    yield "local TAGGED = { " + ", ".join(f"{kind} = true" for kind in layouts.TAGGED) + " }"
    yield "local CODES = {"
    for name, codes in CODES.items():
        yield (
            f"    {name} = {{ "
            + ", ".join(f'[{number}] = "{code}"' for code, number in codes.items())
            + " },"
        )
    yield "}"
    yield "local OPTIONS = {"
    for name, (kind, type_) in options.TYPES.items():
        yield f"    [{kind}] = {_shape(name, *_OPTION_SHAPES.get(type(type_), (Shape('text'), '')))},"
    yield "}"
    yield "local LAYOUTS = {"
    done: set[str] = set()
    for name in ("PREFIX", "INPUT", *layouts.PLAIN, *layouts.TAGGED):
        yield from _layout(name, done)
    yield "}"
