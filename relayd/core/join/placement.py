"""Finds a room in the fleet, or the node where it is to open."""

from dataclasses import replace

from relayd.core.context import Context
from relayd.core.directory.interface import Place, RoomInfo, Search
from relayd.core.handshake.applicant import Applicant
from relayd.core.hosting.rooms import Rooms
from relayd.core.join import admission
from relayd.core.join.describe import fingerprint, pool_of, read_order, seats_to_fill, write_order
from relayd.core.join.registration import Registration
from relayd_protocol.codes import ErrorCode, Intent
from relayd_protocol.errors import RelayError
from relayd_protocol.keys import hkdf
from relayd_protocol.options import Options


class Placement:
    def __init__(self, context: Context, rooms: Rooms, registration: Registration, address: str) -> None:
        self._rooms = rooms
        self._context = context
        self._registration = registration
        self._address = address

    async def find(self, applicant: Applicant) -> Place:
        """Every node comes to the same place for the same applicant, so a redirect need carry nothing."""
        await self._registration.catch_up()
        if applicant.room:
            place = await self._find_named(applicant, applicant.room)
        elif applicant.join.intent is Intent.CREATE:
            made_up = hkdf(applicant.secret, applicant.join.instance, b"relayd 1 room")[:8].hex()
            place = await self._find_named(applicant, made_up)
        else:
            place = await self._find_lobby(applicant)
        if not place:
            raise admission.no_such_room()
        return place

    async def order(self, room_id: str, options: Options) -> Place:
        """Has a room opened ahead of its players. Another node opens it when it next reports."""
        await self._registration.catch_up()
        search = self._or_open(Search(self._address, room_id), room_id, options)
        place = self._own(room_id) or await self._locate(replace(search, order=write_order(options)))
        assert place
        if place.options != fingerprint(options):
            raise RelayError(ErrorCode.ROOM_EXISTS, "a room with this id exists already, with other options")
        if place.node == self._address and not self._rooms.get(room_id):
            self._registration.open(room_id, options)
            return replace(place, promised=True)
        return place

    async def _find_named(self, applicant: Applicant, room_id: str) -> Place | None:
        if place := self._own(room_id):
            return place
        search = Search(self._address, room_id)
        try:
            options = admission.check_opening(applicant, self._context.policy.option_ceilings)
        except RelayError:
            # What bars opening the room does not bar joining it.
            if place := await self._locate(search):
                return place
            raise
        place = await self._locate(self._or_open(search, room_id, options))
        if place and place.order and place.node == self._address and not self._rooms.get(room_id):
            self._registration.open(room_id, read_order(place.order))
        return place

    async def _find_lobby(self, applicant: Applicant) -> Place | None:
        options = admission.check_quick_join(applicant, self._context.policy.option_ceilings)
        search = Search(self._address, "", pool_of(options, self._context.policy.region), applicant.player)
        if applicant.join.intent is not Intent.JOIN:
            search = self._or_open(search, self._context.random_bytes(8).hex(), options)
        return await self._locate(search)

    def _own(self, room_id: str) -> Place | None:
        hosted = self._registration.own(room_id)
        return Place(self._address, room_id, fingerprint(hosted.options), promised=False) if hosted else None

    def _or_open(self, search: Search, room_id: str, options: Options) -> Search:
        now_ms = int(self._context.wall_clock() * 1000)
        opening = RoomInfo(room_id, fingerprint(options), now_ms, search.pool, seats_to_fill(options))
        return replace(search, opening=opening, load=options.max_players * options.tick_rate)

    async def _locate(self, search: Search) -> Place | None:
        return await self._registration.ask(lambda directory: directory.locate(search))
