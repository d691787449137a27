"""Random matches in the simulator, each from a seed, checked against what must always hold.

python tools/seeds.py --seeds 500
python tools/seeds.py --seeds 10000 --crashes
python tools/seeds.py --first 137 --seeds 1 --verbose     # repeats one, and tells its story
"""

import gc
import math
import time
import traceback
import weakref
from collections import Counter
from contextlib import suppress
from random import Random

import click

from relayd import Command, Event
from relayd.testing import Link, Simulator
from relayd_protocol.journal import split_record
from relayd_protocol.state import RoomState

MOVES = 40
SECRET = "a secret that only the simulator knows"
HEALED = Link(rtt_ms=40)
GONE = ("closed", "ended")
PLAYER_MOVES = {"join": 4, "watch": 1, "restart": 2, "drop": 4, "move": 2, "freeze": 1, "leave": 1}
PLAYER_MOVES |= {"command": 10, "press": 3, "request": 5, "kick": 1, "finish": 0.7}
RELAY_MOVES = {"crash": 1.5, "stall": 1, "wreck": 0.2}
"""Methods of Chaos, and how likely each is."""
EXPECTED_ERRORS = {
    *("ROOM_FULL", "MATCH_STARTED", "SEAT_TAKEN", "ROOM_NOT_FOUND", "ROOM_CLOSED"),
    *("KICKED", "REPLACED", "RECONNECT_FAILED", "NETWORK_ERROR"),
}


class Game:
    """One run of a game's process, and all that it sent and saw. Its inputs and commands bear its number."""

    def __init__(self, net, number, *, buggy, **arguments):
        self.number = number
        self.from_tick = arguments.get("from_tick", 0)
        self.frames, self.events, self.commands = [], [], []
        self.heard = set()
        self.presses = 0
        self._buggy = buggy
        self.client = net.connect(loop=self._turn, **arguments)
        self.client.set_input(move_y=number)

    def _turn(self, client):
        for frame in client.poll(max_frames=100):
            self.frames.append(frame)
            self.heard.update(command.data for command in frame.commands)
            if frame.tick % 4 == 0:
                client.set_input(move_x=frame.tick, move_y=self.number)
                client.report_hash(frame.tick, frame.digest + self._buggy)
        for notice in client.notices():
            if isinstance(notice, Event):
                self.events.append(notice)
            elif isinstance(notice, Command):
                self.heard.add(notice.data)

    def command(self, size):
        data = f"{self.number}:{len(self.commands)}:".encode().ljust(size, b".")
        self.client.send_command(data)
        self.commands.append(data)

    def press(self):
        self.client.press(1)
        self.presses += 1

    def pressed(self, frames):
        return sum(each.move_y == self.number and each.action for frame in frames for each in frame.inputs)

    def own(self, commands):
        return [data for data in commands if data.startswith(b"%d:" % self.number)]

    def is_served(self):
        """Whether all that this game sent has come back to it."""
        if self.client.role == "spectator":
            return self.client.state not in ("connecting", "resuming")
        if self.commands[-1] not in self.heard:
            return False
        return self.client.state == "lobby" or self.pressed(self.frames) == self.presses

    def check_against(self, log):
        assert self.frames == log.frames[self.from_tick :][: len(self.frames)], "not the journal's frames"
        assert self.events == log.events[: len(self.events)], "not the journal's events"
        assert self.client.result in (None, log.state.result), "not the journal's result"
        assert self.pressed(log.frames) <= self.presses, "a press was doubled"
        logged = self.own(log.commands)
        assert logged == self.commands[: len(logged)], "commands were lost, doubled or reordered"


class Log:
    """A match as its journal has it."""

    def __init__(self, journal):
        self.frames, self.events, self.commands = list(journal.frames()), [], []
        self.state = state = RoomState()
        for record in journal.reader.records():
            for event in state.read(*split_record(record)):
                if command := state.apply(event):
                    self.commands.append(command.data)
                elif isinstance(event, Event):
                    self.events.append(event)
            online = [seat.player for seat in state.seats.values() if seat.online]
            assert not online or state.leader in online, f"{online} are online, and {state.leader} leads"


