"""The one place that decides whether a client may sit, or watch. A refusal is raised.

The order is that of the spec's "What the relay checks".
"""

from collections.abc import Container, Mapping
from typing import Any

from relayd.core.handshake.applicant import Applicant
from relayd.core.hosting.hosted import HostedRoom
from relayd.core.hosting.members import Member, closing_error
from relayd.core.hosting.rematches import Rematch, rematch_of
from relayd.core.hosting.rooms import Rooms
from relayd.core.storage.keys import Signed
from relayd.core.storage.spent import SpentTickets
from relayd_protocol import limits
from relayd_protocol.codes import Capability, ErrorCode, Intent, Method, Phase, Role
from relayd_protocol.errors import RelayError, check_text, invalid
from relayd_protocol.handshake import Join
from relayd_protocol.options import Options, check_options, settle_options
from relayd_protocol.state import RoomState


def ticket_spent() -> RelayError:
    return RelayError(ErrorCode.AUTH_FAILED, "the ticket has been used already")


def no_such_room() -> RelayError:
    return RelayError(ErrorCode.ROOM_NOT_FOUND, "there is no such room")


def check_resume(applicant: Applicant, member: Member, rooms: Rooms) -> HostedRoom:
    """Returns the member's room."""
    join = applicant.join
    if member.retired:
        raise closing_error(member.retired)
    if join.method is not Method.RESUME and join.instance != member.holder:
        raise closing_error(ErrorCode.REPLACED)
    hosted = rooms.by_match[member.match_id]
    _check_following(applicant, hosted.options)
    return hosted


def check_history(join: Join, hosted: HostedRoom) -> None:
    if join.term > hosted.term or not hosted.room.log.continues(join.records, join.digest, join.checksum):
        raise RelayError(ErrorCode.HISTORY_LOST, "the client holds records that the relay's log does not")


def standing_still() -> RelayError:
    return RelayError(
        ErrorCode.UNAVAILABLE,
        "the room stands still until its node has heard from its players or the directory",
    )


def check_request(applicant: Applicant, spent: SpentTickets, waiting_tickets: Container[bytes]) -> None:
    """What can be told of a first join before its room is known."""
    claims, join = applicant.claims, applicant.join
    check_text("room", join.room, limits.ROOM_ID_BYTES)
    if join.records:
        raise invalid("a first join holds no records")
    if claims:
        if claims.jti in spent or applicant.ticket_mark in waiting_tickets:
            raise ticket_spent()
        if claims.room and join.room not in ("", claims.room):
            raise RelayError(ErrorCode.AUTH_FAILED, "the ticket is for another room")
        spent.check_space()
    if applicant.role is not Role.PLAYER and not applicant.room:
        raise invalid(f"a {applicant.role} must name a room")


def check_quick_join(applicant: Applicant, ceilings: Mapping[str, float]) -> Options:
    """Returns the options of the lobbies that it may be led to."""
    options = settle_options(applicant.options, ceilings)
    _check_following(applicant, options)
    if options.private:
        raise invalid("quick join finds public rooms only: name a private room, or create it")
    if refusal := _reservation_refusal(options, applicant.player):
        raise refusal
    return options


def check_opening(applicant: Applicant, ceilings: Mapping[str, float]) -> Options:
    """Returns the options of the room that the applicant would open."""
    if applicant.join.intent is Intent.JOIN or applicant.role is not Role.PLAYER:
        raise no_such_room()
    options = settle_options(applicant.options, ceilings)
    if applicant.room:
        _check_privacy(applicant, options)
    _check_following(applicant, options)
    if refusal := _reservation_refusal(options, applicant.player):
        raise refusal
    return options


def check_entering(applicant: Applicant, hosted: HostedRoom, ceilings: Mapping[str, float]) -> Member | None:
    """For a room that exists. Returns the member whose place the applicant takes, if any."""
    if applicant.join.intent is Intent.CREATE:
        raise RelayError(ErrorCode.ROOM_EXISTS, "a room with this id exists already")
    _check_privacy(applicant, hosted.options)
    _check_following(applicant, hosted.options)
    unnamed = hosted.options.game if applicant.role is Role.REFEREE else ""
    if (applicant.options.get("game") or unnamed) != hosted.options.game:
        raise RelayError(ErrorCode.GAME_MISMATCH, f"the room's game is {hosted.options.game!r}")
    if applicant.role is not Role.PLAYER:
        return _check_watching(applicant, hosted)
    if names := _unmet_options(applicant, hosted, ceilings):
        raise RelayError(
            ErrorCode.ROOM_EXISTS,
            f"the room exists already, and differs from the ticket in {', '.join(names)}",
        )
    if applicant.player in hosted.state.seats:
        if not applicant.claims:
            raise RelayError(
                ErrorCode.SEAT_TAKEN, f"player {applicant.player} already has a seat in this room"
            )
        return hosted.membership.seated(applicant.player)
    if refusal := seat_refusal(hosted.state, applicant.player):
        raise refusal
    return None


