"""Chooses a font that has a text's letters. pygame's own has few scripts, and draws a box for the rest."""

import string
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache

import pygame
import pygame.freetype

_BUILT_IN = ""
_BUILT_IN_SCALE = 0.6875
"""pygame shrinks its own font by this much, so the others are shrunk to match."""


def can_draw(words: str) -> bool:
    return _file_for(words) is not None


def font_for(words: str, size: int) -> pygame.Font:
    return _load(_file_for(words), size)


@cache
def _load(file: str | None, size: int) -> pygame.Font:
    return pygame.Font(file, round(size * _BUILT_IN_SCALE)) if file else pygame.Font(None, size)


def _file_for(words: str) -> str | None:
    return _search("".join(sorted(letter for letter in set(words) if not letter.isascii())))


@lru_cache(256)
def _search(letters: str) -> str | None:
    """The first font with these letters and the Latin ones, since names are drawn within sentences."""
    pygame.freetype.init()
    for file in _files():
        with suppress(OSError, pygame.error):  # some of a system's fonts cannot be opened or scaled
            if all(pygame.freetype.Font(file or None, 12).get_metrics(letters + string.ascii_letters)):
                return file
    return None


def _files() -> Iterator[str]:
    """pygame's own font, and then the system's, with the plain sans-serif ones first."""
    yield _BUILT_IN
    names = sorted(pygame.font.get_fonts(), key=lambda name: ("sans" not in name, len(name), name))
    yield from filter(None, map(pygame.font.match_font, names))
