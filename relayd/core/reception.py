"""Answers what has passed the gate: resumes at once, and the rest in jobs that may wait for the directory."""

from contextlib import suppress
from functools import partial

from relayd.core.admission import Admission
from relayd.core.applicant import Applicant
from relayd.core.context import Path
from relayd.core.directory.fleet import Fleet, Job, run_at_once
from relayd.core.directory.interface import DirectoryError
from relayd.core.gate import Gate
from relayd.core.placement import Placement
from relayd.core.registration import Registration
from relayd.core.rooms import Rooms
from relayd_protocol.codes import ErrorCode
from relayd_protocol.errors import RelayError
from relayd_protocol.handshake import Challenge, encode_rooms

_WAIT_S = 3.0
"""In the queue of jobs. A client waits 4.5 s in all."""
_PAGE = 128
"""More rooms than a datagram holds, so that a page can say whether more follow."""


class Reception:
    def __init__(self, rooms: Rooms, registration: Registration, fleet: Fleet) -> None:
        self.gate = Gate(rooms.context, rooms.members, self._admit, self._list_rooms)
        self.placement = Placement(rooms, registration, fleet.address)
        self._admission = Admission(rooms, registration, self.placement, fleet)
        self._context = rooms.context
        self._registration = registration
        self._fleet = fleet
        self._renewing = False
        self._waiting: dict[bytes, Applicant] = {}
        """By instance."""
        self._listing: set[bytes] = set()
        """The server nonces of waiting LISTs, whose repeats are dropped."""

    def submit(self, job: Job) -> None:
        """After a failure no job asks the directory, so none need queue behind the renewal that does."""
        (run_at_once if self._registration.failure else self._fleet.run)(partial(self._contain, job))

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

    async def _contain(self, job: Job) -> None:
        try:
            await job()
        except Exception as error:
            self._context.monitor.fault(error)

    def _admit(self, applicant: Applicant) -> None:
        instance = applicant.join.instance
        try:
            if applicant.member:
                self.gate.answer(applicant, self._admission.resume(applicant, applicant.member))
            elif waiting := self._waiting.get(instance):
                waiting.continue_as(applicant)
            else:
                self._waiting[instance] = applicant
                self.submit(partial(self._join, applicant, self._fleet.clock()))
        except RelayError as error:
            self.gate.answer(applicant, error)

    async def _join(self, applicant: Applicant, asked_at: float) -> None:
        try:
            self._check_wait(asked_at)
            self.gate.answer(applicant, await self._admission.join(applicant))
        except RelayError as error:
            self.gate.answer(applicant, error)
        finally:
            del self._waiting[applicant.join.instance]
        self.submit(self._registration.catch_up)

    def _list_rooms(self, echo: Challenge, after: str, path: Path) -> None:
        if echo.server_nonce not in self._listing:
            self._listing.add(echo.server_nonce)
            self.submit(partial(self._send_page, echo, after, path, self._fleet.clock()))

    async def _send_page(self, echo: Challenge, after: str, path: Path, asked_at: float) -> None:
        try:
            self._check_wait(asked_at)
            await self._registration.catch_up()
            rooms = await self._registration.ask(lambda directory: directory.rooms(after, _PAGE))
        except RelayError as error:
            self.gate.refuse_unsigned(echo.client_nonce, error.code, error.message, path)
        else:
            self._context.outbox.append((encode_rooms(echo.client_nonce, rooms), path))
        finally:
            self._listing.remove(echo.server_nonce)

    def _check_wait(self, asked_at: float) -> None:
        """This bounds the queue of jobs, which handshakes feed at a bounded rate."""
        if self._fleet.clock() - asked_at > _WAIT_S:
            raise RelayError(ErrorCode.UNAVAILABLE, "the relay's directory is too slow now; try again")
