"""A member who writes its own datagrams, and so can ask for what a client never would."""

from relayd_protocol import datagrams, wire
from relayd_protocol.codes import DownItem, UpItem
from relayd_protocol.handshake import Welcome
from relayd_protocol.limits import TAG_BYTES, U32
from tests.handshake.support import Caller


class RawMember:
    def __init__(self, net, **join):
        """Joins the room "room" of a relay in open mode. `join` has fields of the JOIN."""
        self._caller = Caller(net, **join)
        self._connection = Welcome.decode(self._caller.join()).connection
        self._sequence = self._caller.keys.up_sequence

    def send(self, item=b"", *, first_tick=0, inputs=()):
        """An UP that acknowledges nothing."""
        self._sequence = (self._sequence + 1) & U32
        encoded = [each.encode() for each in inputs]
        shape = first_tick, len(encoded[0]) if inputs else 0, len(inputs)
        header = datagrams.UP.pack(datagrams.UP_PREFIX, self._connection, self._sequence, *[0] * 5, *shape)
        self._caller.endpoint.send(self._caller.keys.up.seal(header + b"".join(encoded) + item))

    def leave(self):
        self.send(wire.item(UpItem.LEAVE))

    def ask_for(self, first, count):
        self.send(wire.item(UpItem.GAPS, datagrams.GAP.pack(first, count)))

    def report_hashes(self, *reports):
        """Each is a tick and a value. Call it once: they are numbered from 0."""
        hashes = b"".join(datagrams.HASH.pack(*report) for report in reports)
        self.send(wire.item(UpItem.HASHES, datagrams.HASHES.pack(0) + hashes))

    def records_received(self):
        """The numbers of those that have come since the last call."""
        numbers = set()
        for data, _ in self._caller.endpoint.receive():
            if data.startswith(datagrams.DOWN_PREFIX):
                *_, first, _, _, items = wire.unpack(datagrams.DOWN, data[:-TAG_BYTES])
                count = sum(kind < DownItem.HEARTBEAT for kind, _ in wire.items(items))
                numbers.update(range(first, first + count))
        return numbers
