"""What the tools find, as JSON values. Bytes, digests, seeds and state hashes are hex."""

from dataclasses import asdict
from typing import Any

from relayd.inspection.datagram import input_json
from relayd.inspection.rerun import Outcome
from relayd.inspection.survey import Survey
from relayd.inspection.traffic import Connection, Flow, Traffic
from relayd.journal import StateHash
from relayd_protocol.model import Frame
from relayd_protocol.results import result_json, stats_json


def frame_json(frame: Frame) -> dict[str, Any]:
    return {
        "tick": frame.tick,
        "digest": f"{frame.digest:08x}",
        "inputs": [input_json(each) for each in frame.inputs],
        "events": [asdict(event) for event in frame.events],
        "commands": [{"player": command.player, "data": command.data.hex()} for command in frame.commands],
    }


def hash_json(reported: StateHash) -> dict[str, Any]:
    return asdict(reported) | {"value": f"{reported.value:016x}"}


def survey_json(survey: Survey) -> dict[str, Any]:
    state, opened, attendance = survey.state, survey.state.opened, survey.attendance
    seats = state.seats | state.departed
    players = [
        {
            "player": seat.player,
            "data": seat.data,
            "status": seat.left or ("online" if seat.online else "offline"),
            "ticks": sum(attendance.seated.get(seat.player, {}).values()),
            "missed": sum(attendance.missed.get(seat.player, {}).values()),
        }
        for seat in sorted(seats.values(), key=lambda seat: seat.player)
    ]
    return {
        **survey.verdict(),
        **stats_json(survey.stats),
        "match_id": opened and opened.match_id,
        "room": opened and opened.room,
        "opened_at_ms": opened and opened.opened_at_ms,
        "options": opened and dict(opened.options),
        "seed": state.started and f"{state.started.seed:016x}",
        "phase": state.phase,
        "players": players,
        "desyncs": [asdict(desync) for desync in state.desyncs],
        "result": state.result and result_json(state.result),
    }


def outcome_json(outcome: Outcome) -> dict[str, Any]:
    return {
        "ok": not outcome.problem,
        **stats_json(outcome.stats),
        "complete": outcome.survey.complete,
        "first_bad_tick": outcome.first_bad_tick,
        "error": outcome.problem,
        "live_match_id": outcome.live_match_id,
    }


def traffic_json(traffic: Traffic) -> dict[str, Any]:
    return {
        "complete": not traffic.damage and not traffic.capture.torn,
        "packets": traffic.capture.packets,
        "udp_datagrams": traffic.udp_datagrams,
        "relayd_datagrams": traffic.kinds.total(),
        "cut_short": traffic.cut_short,
        "malformed": traffic.malformed,
        "skipped": dict(traffic.capture.skipped),
        "duration_s": round(traffic.duration_s, 6),
        "kinds": {kind.name: count for kind, count in sorted(traffic.kinds.items())},
        "connections": [_connection_json(*each) for each in traffic.connections.items()],
        "matches": [
            {"match_id": match.id, "room": match.room, "records": match.records, "left_out": match.left_out}
            for match in traffic.matches.values()
        ],
    }


def _connection_json(number: int, connection: Connection) -> dict[str, Any]:
    welcome = connection.welcome
    return {
        "connection": number,
        "client": connection.client,
        "room": welcome and welcome.room,
        "player": welcome and welcome.player,
        "up": _flow_json(connection.up),
        "down": _flow_json(connection.down),
    }


def _flow_json(flow: Flow) -> dict[str, int]:
    return {name: getattr(flow, name) for name in ("datagrams", "lost", "reordered", "repeated")}
