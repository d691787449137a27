"""Gives the Python and the compiled data path the same random calls and datagrams, and compares all that
comes out. Exits 1 at the first difference.

With --sanitize, it first builds the compiled path under AddressSanitizer and UBSan, and runs that.
"""

import itertools
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path as FilePath
from random import Random
from typing import Any

import click

from relayd.core.datapath.choice import DATA_PATHS
from relayd.core.datapath.interface import Connection
from relayd.core.monitor import Monitor
from relayd.core.path import Datagram, Path
from relayd.core.policy import Policy
from relayd_protocol import datagrams, limits, wire
from relayd_protocol.codes import DatagramKind, Lane, Request, UpItem
from relayd_protocol.keys import Traffic, sealer
from relayd_protocol.lanes import Piece, Receipt
from relayd_protocol.limits import U16, U32, U64
from relayd_protocol.model import INPUT, Stats
from relayd_protocol.options import Options
from tools.sanitizers import load, run_sanitized

SOURCE = FilePath(__file__).parent.parent / "relayd/core/datapath/c/compiled.c"
STEPS = 1500
PATHS = [Path("udp", "192.0.2.1", port) for port in range(3)]


class Twin:
    """One data path, with one room."""

    def __init__(
        self, make: Callable[..., Any], seed: int, policy: Policy, options: Options, after: Stats
    ) -> None:
        self.monitor, self.outgoing, ids = Monitor(), list[Datagram](), Random(seed)
        # So few ids that they collide.
        self.data_path = make(
            policy, self.monitor, lambda size: ids.randrange(200).to_bytes(size), self.outgoing
        )
        self.channel = self.data_path.open_channel("match", options, after)
        self.connections: list[Connection] = []

    def receive(self, batch: list[Datagram], now: float) -> object:
        unusual, handshakes = self.data_path.receive(batch, now)
        return [(each.connection.id, *each[1:]) for each in unusual], handshakes

    def connect(self, *arguments: Any) -> int:
        self.connections.append(self.channel.connect(*arguments))
        return self.connections[-1].id

    def take_hashes(self, everything: bool) -> str:
        """As text, since equal dicts may differ in their order."""
        return repr(self.channel.take_hashes(everything))

    def take_state(self) -> object:
        names = "id", "match_id", "path", "sequence", "acked", "rtt_ms", "redundancy", "heard_at"
        connections = [[getattr(each, name) for name in names] for each in self.connections]
        sent, self.outgoing[:] = self.outgoing.copy(), []
        return sent, self.monitor.counts, self.channel.stats(), connections


class Sender:
    """The client's end of a connection."""

    def __init__(self, number: int, traffic: Traffic, player: int | None) -> None:
        self.number, self.traffic, self.player = number, traffic, player
        self.seal = sealer(traffic.suite, traffic.up).seal
        self.sequence, self.hashes = traffic.up_sequence, 0


