"""Finds an authenticated client its room and its seat. A refusal changes nothing."""

from relayd.core.applicant import Applicant
from relayd.core.hosted import HostedRoom
from relayd.core.members import Member, farewell
from relayd.core.rooms import Rooms
from relayd_protocol import limits
from relayd_protocol.codes import ErrorCode, Intent, Method, Phase, Role
from relayd_protocol.errors import RelayError, check_text, invalid
from relayd_protocol.handshake import Welcome
from relayd_protocol.keys import resume_key
from relayd_protocol.model import RoomListing
from relayd_protocol.options import Options, settle_options


class Admission:
    def __init__(self, rooms: Rooms) -> None:
        self._rooms = rooms
        self._context = rooms.context

    def admit(self, applicant: Applicant, now: float) -> Welcome:
        if member := applicant.member:
            hosted = self._check_resume(applicant, member)
        else:
            hosted, member = self._enrol(applicant, now)
        connection = hosted.connect(member, applicant.keys, applicant.path, applicant.join, now)
        if not applicant.member or member.holder != applicant.join.instance:
            member.holder = applicant.join.instance
            hosted.save_members()
        self._rooms.wake(hosted, now)
        hosted.log("resumed" if applicant.member else "joined", player=member.player, role=member.role)
        messages = hosted.state.seats[member.player].messages if member.role is Role.PLAYER else 0
        return Welcome(connection.id, member.role, member.player, member.seat, messages, hosted.id)

    def listing(self, after: str) -> list[RoomListing]:
        """The public rooms whose ids sort above `after`."""
        public = (hosted for hosted in self._rooms.live() if not hosted.options.private and hosted.id > after)
        return [describe(hosted) for hosted in sorted(public, key=lambda hosted: hosted.id)[:128]]

    def _check_resume(self, applicant: Applicant, member: Member) -> HostedRoom:
        join = applicant.join
        if member.retired:
            raise farewell(member.retired)
        if join.method is not Method.RESUME and join.instance != member.holder:
            raise farewell(ErrorCode.REPLACED)
        hosted = self._rooms.by_match[member.match_id]
        if not hosted.room.log.continues(join.records, join.digest, join.checksum):
            raise RelayError(ErrorCode.HISTORY_LOST, "the client holds records that the relay's log does not")
        return hosted

    def _enrol(self, applicant: Applicant, now: float) -> tuple[HostedRoom, Member]:
        claims, join = applicant.claims, applicant.join
        self._check_request(applicant)
        hosted = self._find_room(applicant)
        if hosted:
            displaced = self._check_entry(applicant, hosted)
        else:
            displaced, hosted = None, self._rooms.open(applicant.room, self._new_options(applicant), now)
        if claims:
            try:
                self._context.store.spent.spend(claims.jti, claims.good_until)
            except OSError as error:
                raise RelayError(
                    ErrorCode.SERVER_FULL, f"the relay cannot note a ticket: {error.strerror}"
                ) from None
        if displaced:
            hosted.retire(displaced, ErrorCode.REPLACED)
        key, data = resume_key(applicant.secret, join.instance), claims.data if claims else ""
        member = Member(
            join.instance, key, join.instance, hosted.match_id, applicant.role, applicant.player, 0, data
        )
        hosted.enrol(member)
        return hosted, member

    def _check_request(self, applicant: Applicant) -> None:
        claims, join = applicant.claims, applicant.join
        check_text("room", join.room, limits.ROOM_ID_BYTES)
        if join.records:
            raise invalid("a first join holds no records")
        if claims and claims.jti in self._context.store.spent:
            raise RelayError(ErrorCode.AUTH_FAILED, "the ticket has been used already")
        if claims and claims.room and join.room not in ("", claims.room):
            raise RelayError(ErrorCode.AUTH_FAILED, "the ticket is for another room")

    def _find_room(self, applicant: Applicant) -> HostedRoom | None:
        """The room to enter, or None if one is to be opened."""
        intent = applicant.join.intent
        hosted = None
        if applicant.room:
            hosted = self._rooms.get(applicant.room)
            if hosted and intent is Intent.CREATE:
                raise RelayError(ErrorCode.ROOM_EXISTS, "a room with this id exists already")
        elif applicant.role is Role.SPECTATOR:
            raise invalid("a spectator must name a room")
        elif intent is not Intent.CREATE:
            hosted = self._oldest_lobby(applicant.player, self._settle(applicant))
        if not hosted and (intent is Intent.JOIN or applicant.role is Role.SPECTATOR):
            raise RelayError(ErrorCode.ROOM_NOT_FOUND, "there is no such room")
        return hosted

    def _oldest_lobby(self, player: int, options: Options) -> HostedRoom | None:
        if options.private:
            raise invalid("quick join finds public rooms only: name a private room, or create it")
        lobbies = (
            each for each in self._rooms.live() if each.state.phase is Phase.LOBBY and each.options == options
        )
        return next(
            (each for each in lobbies if each.seated(player) or not each.room.seats.refusal(player)), None
        )

    def _settle(self, applicant: Applicant) -> Options:
        return settle_options(applicant.options, self._context.policy.option_ceilings)

    def _new_options(self, applicant: Applicant) -> Options:
        options = self._settle(applicant)
        if applicant.room:
            _check_privacy(applicant, options)
        if options.players and applicant.player not in options.players:
            raise RelayError(ErrorCode.ROOM_FULL, "the room's seats are reserved for other players")
        return options

    def _check_entry(self, applicant: Applicant, hosted: HostedRoom) -> Member | None:
        """Returns the member whose place the applicant takes, if any."""
        _check_privacy(applicant, hosted.options)
        if (applicant.options.get("game") or "") != hosted.options.game:
            raise RelayError(ErrorCode.GAME_MISMATCH, f"the room's game is {hosted.options.game!r}")
        if applicant.role is Role.SPECTATOR:
            return self._check_spectator(applicant, hosted)
        if applicant.player in hosted.state.seats:
            if not applicant.claims:
                raise RelayError(
                    ErrorCode.SEAT_TAKEN, f"player {applicant.player} already has a seat in this room"
                )
            return hosted.seated(applicant.player)
        if refusal := hosted.room.seats.refusal(applicant.player):
            raise refusal
        return None

    def _check_spectator(self, applicant: Applicant, hosted: HostedRoom) -> Member | None:
        if applicant.player in hosted.state.kicked:
            raise farewell(ErrorCode.KICKED)
        self._rooms.check_capacity(hosted.options.tick_rate)
        watching, most = hosted.watching(), hosted.options.max_spectators
        if len(watching) < most:
            return None
        if absent := next((member for member in watching if not hosted.members[member]), None):
            return absent
        raise RelayError(ErrorCode.ROOM_FULL, f"the room is at its max_spectators of {most}")


def _check_privacy(applicant: Applicant, options: Options) -> None:
    if options.private and applicant.claims and not applicant.claims.room:
        raise RelayError(ErrorCode.AUTH_FAILED, "a private room needs a ticket that names it")


def describe(hosted: HostedRoom) -> RoomListing:
    state, options = hosted.state, hosted.options
    return RoomListing(
        hosted.id, state.phase, len(state.seats), options.max_players, options.game, options.metadata
    )
