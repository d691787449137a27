"""Tickets minted on the spot, as a backend would."""

import secrets
import time
from typing import Any

from relayd_protocol.tickets import mint_ticket


def fresh_ticket(secret: str, player: int, **claims: Any) -> str:
    return mint_ticket(secret, player, jti=secrets.token_hex(12), now=time.time(), **claims)
