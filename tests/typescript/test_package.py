"""The package's own checks, and the package as a game gets it."""

import gzip
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.test_docs import blocks
from tests.typescript.toolchain import BUNDLE, PACKAGE, build, run

TOOLS = PACKAGE / "node_modules" / ".bin"
GAME = """
import { Client, type Frame, type Match, Runner } from "relayd-client";

class Counter {
  count = 0;
  constructor(readonly match: Match) {}
  step(frame: Frame) { this.count += frame.input(1)?.moveX ?? 0; }
  save() { return Uint8Array.of(this.count); }
  load(data: Uint8Array) { this.count = data[0]; }
}
const client = new Client("wss://relay.invalid", { player: 1, options: { tickRate: 60 } });
export const count: number | undefined = new Runner(client, Counter).world?.count;
export const texts = client.notices().map((notice) => (notice.kind === "message" ? notice.data.length : 0));
// @ts-expect-error
client.setInput({ move_x: 1 });
"""


@pytest.mark.parametrize("script", ["lint", pytest.param("test", marks=pytest.mark.limit)])
def test_its_script_passes(script):
    run("npm", "run", script, cwd=build())


def test_it_is_under_40_kb_minified_and_gzipped():
    build()
    assert len(gzip.compress(BUNDLE.read_bytes())) < 40_000


@pytest.fixture(scope="module")
def game(tmp_path_factory):
    """A project outside the checkout. It has installed what `npm pack` makes of a clean copy."""
    source, game = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("game")
    shutil.copytree(
        build(), source, ignore=shutil.ignore_patterns("node_modules", "dist"), dirs_exist_ok=True
    )
    (source / "node_modules").symlink_to(PACKAGE / "node_modules")
    run("npm", "pack", cwd=source)
    (game / "package.json").write_text('{"type": "module"}')
    run("npm", "install", "--prefer-offline", "--no-audit", *source.glob("relayd-client-*.tgz"), cwd=game)
    return game


def test_once_installed_it_has_types_bundles_for_a_page_and_runs_the_readmes_example(game, start_relay):
    (game / "game.ts").write_text(GAME)
    run(TOOLS / "tsc", "--strict", "--noEmit", "--module", "nodenext", "game.ts", cwd=game)
    page = run(TOOLS / "esbuild", "--bundle", "--minify", "game.ts", cwd=game)
    assert "WebSocket" in page and not re.search(r"node:(dgram|dns|net)", page + BUNDLE.read_text())

    [example] = blocks(PACKAGE / "README.md", "js")
    (game / "race.mjs").write_text(example)
    relay = start_relay(websocket=True)
    with ThreadPoolExecutor() as pool:
        ways = (relay.ws_address, 1), (relay.address, 2)
        first, second = pool.map(lambda way: run("node", "race.mjs", *way, cwd=game), ways)
    assert first == second and re.fullmatch(r"{ '1': \d+, '2': \d+ }\n", first)
