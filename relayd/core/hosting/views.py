"""Makes the frozen copies that a shell sees."""

from collections import Counter
from collections.abc import Mapping

from relayd.core.hosting.hosted import HostedRoom
from relayd.core.hosting.peer import Peer
from relayd.core.hosting.rooms import Rooms
from relayd.core.statistics import ConnectionView, RoomView, SeatView, Statistics
from relayd.core.storage.store import Store
from relayd_protocol.properties import read_values


def statistics_of(
    rooms: Rooms, store: Store, directory_problem: str, staying: Mapping[str, int], now: float
) -> Statistics:
    every = rooms.by_match.values()
    return Statistics(
        rooms=Counter(hosted.state.phase for hosted in every),
        players=sum(len(hosted.membership.players) for hosted in every),
        spectators=sum(len(hosted.membership.spectators) for hosted in every),
        referees=sum(len(hosted.membership.referees) for hosted in every),
        player_ticks=rooms.player_ticks(),
        remembered_members=len(rooms.members.by_id),
        unrecoverable_rooms=sum(hosted.room.log.journal.behind for hosted in rooms.live()),
        unsaved_files=store.unsaved_files,
        unwritten_journals=store.unwritten_journals,
        draining=rooms.draining,
        overloaded=rooms.overload.holds,
        directory_problem=directory_problem,
        copies=len(rooms.copies.by_match),
        copy_lag_s=rooms.copies.lag_s(now),
        highest_term=max((hosted.term for hosted in rooms.live()), default=0),
        held_rooms=sum(hosted.is_held for hosted in every),
        unfinished_matches=rooms.copies.unfinished + len(rooms.departed),
        staying=dict(staying),
    )


def view_of(hosted: HostedRoom) -> RoomView:
    state, tenure = hosted.state, hosted.tenure
    connections = {peer.player: _connection_of(peer) for peer in hosted.membership.players.values()}
    return RoomView(
        id=hosted.id,
        match_id=hosted.match_id,
        options=hosted.options,
        opened_at_ms=hosted.opened_at_ms,
        phase=state.phase,
        leader=state.leader,
        seats=tuple(
            SeatView(
                seat.player,
                seat.data,
                seat.online,
                seat.ready,
                connections.get(seat.player),
                read_values(seat.properties),
            )
            for seat in state.seats.values()
        ),
        spectators=len(hosted.membership.spectators),
        has_referee=bool(hosted.membership.referees),
        properties=read_values(state.properties),
        desyncs=len(state.desyncs),
        recoverable=not hosted.room.log.journal.behind,
        stats=hosted.room.inputs.stats(),
        term=hosted.term,
        uncopied_records=state.records - tenure.copy.records if tenure and tenure.guards else 0,
        is_held=hosted.is_held,
    )


def _connection_of(peer: Peer) -> ConnectionView:
    return ConnectionView(peer.connection.path, peer.connection.rtt_ms, peer.miss_rate, peer.records_behind)
