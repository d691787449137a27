"""Answers what has passed the gate. A resume is answered at once, and the rest may wait for the directory."""

from contextlib import suppress
from functools import partial

from relayd.core.context import Context
from relayd.core.directory.fleet import Fleet, Job, run_at_once
from relayd.core.directory.interface import DirectoryError, NodeInfo, Place
from relayd.core.handshake.applicant import Applicant, ListRequest
from relayd.core.handshake.gate import Gate
from relayd.core.hosting.hosted import HostedRoom
from relayd.core.hosting.members import Member
from relayd.core.hosting.rooms import Rooms
from relayd.core.join import admission
from relayd.core.join.placement import Placement
from relayd.core.join.registration import Registration
from relayd.core.storage.spent import ticket_mark
from relayd_protocol.codes import ErrorCode, Intent, Phase
from relayd_protocol.errors import RelayError
from relayd_protocol.handshake import Redirect, Welcome, encode_rooms
from relayd_protocol.keys import resume_key
from relayd_protocol.options import Options
from relayd_protocol.tickets import Claims

_HOPS = 4
_WAIT_S = 3.0
"""In the queue of jobs. A client waits 4.5 s in all."""
_PAGE = 128
"""More rooms than a datagram holds, so that a page can say whether more follow."""


class Joins:
    def __init__(self, context: Context, rooms: Rooms, gate: Gate, fleet: Fleet) -> None:
        self._context = context
        self._rooms = rooms
        self._gate = gate
        self._fleet = fleet
        self._registration = Registration(context, rooms, fleet)
        self._placement = Placement(context, rooms, self._registration, fleet.address)
        self._renewing = False
        self._waiting: dict[bytes, Applicant] = {}
        """By instance."""
        self._listing: set[bytes] = set()
        """The server nonces of waiting LISTs, whose repeats are dropped."""

    def take(self, request: Applicant | ListRequest) -> None:
        if isinstance(request, ListRequest):
            if request.challenge.server_nonce not in self._listing:
                self._listing.add(request.challenge.server_nonce)
                self.submit(partial(self._list_rooms, request, self._fleet.clock()))
            return
        try:
            if request.member:
                self._gate.answer(request, self._resume(request, request.member))
            elif waiting := self._waiting.get(request.join.instance):
                waiting.continue_as(request)
            else:
                self._waiting[request.join.instance] = request
                self.submit(partial(self._answer_join, request, self._fleet.clock()))
        except RelayError as error:
            self._gate.answer(request, error)

    def _resume(self, applicant: Applicant, member: Member) -> Welcome:
        hosted = admission.check_resume(applicant, member, self._rooms)
        welcome = self._connect(applicant, hosted, member)
        if member.holder != applicant.join.instance:
            member.holder = applicant.join.instance
            hosted.save_members()
        hosted.note("resumed", player=member.player, role=member.role)
        return welcome

    # A first join, from top to bottom

    async def _answer_join(self, applicant: Applicant, asked_at: float) -> None:
        try:
            self._check_wait(asked_at)
            self._gate.answer(applicant, await self._join(applicant))
        except RelayError as error:
            self._gate.answer(applicant, error)
        finally:
            del self._waiting[applicant.join.instance]
        self.submit(self._registration.catch_up)

    async def _join(self, applicant: Applicant) -> Welcome | Redirect:
        admission.check_request(applicant, self._context.store.spent)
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
            raise admission.ticket_spent()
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
        claims, join, ceilings = applicant.claims, applicant.join, self._context.policy.option_ceilings
        existing = self._rooms.get(room_id)
        displaced = admission.check_entering(applicant, existing, self._rooms) if existing else None
        hosted = existing or self._registration.open(room_id, admission.check_opening(applicant, ceilings))
        try:
            self._note_spent(claims)
        except RelayError:
            if not existing:
                self._rooms.withdraw(hosted)
            raise
        if displaced:
            hosted.membership.retire(displaced, ErrorCode.REPLACED)
        key, data = resume_key(applicant.secret, join.instance), claims.data if claims else ""
        member = Member(
            join.instance, key, join.instance, hosted.match_id, applicant.role, applicant.player, 0, data
        )
        hosted.membership.enrol(member)
        welcome = self._connect(applicant, hosted, member)
        hosted.save_members()
        hosted.note("joined", player=member.player, role=member.role)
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
        welcome = hosted.connect(member, applicant.keys, applicant.path, applicant.join, now)
        self._rooms.wake(hosted, now)
        return welcome

    # The other users of the directory

    async def _list_rooms(self, request: ListRequest, asked_at: float) -> None:
        challenge, after, path = request
        try:
            self._check_wait(asked_at)
            await self._registration.catch_up()
            rooms = await self._registration.ask(lambda directory: directory.rooms(after, _PAGE))
        except RelayError as error:
            self._gate.refuse_unsigned(challenge.client_nonce, error.code, error.message, path)
        else:
            self._context.outgoing.append((encode_rooms(challenge.client_nonce, rooms), path))
        finally:
            self._listing.remove(challenge.server_nonce)

    async def create_room(self, room_id: str, options: Options) -> Place:
        try:
            return await self._placement.order(room_id, options)
        finally:
            self.submit(self._registration.catch_up)

    async def nodes(self) -> list[NodeInfo]:
        await self._renew()
        return await self._registration.ask(lambda directory: directory.nodes())

    async def register(self) -> None:
        await self._registration.renew()

    @property
    def directory_trouble(self) -> str:
        return self._registration.trouble

    def renew_soon(self) -> None:
        if not self._renewing:
            self._renewing = True
            self._fleet.run(partial(self._contain, self._renew))

    async def _renew(self) -> None:
        try:
            with suppress(DirectoryError):
                await self._registration.renew()
        finally:
            self._renewing = False

    # Jobs

    def submit(self, job: Job) -> None:
        """After a failure no job asks the directory, so none need queue behind the renewal that does."""
        (run_at_once if self._registration.failure else self._fleet.run)(partial(self._contain, job))

    async def _contain(self, job: Job) -> None:
        try:
            await job()
        except Exception as error:
            self._context.monitor.fault(error)

    def _check_wait(self, asked_at: float) -> None:
        """This bounds the queue of jobs, which handshakes feed at a bounded rate."""
        if self._fleet.clock() - asked_at > _WAIT_S:
            raise RelayError(ErrorCode.UNAVAILABLE, "the relay's directory is too slow now; try again")
