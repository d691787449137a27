"""A room as the admin API shows it."""

from typing import Any

from relayd.core.connection import Connection
from relayd.core.heartbeat import records_behind
from relayd.core.hosted import HostedRoom
from relayd_protocol.address import join_address
from relayd_protocol.results import stats_json
from relayd_protocol.state import SeatState


def room_summary(hosted: HostedRoom) -> dict[str, Any]:
    state = hosted.state
    links = {connection.player: connection for connection in hosted.players.connections}
    return {
        "id": hosted.id,
        "match_id": hosted.match_id,
        "game": hosted.options.game,
        "phase": state.phase,
        "tick": state.tick,
        "opened_at_ms": hosted.opened_at_ms,
        "leader": state.leader,
        "max_players": hosted.options.max_players,
        "seats": [_seat(seat, links.get(seat.player)) for seat in state.seats.values()],
        "spectators": len(hosted.spectators.connections),
        "desyncs": len(state.desyncs),
        "recoverable": not hosted.room.log.journal.broken,
    }


def room_detail(hosted: HostedRoom) -> dict[str, Any]:
    stats = stats_json(hosted.room.aggregator.stats())
    return room_summary(hosted) | {"options": dict(hosted.options), "stats": stats}


def _seat(seat: SeatState, connection: Connection | None) -> dict[str, Any]:
    link = connection and {
        "address": join_address(*connection.path[0]),
        "rtt_ms": connection.rtt_ms,
        "miss_rate": round(connection.miss_rate, 3),
        "records_behind": records_behind(connection),
    }
    return {
        "player": seat.player,
        "data": seat.data,
        "online": seat.online,
        "ready": seat.ready,
        "link": link,
    }