def check_rematch(former: Member, rooms: Rooms) -> Rematch:
    if former.retired not in (None, ErrorCode.ROOM_CLOSED):
        raise closing_error(former.retired)
    if hosted := rooms.by_match.get(former.match_id):
        rooms.rematches.offer(hosted.match_id, rematch_of(hosted.state, hosted.signed))
    if rematch := rooms.rematches.by_match.get(former.match_id):
        return rematch
    raise RelayError(ErrorCode.INVALID_PHASE, "the match has not ended, or its options allow no rematch")


def check_entering_rematch(applicant: Applicant, hosted: HostedRoom | None) -> Member | None:
    """Returns the member whose place the applicant takes, if any."""
    if not hosted or hosted.state.ended:
        raise RelayError(ErrorCode.ROOM_CLOSED, "the rematch is over")
    if applicant.role is not Role.PLAYER:
        return _check_watching(applicant, hosted)
    if applicant.player not in hosted.state.seats and (
        refusal := seat_refusal(hosted.state, applicant.player)
    ):
        raise refusal
    return hosted.membership.seated(applicant.player)


def is_owed_the_end(hosted: HostedRoom, applicant: Applicant, ceilings: Mapping[str, float]) -> bool:
    """Whether this is a player of a match that has ended, who has not heard so. For others its id is free."""
    if applicant.role is not Role.PLAYER or not hosted.membership.seated(applicant.player):
        return False
    # A client that offers nothing may be of relayd 1.0, which can read the end and never say so.
    if not applicant.join.offers and hosted.state.seats[applicant.player].online:
        return False
    try:
        check_entering(applicant, hosted, ceilings)
    except RelayError:
        return False
    return True


def is_squatting(hosted: HostedRoom, applicant: Applicant, ceilings: Mapping[str, float]) -> bool:
    """Whether a room whose id a client chose stands in the way of one that the backend has reserved."""
    if Signed.ID in hosted.signed or applicant.signed != Signed.BOTH:
        return False
    try:
        options = check_opening(applicant, ceilings)
    except RelayError:
        return False
    return bool(options.players) and options != hosted.options


def seat_refusal(state: RoomState, player: int) -> RelayError | None:
    """Why this player cannot take a new seat, if there is a reason."""
    options = state.options
    if player in state.kicked:
        return RelayError(ErrorCode.KICKED, f"player {player} was kicked from this room")
    if refusal := _reservation_refusal(options, player):
        return refusal
    if len(state.seats) >= options.max_players:
        return RelayError(ErrorCode.ROOM_FULL, f"all {options.max_players} of the room's seats are taken")
    if state.phase is not Phase.LOBBY and not options.late_join:
        return RelayError(ErrorCode.MATCH_STARTED, "the match has started, and the room has no late_join")
    if state.joins >= limits.JOINS:
        return RelayError(ErrorCode.ROOM_FULL, f"the room has given out its {limits.JOINS} seats")
    return None


def _unmet_options(applicant: Applicant, hosted: HostedRoom, ceilings: Mapping[str, float]) -> list[str]:
    """What a ticket leaves out is the default, unless all that it signs was signed for the room too."""
    if Signed.OPTIONS not in applicant.signed:
        return []
    signed: Mapping[str, Any] = (
        check_options(applicant.options)
        if applicant.signed in hosted.signed
        else settle_options(applicant.options, ceilings)
    )
    return [name for name, value in signed.items() if value != hosted.options[name]]


def _check_watching(applicant: Applicant, hosted: HostedRoom) -> Member | None:
    if applicant.role is Role.REFEREE:
        return next(iter(hosted.membership.of_role(Role.REFEREE)), None)
    if applicant.player in hosted.state.kicked:
        raise closing_error(ErrorCode.KICKED)
    watching, most = hosted.membership.of_role(Role.SPECTATOR), hosted.options.max_spectators
    if len(watching) < most:
        return None
    if absent := next((member for member in watching if not hosted.membership.members[member]), None):
        return absent
    raise RelayError(ErrorCode.ROOM_FULL, f"the room is at its max_spectators of {most}")


def _check_privacy(applicant: Applicant, options: Options) -> None:
    if options.private and applicant.claims and not applicant.claims.room:
        raise RelayError(ErrorCode.AUTH_FAILED, "a private room needs a ticket that names it")


def _check_following(applicant: Applicant, options: Options) -> None:
    if options.failover and not applicant.join.offers & Capability.FAILOVER:
        raise RelayError(
            ErrorCode.VERSION_MISMATCH, "the room has failover, and the client is too old to follow it"
        )


def _reservation_refusal(options: Options, player: int) -> RelayError | None:
    if options.players and player not in options.players:
        return RelayError(ErrorCode.ROOM_FULL, "the room's seats are reserved for other players")
    return None
