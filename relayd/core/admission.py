"""Gives an authenticated client its seat, or sends it to the node that has it. A refusal changes nothing."""

from contextlib import suppress

from relayd.core.applicant import Applicant
from relayd.core.directory.fleet import Fleet
from relayd.core.directory.interface import Place
from relayd.core.hosted import HostedRoom
from relayd.core.members import Member, farewell
from relayd.core.placement import Placement
from relayd.core.registration import Registration
from relayd.core.rooms import Rooms
from relayd.core.storage.spent import ticket_mark
from relayd_protocol import limits
from relayd_protocol.codes import ErrorCode, Intent, Method, Phase, Role
from relayd_protocol.errors import RelayError, check_text, invalid
from relayd_protocol.handshake import Redirect, Welcome
from relayd_protocol.keys import resume_key
from relayd_protocol.tickets import Claims

_HOPS = 4
_SPENT = "the ticket has been used already"


class Admission:
    def __init__(self, rooms: Rooms, registration: Registration, placement: Placement, fleet: Fleet) -> None:
        self._rooms = rooms
        self._context = rooms.context
        self._registration = registration
        self._placement = placement
        self._fleet = fleet

    def resume(self, applicant: Applicant, member: Member) -> Welcome:
        """Needs no directory."""
        hosted = self._check_resume(applicant, member)
        welcome = self._connect(applicant, hosted, member)
        if member.holder != applicant.join.instance:
            member.holder = applicant.join.instance
            hosted.save_members()
        hosted.log("resumed", player=member.player, role=member.role)
        return welcome

    async def join(self, applicant: Applicant) -> Welcome | Redirect:
        self._check_request(applicant)
        while (place := await self._placement.find(applicant)).node == self._fleet.address:
            try:
                if welcome := await self._join_here(applicant, place):
                    return welcome
            finally:
                self._registration.release_seat(place.room, applicant.player)
        if applicant.join.hops >= _HOPS:
            raise RelayError(
                ErrorCode.UNAVAILABLE,
                f"{_HOPS} redirects have not led to the node that advertises {place.node}",
            )
        return Redirect(place.node)

    async def _join_here(self, applicant: Applicant, place: Place) -> Welcome | None:
        """Returns None if quick join's lobby closed while the directory was answering."""
        ask, address = self._registration.ask, self._fleet.address
        mark = ticket_mark(applicant.claims.jti) if applicant.claims else None
        if mark and not await ask(lambda directory: directory.spend(address, [mark])):
            raise RelayError(ErrorCode.AUTH_FAILED, _SPENT)
        welcome = refusal = None
        try:
            welcome = None if self._has_closed(applicant, place) else self._seat(applicant, place.room)
        except RelayError as error:
            refusal = error
        if mark and not welcome:
            with suppress(RelayError):
                await ask(lambda directory: directory.refund(address, mark))
        if refusal:
            raise refusal
        return welcome

    def _has_closed(self, applicant: Applicant, place: Place) -> bool:
        hosted = self._rooms.get(place.room)
        is_open = hosted.state.phase is Phase.LOBBY if hosted else place.promised
        return not is_open and not applicant.room and applicant.join.intent is not Intent.CREATE

    def _seat(self, applicant: Applicant, room_id: str) -> Welcome:
        claims, join = applicant.claims, applicant.join
        existing = self._rooms.get(room_id)
        displaced = self._check_entry(applicant, existing) if existing else None
        hosted = existing or self._registration.open(room_id, self._placement.new_options(applicant))
        try:
            self._note_spent(claims)
        except RelayError:
            if not existing:
                self._rooms.withdraw(hosted)
            raise
        if displaced:
            hosted.retire(displaced, ErrorCode.REPLACED)
        key, data = resume_key(applicant.secret, join.instance), claims.data if claims else ""
        member = Member(
            join.instance, key, join.instance, hosted.match_id, applicant.role, applicant.player, 0, data
        )
        hosted.enrol(member)
        welcome = self._connect(applicant, hosted, member)
        hosted.save_members()
        hosted.log("joined", player=member.player, role=member.role)
        return welcome

    def _note_spent(self, claims: Claims | None) -> None:
        """The directory says which node may use a ticket; the node's own table, that it has."""
        try:
            if claims:
                self._context.store.spent.spend(claims.jti, claims.good_until)
        except OSError as error:
            raise RelayError(
                ErrorCode.SERVER_FULL, f"the relay cannot note a ticket: {error.strerror}"
            ) from None

    def _connect(self, applicant: Applicant, hosted: HostedRoom, member: Member) -> Welcome:
        now = self._fleet.clock()
        connection = hosted.connect(member, applicant.keys, applicant.path, applicant.join, now)
        self._rooms.wake(hosted, now)
        messages = hosted.state.seats[member.player].messages if member.role is Role.PLAYER else 0
        return Welcome(connection.id, member.role, member.player, member.seat, messages, hosted.id)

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

    def _check_request(self, applicant: Applicant) -> None:
        claims, join = applicant.claims, applicant.join
        check_text("room", join.room, limits.ROOM_ID_BYTES)
        if join.records:
            raise invalid("a first join holds no records")
        if claims and claims.jti in self._context.store.spent:
            raise RelayError(ErrorCode.AUTH_FAILED, _SPENT)
        if claims and claims.room and join.room not in ("", claims.room):
            raise RelayError(ErrorCode.AUTH_FAILED, "the ticket is for another room")
        if claims:
            self._context.store.spent.check_space()

    def _check_entry(self, applicant: Applicant, hosted: HostedRoom) -> Member | None:
        """Returns the member whose place the applicant takes, if any."""
        if applicant.join.intent is Intent.CREATE:
            raise RelayError(ErrorCode.ROOM_EXISTS, "a room with this id exists already")
        applicant.check_privacy(hosted.options)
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
