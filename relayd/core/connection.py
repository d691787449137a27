"""One authenticated client, as the relay sees it."""

from typing import TYPE_CHECKING

from relayd.core.context import Path
from relayd.core.members import Member
from relayd.core.room.hashes import SpectatorHashes
from relayd_protocol.codes import Role
from relayd_protocol.datagrams import UP
from relayd_protocol.handshake import Join
from relayd_protocol.keys import Keys
from relayd_protocol.limits import TAG_BYTES, U32
from relayd_protocol.model import INPUT
from relayd_protocol.window import ReplayWindow

if TYPE_CHECKING:
    from relayd.core.hosted import HostedRoom

NO_LAG = -(1 << 80)
"""Below any real lag, and 0 on the wire."""


class Connection:
    def __init__(
        self, id: int, hosted: "HostedRoom", member: Member, keys: Keys, path: Path, join: Join
    ) -> None:
        self.id = id
        self.hosted = hosted
        self.member = member
        self.player = member.player
        self.path = path
        self.probe: tuple[Path, bytes] | None = None
        """A new address, and the token that would prove it."""
        self.up, self.down = keys.up, keys.down

        self.window = ReplayWindow(keys.up_sequence)
        self.credit = hosted.context.policy.datagrams_per_s
        self.lag_us = NO_LAG
        self.rtt_ms = join.rtt_ms
        self.hashes = 0
        self.spectator = SpectatorHashes(member.player) if member.role is Role.SPECTATOR else None
        input_bytes = INPUT.size + hosted.options.extra_bytes
        self.usual_shape = b"" if self.spectator else bytes([input_bytes, 1]) + member.player.to_bytes(4)
        self.usual_bytes = UP.size + input_bytes + TAG_BYTES
        """With the shape, it tells an UP that holds one input of this player's, and nothing else."""

        self.feed = hosted.spectators if self.spectator else hosted.players
        self.sequence = self.heard = keys.down_sequence
        self.heard_at = hosted.room.clock
        self.acked = join.records
        self.redundancy = 1
        self.miss_rate = 0.0

    def next_sequence(self) -> int:
        self.sequence = (self.sequence + 1) & U32
        return self.sequence
