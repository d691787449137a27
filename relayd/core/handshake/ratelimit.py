"""Limits handshakes by where they come from."""

from ipaddress import IPv6Address

from relayd.core.policy import Policy

_TRACKED = 50_000


class HandshakeLimiter:
    """A token bucket for each IPv4 address and each IPv6 /64, kept as the time when it will be full again."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._full_at: dict[object, float] = {}

    def allows(self, host: str, now: float) -> bool:
        source = _source(host)
        if source not in self._full_at and len(self._full_at) >= _TRACKED:
            return False
        cost_s = 1 / self._policy.handshakes_per_s
        full_at = max(self._full_at.get(source, now), now) + cost_s
        if full_at - now > (self._policy.handshake_burst + 0.5) * cost_s:
            return False
        self._full_at[source] = full_at
        return True

    def expire(self, now: float) -> None:
        self._full_at = {source: at for source, at in self._full_at.items() if at > now}


def _source(host: str) -> object:
    if ":" not in host:
        return host
    address = IPv6Address(host)
    return str(address.ipv4_mapped) if address.ipv4_mapped else address.packed[:8]
