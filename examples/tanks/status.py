"""What the screen says about the room, the players and the link."""

from dataclasses import dataclass, field

from examples.tanks.game import Game
from examples.tanks.world import World
from relayd import Client, ClientStats, RosterEntry


@dataclass(frozen=True)
class Card:
    name: str
    leads: bool
    note: str
    """Such as `ready` or `offline`."""
    score: int | None = None
    link: RosterEntry | None = None
    own: bool = False


@dataclass
class Status:
    title: str
    keys: str
    cards: list[Card] = field(default_factory=list)
    banner: tuple[str, str] | None = None
    """A headline and a line below it, shown over the arena."""
    stats: ClientStats | None = None
    frames_behind: int = 0


def of_replay(game: Game, world: World, title: str, keys: str) -> Status:
    return Status(title, keys, _match_cards(game, world, {}, None), _outcome(game, world))


def of_client(game: Game, client: Client) -> Status:
    watching = client.role == "spectator"
    me = None if watching else client.player
    title = f"{'Watching' if watching else 'Room'} {client.room or ''}"
    leads = me is not None and me == client.leader
    keys = [] if watching else ["Arrows or WASD drive", "Space fire"]
    keys += ["P pause", "Esc leave"] if leads else ["Esc leave"]
    status = Status(title, "   ·   ".join(keys), stats=client.stats(), frames_behind=client.frames_behind)
    roster = {each.player: each for each in client.roster}
    if game.world:
        status.cards = _match_cards(game, game.world, roster, me)
        status.banner = _outcome(game, game.world)
    else:
        for player, each in roster.items():
            note = "offline" if not each.online else "ready" if each.ready else "not ready"
            status.cards.append(
                Card(game.name(player), player == client.leader, note, None, each, player == me)
            )
    status.banner = status.banner or _banner(game, client, leads, me in roster and not roster[me].ready)
    return status


def _match_cards(game: Game, world: World, roster: dict[int, RosterEntry], me: int | None) -> list[Card]:
    return [
        Card(
            game.name(player),
            player == world.leader,
            "left" if not tank.seated else "" if tank.online else "offline",
            tank.score,
            roster.get(player),
            player == me,
        )
        for player, tank in world.tanks.items()
    ]


def _outcome(game: Game, world: World) -> tuple[str, str] | None:
    if not world.over:
        return None
    seated = [tank for tank in world.tanks.values() if tank.seated]
    best = max((tank.score for tank in seated), default=0)
    winners = [game.name(tank.player) for tank in seated if tank.score == best]
    return f"{winners[0]} wins" if len(winners) == 1 else "A draw", "Press Esc to leave"


def _banner(game: Game, client: Client, leads: bool, unready: bool) -> tuple[str, str] | None:
    leader = "the leader" if client.leader is None else game.name(client.leader)
    banners = {
        "connecting": ("Connecting", "Waiting for the relay"),
        "lobby": ("Lobby", "Press Enter when you are ready" if unready else "Waiting for the others"),
        "paused": ("Paused", "Press P to go on" if leads else f"Waiting for {leader} to go on"),
        "resuming": ("Reconnecting", "Your seat is being held"),
        "ended": ("The match has ended", "Press Esc to leave"),
    }
    if client.state == "running" and client.frames_behind > 60:
        return "Catching up", f"{client.frames_behind:,} frames to go"
    return banners.get(client.state)
