"""The `directory` setting. No message here holds the password."""

from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

from relayd_protocol.address import join_address
from relayd_protocol.errors import invalid

_FORMS = "redis://[USER]:PASSWORD@HOST:PORT/DB, rediss://... for TLS, or unix:///PATH"
_TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")


@dataclass(frozen=True, slots=True)
class Server:
    host: str | None
    port: int
    socket_path: str | None
    db: int
    username: str | None
    password: str | None = field(repr=False)
    tls_files: dict[str, str] | None
    """None without TLS."""

    def __str__(self) -> str:
        return self.socket_path or join_address(self.host or "", self.port)


def read_url(url: str) -> Server:
    """Raises UsageError. It is strict, since a part left unread could put a node in a fleet of its own."""
    try:
        parts = urlsplit(url.strip())
        port, query = parts.port or 6379, dict(parse_qsl(parts.query, keep_blank_values=True))
        local = parts.scheme == "unix"
        db = query.pop("db", "0" if local else parts.path.removeprefix("/") or "0")
        has_place = parts.path and not parts.hostname if local else parts.hostname
        if parts.scheme not in ("redis", "rediss", "unix") or not has_place or parts.fragment or int(db) < 0:
            raise ValueError
    except ValueError:
        raise invalid(f"directory must be {_FORMS}, with any / ? # or % in a password %-encoded") from None
    tls = parts.scheme == "rediss"
    if query.keys() - (_TLS_FILES if tls else ()):
        raise invalid(f"after ?, directory takes only db and, with rediss://, {', '.join(_TLS_FILES)}")
    return Server(
        parts.hostname,
        port,
        unquote(parts.path) if local else None,
        int(db),
        unquote(parts.username or "") or None,
        unquote(parts.password or "") or None,
        query if tls else None,
    )
