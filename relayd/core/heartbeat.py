"""The heartbeat item: the relay's clock, and how each player's link is doing."""

from relayd.core.connection import Connection
from relayd_protocol import datagrams, wire
from relayd_protocol.codes import DownItem
from relayd_protocol.limits import U16, U32


def records_behind(connection: Connection) -> int:
    """Records that the client lacks, beyond those that are simply on their way."""
    in_flight = connection.rtt_ms * connection.feed.log.state.options.tick_rate // 1000 + 2
    return max(0, connection.feed.head - connection.acked - in_flight)


def encode_heartbeat(now: float, players: list[Connection]) -> bytes:
    links = [
        datagrams.LINK.pack(
            each.player, each.rtt_ms, round(each.miss_rate * 255), min(records_behind(each), U16)
        )
        for each in players
    ]
    return wire.item(DownItem.HEARTBEAT, datagrams.HEARTBEAT.pack(int(now * 1e6) & U32) + b"".join(links))