class Chaos:
    """One seed: faults at random, then a healed network, then everyone's departure."""

    def __init__(self, seed, crashes=False, tell=lambda line: None):
        self.random = random = Random(seed)
        link = Link(random.choice((20, 100)), 10, 0.2, random.choice((1, 3)), duplicate=0.05, reorder=0.05)
        self.net = Simulator(seed, link, secret=random.choice((None, SECRET)))
        self.options = {
            "min_players": random.randint(1, 3),
            "max_players": random.randint(3, 4),
            "tick_rate": random.choice((10, 10, 15, 30)),
            "start": random.choice(("auto", "auto", "auto", "ready", "leader")),
            "late_join": random.random() < 0.8,
            "load_timeout_s": random.choice((0, 0, 1)),
            "offline_after_s": random.choice((0.5, 1, 3)),
            "grace_s": random.choice((0, 2, 20, 20)),
            "empty_timeout_s": random.choice((0, 10, 10, 10)),
            "lobby_timeout_s": 60,
            "max_pause_s": 1,
            "result_wait_s": 1,
            "spectator_delay_s": random.choice((0, 1)),
        }
        self.games = []
        self.may_desync = random.random() < 0.2
        self.expected_errors = set(EXPECTED_ERRORS)
        self.hosted = weakref.WeakSet()
        self._tell = tell
        self._started_at = self.net.now
        self._moves = PLAYER_MOVES | (RELAY_MOVES if crashes else {})

    def run(self):
        for player in (1, 2, 3):
            self.enter(player, "player")
        self.net.run(self.random.uniform(0, 2))
        for _ in range(MOVES):
            self.net.run(self.random.expovariate(8))
            self.hosted.update(self.net.relay.core.rooms.live() if self.net.relay.core else ())
            move = self.random.choices(list(self._moves), list(self._moves.values()))[0]
            game = self.random.choice(self.present() or self.games)
            self._tell(f"{self.net.now - self._started_at:6.3f} {move} {self.describe(game)}")
            if game.client.state not in GONE or move not in PLAYER_MOVES or move in ("join", "restart"):
                getattr(self, move)(game)
        self.heal()
        self.depart()
        self.check_logs()

    def present(self):
        return [game for game in self.games if game.client.state not in GONE]

    def describe(self, game):
        client = game.client
        return f"game {game.number} (player {client.player}, {client.role}, {client.state}, {client.error})"

    def soon(self, action, longest_s=3):
        self.net.call_later(self.random.uniform(0, longest_s), action)

    # What players do, and what happens to them

    def start_game(self, **arguments):
        buggy = self.may_desync and self.random.random() < 0.3
        habits = {"poll_hz": self.random.choice((None, 15, 30)), "drift": self.random.uniform(-0.01, 0.01)}
        self.games.append(Game(self.net, len(self.games) + 1, buggy=buggy, **habits, **arguments))

    def enter(self, player, role):
        if self.net.relay.policy.secrets:
            self.start_game(ticket=self.net.ticket(player, room="room", role=role, options=self.options))
        else:
            self.start_game(room="room", player=player, role=role, options=self.options)

    def join(self, _):
        self.enter(self.random.randint(1, 6), "player")

    def watch(self, _):
        self.enter(self.random.randint(1, 6), "spectator")

    def restart(self, game):
        """From the token, in a new process. Sometimes the old one lives on."""
        if token := game.client.resume_token:
            if self.random.random() < 0.7:
                game.client.close()
            self.start_game(resume=token, from_tick=self.random.choice((0, len(game.frames))))

    def drop(self, game):
        up, down = self.random.choice(((True, True), (True, False), (False, True)))
        self.net.unplug(game.client, up=up, down=down)
        self.soon(lambda: self.net.plug(game.client))

    def move(self, game):
        self.net.change_address(game.client)

    def freeze(self, game):
        game.client.freeze(self.random.uniform(0, 2))

    def command(self, game):
        for _ in range(self.random.randint(1, 3)):
            game.command(self.random.choice((0, 0, 100, 700)))

    def press(self, game):
        for _ in range(self.random.randint(1, 10)):
            game.press()

    def request(self, game):
        name = self.random.choice(("ready", "start", "loaded", "pause", "unpause", "hand_over"))
        for each in self.present() if name in ("ready", "start", "loaded") else [game]:
            getattr(each.client, name)()

    def kick(self, game):
        game.client.kick(self.random.randint(1, 6))

    def leave(self, game):
        game.client.leave()

    def finish(self, game):
        if self.random.random() < 0.3:
            game.client.end()
        for each in self.present()[self.random.randrange(3) :]:
            each.client.report_result(b"a draw")

    # What happens to the relay

    def crash(self, _):
        relay = self.net.relay
        if self.random.random() < 0.3:
            relay.disk.bytes_until_crash = self.random.randint(1, 400)
            self.expected_errors.add("AUTH_FAILED")  # a ticket is spent before its seat is saved
        else:
            self.random.choice((relay.kill, relay.stop))()
        self.soon(relay.start, longest_s=1)

    def stall(self, _):
        self.net.relay.stall(self.random.uniform(0, 2))

    def wreck(self, _):
        """A power cut or a full disk, after which a match may be lost but must never fork."""
        self.expected_errors |= {"HISTORY_LOST", "SERVER_FULL", "AUTH_FAILED"}
        relay = self.net.relay
        if self.random.random() < 0.5:
            relay.disk.free_bytes = self.random.randint(0, 400)
            self.soon(lambda: setattr(relay.disk, "free_bytes", math.inf))
        else:
            relay.lose_power()
            self.soon(relay.start, longest_s=1)

    # What must hold

    def heal(self):
        """Once the faults stop, all that was sent gets through, and everyone's inputs make their ticks."""
        relay = self.net.relay
        relay.disk.bytes_until_crash = relay.disk.free_bytes = math.inf
        relay.start()
        for game in self.games:
            game.client.endpoint.link = HEALED
            self.net.plug(game.client)
        for game in self.present():
            game.command(0)
            game.press()
        self._tell(f"{self.net.now - self._started_at:6.3f} healed")
        with suppress(TimeoutError):
            self.net.run_until(lambda: all(game.is_served() for game in self.present()), 20, step_s=0.2)
        assert not (stuck := [self.describe(game) for game in self.present() if not game.is_served()]), stuck

    def depart(self):
        for game in self.games:
            error = game.client.error
            assert not error or error.code in self.expected_errors, self.describe(game)
            self.random.choice((game.client.leave, game.client.close))()
        rooms = self.net.relay.core.rooms
        self.hosted.update(rooms.live())
        self.net.run_until(lambda: not (rooms.by_match or rooms.members.by_id), 200, step_s=5)
        gc.collect()
        assert not (self.hosted or rooms.connections), "a room is still in memory"
        assert not self.net.relay.disk.names("live"), "a room is still on disk as live"
        assert not self.net.relay.monitor.counts["faults", ""]

    def check_logs(self):
        disk = self.net.relay.disk
        seen = {}
        for game in self.games:
            ticks = [frame.tick for frame in game.frames]
            assert ticks == list(range(game.from_tick, game.from_tick + len(ticks))), self.describe(game)
            for frame in game.frames:
                assert seen.setdefault((game.client.match.id, frame.tick), frame) == frame, "the log forked"
        if "HISTORY_LOST" in self.expected_errors:
            return
        match_ids = [name.removesuffix(".rlog") for name in disk.names("journals")]
        # A crash while a room opens leaves a journal with no record, and nobody who has heard of the room.
        logs = {id: Log(self.net.journal(id)) for id in match_ids if disk.exists(f"results/{id}.json")}
        for log in logs.values():
            assert log.state.ended
            assert self.may_desync or not log.state.desyncs, log.state.desyncs
        for game in self.games:
            if match := game.client.match:
                game.check_against(logs[match.id])
            elif game.events:
                assert any(log.events[: len(game.events)] == game.events for log in logs.values())


