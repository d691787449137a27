"""A secret in a file, as people and their editors save it."""

import re
from pathlib import Path

from relayd_protocol.limits import SECRET_CHARS


class SecretFileError(Exception):
    """Names the file and the cause, and never the content."""


def read_secret(path: Path) -> str:
    try:
        secret = path.read_text(encoding="utf-8-sig").strip()
    except OSError as error:
        raise SecretFileError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise SecretFileError(f"{path} is not UTF-8 text") from None
    if re.search(r"[\x00-\x08\x0e-\x1f]", secret):
        raise SecretFileError(f"{path} holds control characters: save the secret as plain UTF-8 text")
    if len(secret) < SECRET_CHARS:
        raise SecretFileError(
            f"{path} holds {len(secret)} characters, and a secret needs {SECRET_CHARS} or more"
        )
    return secret
