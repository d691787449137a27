"""Serves the backend on loopback: `python -m examples.backend --secret-file FILE`."""

import sqlite3
from typing import TextIO

import click
import trio
from hypercorn import Config
from hypercorn.trio import serve

from examples.backend.app import make_app


@click.command()
@click.option("--secret-file", type=click.File(encoding="utf-8-sig"), required=True, help="The relay's.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
@click.option("--database", type=click.Path(dir_okay=False), default="backend.sqlite", show_default=True)
def main(secret_file: TextIO, port: int, database: str) -> None:
    """Mints tickets at POST /tickets?room=ID&name=NAME, and takes results at POST /results."""
    try:
        app = make_app(secret_file.read().strip(), sqlite3.connect(database))
        trio.run(serve, app, Config.from_mapping(bind=f"127.0.0.1:{port}"))  # type: ignore[arg-type]
    except* (OSError, UnicodeError, sqlite3.Error) as errors:
        raise click.ClickException(str(errors.exceptions[0])) from None


if __name__ == "__main__":
    main()