class Trial:
    def __init__(self, seed: int, make_compiled: Callable[..., Any]) -> None:
        self.random = random = Random(seed)
        extra_bytes, window = random.choice((0, 0, 7, 128, 245)), random.choice((0, 1, 8, 240))
        self.options = Options(extra_bytes=extra_bytes, window=window, tick_rate=random.choice((1, 30)))
        self.tick = random.choice((0, 0, 1000, U32 - 20))
        policy, after = (
            Policy(datagrams_per_s=random.choice((5, 1000))),
            Stats(self.tick, 1, 2, 3, 4, seed & U32),
        )
        self.twins = [
            Twin(make, seed, policy, self.options, after) for make in (DATA_PATHS["python"], make_compiled)
        ]
        self.players = [0, U32, *random.sample(range(1, U32), random.choice((0, 3, limits.PLAYERS - 2)))]
        self.senders: list[Sender] = []
        self.before: list[bytes] = []
        self.earlier: list[bytes] = [b""]
        self.now, self.head = random.uniform(0, 1e6), self.tick

    def both(self, call: Callable[[Twin], Any]) -> Any:
        reference, compiled = ((call(twin), twin.take_state()) for twin in self.twins)
        assert compiled == reference
        return reference[0]

    def run(self) -> Counter[tuple[str, str]]:
        """Returns what the data paths counted."""
        for player in self.players:
            self.change_seat("seat", player)
            self.connect(player)
        odds = {
            self.receive: 12,
            self.commit: 4,
            self.send: 3,
            self.change_seats: 1,
            self.change_connections: 1,
            self.agree: 0.1,
        }
        for step in self.random.choices(list(odds), list(odds.values()), k=STEPS):
            self.now += self.random.expovariate(200)
            step()
        return self.twins[0].monitor.counts

    def near(self, value: int, spread: int, mask: int) -> int:
        """Usually the value, often one close to it, and now and then any."""
        random = self.random
        rare = random.choice((0, mask, mask // 2, mask // 2 + 1, random.randint(0, mask)))
        return random.choices((value, value + random.randint(-spread, spread), rare), (16, 6, 1))[0] & mask

    # What the core does

    def connect(self, player: int | None) -> None:
        random = self.random
        sequences = (random.choice((U32 - 5, random.getrandbits(32))) for _ in range(2))
        traffic = Traffic(random.choice((1, 2)), random.randbytes(32), random.randbytes(32), *sequences)
        arguments = traffic, PATHS[0], player, random.choice((0, self.head)), random.getrandbits(16)
        delayed = player is None and random.random() < 0.7
        self.senders.append(
            Sender(self.both(lambda twin: twin.connect(*arguments, delayed)), traffic, player)
        )

    def change_connections(self) -> None:
        random, at = self.random, self.random.randrange(len(self.senders))
        if len(self.senders) < 3 or (random.random() < 0.4 and len(self.senders) < 100):
            self.connect(random.choice((None, *self.players[:3])))
        elif random.random() < 0.7:
            del self.senders[at]
            self.both(lambda twin: twin.connections.pop(at).close())
        else:
            almost_spent = (self.senders[at].traffic.down_sequence - 3) & U32
            name, value = random.choice(
                (("path", random.choice(PATHS)), ("sequence", almost_spent), ("follows", False))
            )
            self.both(lambda twin: setattr(twin.connections[at], name, value))

    def change_seat(self, verb: str, player: int) -> None:
        for twin in self.twins:
            getattr(twin.channel, verb)(player)

    def change_seats(self) -> None:
        self.change_seat(self.random.choice(("seat", "seat", "withdraw")), self.random.choice(self.players))

    def commit(self) -> None:
        random, playing = self.random, self.random.random() < 0.95
        for _ in range(random.choices((1, 70, 255), (200, 1, 1))[0]):
            self.both(lambda twin: twin.channel.frame_bytes(self.before))
            self.before = self.both(lambda twin: twin.channel.commit(self.before))[0]
            self.tick, self.head = self.tick + 1, self.head + 1
        for twin in self.twins:
            twin.channel.playing, twin.channel.clock = playing, self.now / 2
        heard_by = random.choice((-1.0, self.now / 2 - 0.1))
        self.both(lambda twin: twin.channel.is_calm(heard_by))
        if random.random() < 0.3:
            self.both(lambda twin: (dict(twin.channel.take_misses()), twin.take_hashes(not playing)))

    def send(self) -> None:
        random, at = self.random, self.random.randrange(len(self.senders))
        sizes = (0, 20, 20, 20, 300, limits.RECORD_BYTES - 20, limits.RECORD_BYTES)
        tail = [random.randbytes(random.choice(sizes)) for _ in range(random.randrange(11))]
        items, name = random.randbytes(random.choice(sizes)), random.choice(("players", "spectators"))
        head, epoch_us = max(0, self.head - random.choice((0, 0, 5))), random.getrandbits(32)
        for twin in self.twins:
            feed = getattr(twin.channel, name)
            feed.head, feed.epoch_us = head, epoch_us
        calls: list[Callable[[Twin], object]] = [
            lambda twin: getattr(twin.channel, name).send_newest(tail, items),
            lambda twin: getattr(twin.channel, name).forget_lag(),
            lambda twin: twin.connections[at].send(head, items),
            lambda twin: twin.connections[at].send_control(DatagramKind.CLOSE, items, PATHS[1]),
        ]
        self.both(random.choices(calls, (6, 1, 1, 1))[0])

    # What comes from the network

    def receive(self) -> None:
        random = self.random
        batch = [(self.datagram(), random.choices(PATHS, (30, 1, 1))[0]) for _ in range(random.randrange(8))]
        self.both(lambda twin: twin.receive(batch, self.now))

    def agree(self) -> None:
        """The seats are taken anew by a few players, who nearly all report the same hashes."""
        ticks, batch = range(max(self.tick - 3, 0), self.tick), []
        for player in self.players:
            self.change_seat("withdraw", player)
        for player in self.players[: self.random.randrange(4) if len(self.senders) < 100 else 0]:
            self.change_seat("seat", player)
            self.connect(player)
            sender, hashes = (
                self.senders[-1],
                (datagrams.HASH.pack(each, self.near(7, 1, U64)) for each in ticks),
            )
            sender.sequence = (sender.sequence + 1) & U32
            head = wire.prefix(DatagramKind.UP, sender.traffic.suite), sender.number, sender.sequence
            items = wire.item(UpItem.HASHES, bytes(2) + b"".join(hashes))
            batch.append((sender.seal(datagrams.UP.pack(*head, *[0] * 8) + items), PATHS[0]))
        self.both(lambda twin: (twin.receive(batch, self.now), twin.channel.is_calm(-1.0)))
        self.both(lambda twin: twin.take_hashes(False))
        for player in self.players:
            self.change_seat("seat", player)

    def datagram(self) -> bytes:
        random, dice = self.random, self.random.random()
        if dice < 0.05:
            return random.choice(self.earlier)
        if dice < 0.08:
            prefix = wire.prefix(random.choice(list(DatagramKind)), random.randrange(4))
            return (prefix + random.randbytes(1300))[: random.choice((*range(64), 1200, 1201))]
        sender = random.choice(self.senders[: random.choice((4, 100))])
        clear = self.clear_up(sender)
        if dice < 0.2:
            clear = clear[: datagrams.HEADER.size] + self.damage(clear[datagrams.HEADER.size :])
        self.earlier = [*self.earlier[-200:], sender.seal(clear)]
        return self.damage(self.earlier[-1]) if dice > 0.95 else self.earlier[-1]

    def damage(self, data: bytes) -> bytes:
        random, at = self.random, self.random.randrange(len(data))
        flipped = data[:at] + bytes([data[at] ^ 1 << random.randrange(8)]) + data[at + 1 :]
        return random.choice((flipped, flipped, data[:at], data + random.randbytes(random.randrange(40))))

    def clear_up(self, sender: Sender) -> bytes:
        random, near = self.random, self.near
        sequence = near(sender.sequence + 1, random.choice((3, 70)), U32)
        if 0 < (sequence - sender.sequence) & U32 < 1 << 31:
            sender.sequence = sequence
        size = INPUT.size + self.options.extra_bytes
        count = 0 if sender.player is None and random.random() < 0.9 else random.choice((0, 1, 1, 1, 2, 4))
        values = (bytes([random.randrange(2)]) * (size - 4) for _ in range(count))
        inputs = b"".join((sender.player or 0).to_bytes(4) + each for each in values)
        heard = self.twins[0].connections[self.senders.index(sender)].sequence
        clocks = (
            near(int(self.now * 1e6), 10**5, U64),
            near(heard, 9, U32),
            near(max(0, self.head - 9), 300, U64),
        )
        link = random.getrandbits(16), near(2, 8, 0xFF)
        tick = near(self.tick, random.choice((3, self.options.window + 2, 260)), U64)
        prefix = wire.prefix(DatagramKind.UP, near(sender.traffic.suite, 0, 3))
        head = datagrams.UP.pack(prefix, sender.number, sequence, *clocks, *link, tick, size, count)
        items = (self.item(sender) for _ in range(random.choices((0, 1, 2, 18), (8, 10, 2, 0.2))[0]))
        return head + inputs + b"".join(items)

    def item(self, sender: Sender) -> bytes:
        random = self.random
        if random.random() < 0.8:
            count, first = random.choice((0, 1, 1, 1, 3, 34)), self.near(sender.hashes, 2, U16)
            ticks = (self.near(self.tick - count + each, 70, U64) for each in range(count))
            hashes = b"".join(datagrams.HASH.pack(tick, self.near(tick, 1, U64)) for tick in ticks)
            sender.hashes = random.choice((sender.hashes + min(count, 1), sender.hashes // 2, 0))
            return wire.item(UpItem.HASHES, datagrams.HASHES.pack(first) + hashes)
        if random.random() < 0.15:
            return wire.item(UpItem.MESSAGES, bytes(4) + wire.item(0) * random.choice((15, 16, 33)))
        message = wire.item(random.choice(list(Request)).number, random.randbytes(random.choice((0, 4, 200))))
        bodies = (
            b"",
            random.randbytes(8),
            random.randbytes(10),
            bytes(4) + message,
            Piece(random.choice(list(Lane)), 1, 0, random.randbytes(100)).encode(),
            Receipt(1, 2, 3, random.getrandbits(64)).encode(),
        )
        return wire.item(random.choice((0, *UpItem, 0xFF)), random.choice(bodies))


@click.command(help=__doc__)
@click.option("--seconds", default=1200, show_default=True, help="No seed is begun after this much CPU time.")
@click.option("--first", default=0, show_default=True, help="The first seed.")
@click.option("--sanitize", is_flag=True)
@click.option("--module", hidden=True)
def main(seconds: int, first: int, sanitize: bool, module: str | None) -> None:
    if sanitize:
        sys.exit(run_sanitized("tools.twins", SOURCE, "--seconds", seconds, "--first", first))
    make_compiled, drops = (
        load(module).DataPath if module else DATA_PATHS["compiled"],
        Counter[tuple[str, str]](),
    )
    give_up_at = time.process_time() + seconds
    for seed in itertools.count(first):
        try:
            drops += Trial(seed, make_compiled).run()
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise
        if time.process_time() >= give_up_at:
            break
    print(f"{seed - first + 1} seeds of {STEPS} steps agree.")
    print("dropped:", ", ".join(f"{count} {reason}" for (_, reason), count in drops.most_common()))


if __name__ == "__main__":
    main()
