"""Reads the construct layouts into plain descriptions, for the spec's tables and for the dissector."""

from dataclasses import dataclass, replace
from enum import EnumType
from typing import Any

import construct

from relayd_protocol import codes, layouts


def _numbers(kinds: Any) -> dict[str, int]:
    return {member.name: getattr(member, "number", member.value) for member in kinds}


LAYOUTS: dict[str, Any] = {
    name: layout
    for name, layout in vars(layouts).items()
    if name.isupper() and not name.startswith("_") and isinstance(layout, construct.Struct)
}
CODES: dict[str, dict[str, int]] = {
    name: _numbers(kinds)
    for name, kinds in vars(codes).items()
    if isinstance(kinds, EnumType) and kinds.__module__ == codes.__name__ and len(kinds)
}


@dataclass(frozen=True)
class Shape:
    form: str
    """uint, int, flag, bytes, text, layout, switch, inputs or marks."""
    size: int | str | None = None
    """In bytes, or the name of the field that gives it. None: all that is left."""
    prefix: int = 0
    """Bytes of the length that comes first."""
    repeated: bool = False
    codes: str = ""
    layout: str = ""
    constant: bytes | int | None = None
    optional: bool = False


def fields(layout: Any) -> list[tuple[str, Shape, str]]:
    """The name, shape and note of each field."""
    return [(field.name, shape(field), field.docs) for field in layout.subcons]


def bodies(item: Any) -> dict[str, Shape]:
    """The body of each kind of item."""
    return {kind: shape(body) for kind, body in item.body.subcon.subcon.cases.items()}


def shape(field: Any) -> Shape:
    inner: Any = getattr(field, "subcon", None)
    match field:
        case construct.Renamed():
            return shape(inner)
        case construct.Const():
            return replace(shape(inner), constant=field.value)
        case construct.Select():
            return replace(shape(field.subcons[0]), optional=True)
        case construct.Enum():
            return replace(shape(inner), codes=_name(CODES, field.encmapping))
        case construct.FormatField():
            return Shape("int" if field.fmtstr[1].islower() else "uint", field.length)
        case construct.BytesInteger():
            return Shape("uint", field.sizeof())
        case construct.Bytes():
            size = field.length
            return Shape("bytes", size if isinstance(size, int) else str(size).split("'")[1])
        case construct.StringEncoded():
            return replace(shape(inner), form="text")
        case construct.Prefixed():
            return replace(shape(inner), prefix=field.lengthfield.sizeof())
        case construct.GreedyRange():
            return replace(shape(inner), repeated=True)
        case construct.Struct():
            return Shape("layout", layout=_name(LAYOUTS, field))
        case construct.Switch():
            return Shape("switch")
        case construct.Array():
            return Shape("inputs")
        case construct.Restreamed():
            return Shape("marks")
        case construct.Flag:
            return Shape("flag", 1)
        case construct.GreedyBytes:
            return Shape("bytes")
    raise TypeError(f"no shape describes {field!r}")


def _name(named: dict[str, Any], value: Any) -> str:
    return next(name for name, each in named.items() if each == value)
