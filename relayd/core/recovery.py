"""What becomes of a room that the last process left behind."""

from relayd.core.context import Context
from relayd.core.hosted import HostedRoom
from relayd.core.members import Member, Members
from relayd.core.storage.store import LostRoom, SavedRoom
from relayd_protocol.codes import EndReason, ErrorCode, Reason, Role
from relayd_protocol.events import Ended


def revive(hosted: HostedRoom, saved: SavedRoom) -> None:
    """Gives the saved members their places back, and waits for the players who were online."""
    state = hosted.state
    logged_joins = state.joins
    for each in saved.members:
        member = Member.from_json(saved.match_id, each)
        was_seated = member.role is Role.PLAYER and not member.retired
        if was_seated and not _keeps_seat(hosted, member, logged_joins):
            member.retired = ErrorCode.KICKED if member.player in state.kicked else ErrorCode.RECONNECT_FAILED
        hosted.enrol(member)
    if not state.ended:
        hosted.room.awaited = set(hosted.room.seats.online())
        hosted.room.seats.settle_leader(Reason.OFFLINE)
    hosted.save_members()
    hosted.context.monitor.count("recoveries", "recovered")
    hosted.log("recovered", tick=state.tick, phase=state.phase)


def _keeps_seat(hosted: HostedRoom, member: Member, logged_joins: int) -> bool:
    seat = hosted.state.seats.get(member.player)
    if member.seat < logged_joins:
        return bool(seat and seat.number == member.seat)
    # The crash cut this member's JOINED off the log, after the client may have been welcomed.
    return not hosted.state.ended and bool(seat or not hosted.room.seats.refusal(member.player))


def mourn(lost: LostRoom, members: Members, context: Context) -> None:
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
