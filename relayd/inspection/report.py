"""What the tools find, as lines for people. Users' text goes through `repr`."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from relayd.inspection.phrases import command_text, event_text, input_text
from relayd.inspection.rerun import Committed, Judged, Outcome
from relayd.inspection.summary import survey_json, traffic_json
from relayd.inspection.survey import Attendance, Survey
from relayd.inspection.traffic import Traffic
from relayd.journal import StateHash
from relayd_protocol.model import Frame, Stats
from relayd_protocol.options import Options

_SHADES = "▁▂▃▄▅▆▇█"
_YEAR_10000_S = 253_402_300_800


def _table(rows: Sequence[Sequence[object]]) -> Iterator[str]:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(str(cell).ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()


def _stats_text(stats: Stats) -> str:
    return f"missing {stats.missing}, late {stats.late}, dupe {stats.dupe}, reject {stats.reject}"


def survey_lines(survey: Survey) -> Iterator[str]:
    state, opened = survey.state, survey.state.opened
    if not opened:
        yield f"The log has no records: {survey.condition()}."
        return
    opened_at = datetime.fromtimestamp(min(opened.opened_at_ms // 1000, _YEAR_10000_S - 1), UTC)
    chosen = (f"{name}={value!r}" for name, value in opened.options.items() if value != Options()[name])
    minutes, seconds = divmod(survey.frames // opened.options.tick_rate, 60)
    rows = [
        ("Match", opened.match_id),
        ("Room", repr(opened.room)),
        ("Opened", f"{opened_at:%Y-%m-%d %H:%M:%S} UTC"),
        ("Options", ", ".join(chosen) or "the defaults"),
        ("Seed", f"{state.started.seed:016x}" if state.started else "none: the match never started"),
        ("Frames", f"{survey.frames} ({minutes}:{seconds:02} at {opened.options.tick_rate} Hz)"),
        ("Digest", f"{survey.digest:08x}"),
        ("Stats", _stats_text(survey.stats)),
        ("Phase", f"ended ({state.ended.reason})" if state.ended else state.phase),
        ("Log", survey.condition()),
    ]
    if state.result and (reports := state.result.reports):
        rows.append(("Reports", f"{len(reports)}, which {'agree' if state.result.agreed else 'differ'}"))
    for desync in state.desyncs:
        who = f"player {', '.join(map(str, desync.players))}" if desync.players else "no majority"
        rows.append(("Desync", f"tick {desync.tick}, {who}; last good tick: {desync.last_good_tick}"))
    yield from _table(rows)
    if players := survey_json(survey)["players"]:
        yield ""
        yield from _table([*_player_rows(players, survey.attendance, survey.frames)])


def _player_rows(
    players: list[dict[str, Any]], attendance: Attendance, frames: int
) -> Iterator[Sequence[object]]:
    yield "Player", "Status", "Missed", f"Misses along the match ({attendance.width} ticks to a column)"
    for each in players:
        seated = attendance.seated.get(each["player"], Counter())
        missed = attendance.missed.get(each["player"], Counter())
        columns = range(math.ceil(frames / attendance.width))
        strip = "".join(_shade(missed[column], seated[column]) for column in columns)
        name = f"{each['player']} {each['data'][:24]!r}" if each["data"] else each["player"]
        yield name, each["status"], f"{each['missed']} ({each['missed'] / max(each['ticks'], 1):.1%})", strip


def _shade(missed: int, seated: int) -> str:
    if not missed:
        return "·" if seated else " "
    return _SHADES[math.ceil(missed / max(seated, missed) * len(_SHADES)) - 1]


def frame_lines(frames: Iterable[Frame]) -> Iterator[str]:
    yield "   Tick  Digest    Inputs as player=move_x,move_y,action; then events and commands"
    for frame in frames:
        inputs = " ".join(f"{each.player}={input_text(each)}" for each in frame.inputs) or "-"
        notes = (*map(event_text, frame.events), *map(command_text, frame.commands))
        yield f"{frame.tick:7}  {frame.digest:08x}  " + "; ".join((inputs, *notes))


def hash_lines(hashes: Iterable[StateHash]) -> Iterator[str]:
    yield "   Tick  State hash        From"
    for each in hashes:
        who = "the majority" if each.player is None else f"player {each.player}"
        yield f"{each.tick:7}  {each.value:016x}  {who}"


def traffic_lines(traffic: Traffic) -> Iterator[str]:
    found = traffic_json(traffic)
    kinds = ", ".join(f"{kind} {count}" for kind, count in found["kinds"].items())
    rows = [("Packets", f"{found['packets']} in {traffic.duration_s:.1f} s")]
    rows += [("Skipped", f"{count} {cause}") for cause, count in found["skipped"].items()]
    rows.append(("UDP", f"{traffic.udp_datagrams} datagrams"))
    if traffic.cut_short:
        rows.append(("Cut short", f"{traffic.cut_short}, by the snap length or by fragmentation"))
    rows.append(("relayd", f"{found['relayd_datagrams']}: {kinds}" if kinds else "no relayd traffic"))
    if traffic.malformed:
        rows.append(("Malformed", f"{traffic.malformed} of relayd's"))
    if not found["complete"]:
        rows.append(("File", traffic.damage or "incomplete: it ends inside a packet"))
    for match in traffic.matches.values():
        rows.append(("Match", f"{match.id} in room {match.room!r}"))
        if match.left_out:
            rows.append(("Left out", f"{match.left_out} of its {match.records_sent} records"))
    yield from _table(rows)
    if found["connections"]:
        yield ""
        yield from _table([*_connection_rows(found["connections"])])


def _connection_rows(connections: list[dict[str, Any]]) -> Iterator[Sequence[object]]:
    yield "Connection", "Client", "Room", "Player", "Way", "Datagrams", "Lost", "Reordered", "Repeated"
    for each in connections:
        seat = ("?", "?") if each["room"] is None else (repr(each["room"]), each["player"])
        yield each["connection"], each["client"], *seat, "up", *each["up"].values()
        yield "", "", "", "", "down", *each["down"].values()


def field_lines(fields: dict[str, Any], indent: str = "") -> Iterator[str]:
    """A decoded datagram as an outline."""
    width = max(map(len, fields), default=0)
    for name, value in fields.items():
        parts = value if isinstance(value, list) else [value]
        if parts and all(isinstance(part, dict) and part for part in parts):
            for number, part in enumerate(parts, 1):
                yield indent + _bare(name) + (f" {number}" if isinstance(value, list) else "")
                yield from field_lines(part, indent + "  ")
        else:
            yield f"{indent}{_bare(name):{width}}  {_bare(value)}".rstrip()


def _bare(value: object) -> str:
    return value if isinstance(value, str) and value.isprintable() else repr(value)


def outcome_lines(outcome: Outcome) -> Iterator[str]:
    stats = outcome.stats
    yield f"{stats.frames} frames, digest {stats.digest:08x}, {_stats_text(stats)}"
    if outcome.live_match_id:
        yield f"The live match's id is {outcome.live_match_id}."
    if outcome.problem:
        yield f"FAILED at tick {outcome.first_bad_tick}: {outcome.problem}"
    else:
        yield f"ok: every digest matches. The log is {outcome.survey.condition()}."


def step_line(step: Judged | Committed) -> str:
    if isinstance(step, Judged):
        note = ", since it was still in the socket's buffer" if step.buffered else ""
        what = f"tick {step.offer.tick} player {step.input.player} {input_text(step.input)}"
        return f"  packet {step.offer.packet}: {what} {step.verdict.value}{note}"
    same = step.digest == step.recorded_digest
    verdict = "matches" if same else f"DIFFERS from the recorded {step.recorded_digest:08x}"
    return f"tick {step.tick}: {step.inputs} inputs, digest {step.digest:08x} {verdict}"