@click.command(help=__doc__)
@click.option("--seeds", default=500, show_default=True, help="How many seeds to run.")
@click.option("--first", default=0, show_default=True, help="The first of them.")
@click.option("--crashes", is_flag=True, help="Also kill, stop and stall the relay, and fail its disk.")
@click.option("--verbose", is_flag=True, help="Print every move, and the relay's log after a failure.")
def main(seeds, first, crashes, verbose):
    gc.freeze()  # each seed collects garbage, and need not walk the imports
    failed, tally = 0, Counter()
    for done, seed in enumerate(range(first, first + seeds), 1):
        chaos = Chaos(seed, crashes, print if verbose else lambda line: None)
        try:
            chaos.run()
        except Exception:
            failed += 1
            print(*chaos.net.relay.monitor.lines if verbose else (), traceback.format_exc(-3), sep="\n")
            print(f"FAILED: tools/seeds.py --first {seed} --seeds 1 --verbose" + " --crashes" * crashes)
        tally.update(chaos.net.relay.monitor.counts)
        if done % 500 == 0 or done == seeds:
            print(f"{done} seeds, {failed} failed, {time.process_time():.0f} s of CPU", flush=True)
    for topic in ("joins", "resumes", "requests", "matches", "recoveries", "inputs"):
        counts = (f"{count} {label}" for (name, label), count in tally.most_common() if name == topic)
        print(f"{topic}:", ", ".join(counts))
    raise SystemExit(failed > 0)


if __name__ == "__main__":
    main()
