"""A keys file: a live room's resume keys. Its name says when the room's journal may be trusted."""

import json
from enum import IntFlag, StrEnum
from typing import Any, NamedTuple

VERSION = 1


class Trust(StrEnum):
    """The suffix of the name, least trust first. A rename needs no space, and one sync covers a folder's."""

    NEVER = "lost"
    """The journal is behind what was sent."""
    THIS_BOOT = "resumed"
    """The room has gone on past a seal, and a power cut could leave that seal as the journal's last entry."""
    THIS_BOOT_OR_SEALED = "keys"

    def name_for(self, match_id: str) -> str:
        return f"live/{match_id}.{self}"


class Signed(IntFlag):
    """What the backend chose of a room, by a ticket or through the admin API. A client chose the rest."""

    NOTHING = 0
    ID = 1
    OPTIONS = 2
    BOTH = 3


class Keys(NamedTuple):
    boot_id: str
    members: list[dict[str, Any]]
    first_record: str
    """In hex. With it, even a match whose journal is wholly lost can be given a result."""
    signed: Signed = Signed.BOTH
    """relayd 1.0 did not record it, so its rooms never give way."""
    term: int = 0
    """That of the match's copy in the directory, if it has one."""
    guarded: bool = False
    """Whether another node may have the match by now, so that the directory must be asked."""


def encode_keys(keys: Keys) -> bytes:
    return json.dumps({"version": VERSION} | keys._asdict()).encode()


def decode_keys(data: bytes) -> Keys:
    """Raises ValueError, whose words never quote the file."""
    match content := json.loads(data.decode(errors="replace")):
        case {"version": int(version)} if version > VERSION:
            raise ValueError(f"the file has the newer version {version}; this relayd reads {VERSION}")
        case {
            "version": int(),
            "boot_id": str(boot_id),
            "members": list(members),
            "first_record": str(first),
        }:
            signed, term = Signed(content.get("signed", Signed.BOTH)), content.get("term", 0)
            if isinstance(term, int):
                return Keys(boot_id, members, first, signed, term, bool(content.get("guarded")))
    raise ValueError("the file does not have the fields of a keys file")
