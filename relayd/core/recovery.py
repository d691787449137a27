"""What becomes of the rooms that the last process left behind."""

from relayd.core.context import Context
from relayd.core.hosting.members import Member, MemberIndex, Signed
from relayd.core.hosting.rooms import Rooms
from relayd.core.join.admission import seat_refusal
from relayd.core.room.log import RoomLog
from relayd.core.storage.store import LostRoom, SavedRoom
from relayd_protocol.codes import EndReason, ErrorCode, Role
from relayd_protocol.events import Ended
from relayd_protocol.state import RoomState


def recover(rooms: Rooms, context: Context, now: float) -> None:
    rooms.members.expire(now)  # sets the clock by which retired members are remembered
    for saved in context.store.recover():
        try:
            if isinstance(saved, SavedRoom):
                _restore(saved, rooms, context, now)
            else:
                _end_lost(saved, rooms.members, context)
        except Exception as error:
            context.monitor.fault(error, match=saved.match_id)


def _restore(saved: SavedRoom, rooms: Rooms, context: Context, now: float) -> None:
    """Gives the saved members their places back, and waits for the players who were online."""
    state = saved.tail.state
    hosted = rooms.host(RoomLog(state, saved.journal), saved.tail.stats, Signed.ID | Signed.OPTIONS, now)
    logged_joins = state.joins
    for each in saved.members:
        member = Member.from_json(saved.match_id, each)
        was_seated = member.role is Role.PLAYER and not member.retired
        if was_seated and not _keeps_seat(state, member, logged_joins):
            member.retired = ErrorCode.KICKED if member.player in state.kicked else ErrorCode.RECONNECT_FAILED
        hosted.membership.enrol(member)
    hosted.room.await_players()
    hosted.save_members()
    context.monitor.count("recoveries", "recovered")
    hosted.note("recovered", tick=state.tick, phase=state.phase)


def _keeps_seat(state: RoomState, member: Member, logged_joins: int) -> bool:
    seat = state.seats.get(member.player)
    if member.seat < logged_joins:
        return bool(seat and seat.number == member.seat)
    # The crash cut this member's JOINED off the log, after the client may have been welcomed.
    return not state.ended and bool(seat or not seat_refusal(state, member.player))


def _end_lost(lost: LostRoom, members: MemberIndex, context: Context) -> None:
    """Publishes as much of a result as the journal gives, and keeps the members to tell them."""
    state = lost.state
    if state.opened and not state.ended:
        state.apply(Ended(EndReason.HISTORY_LOST, 0, 0, 0))
    if state.result:
        context.store.publish(state.result)
    context.store.release(lost.match_id)
    context.monitor.count("recoveries", "history_lost")
    context.monitor.log("error", "history_lost", match=lost.match_id, code=ErrorCode.HISTORY_LOST)
    for each in lost.members:
        members.add(Member.from_json(lost.match_id, each | {"retired": ErrorCode.HISTORY_LOST}))
