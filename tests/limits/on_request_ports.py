"""The limits of the C# and TypeScript clients, which CI has no time for. `tools/try-limits` runs them."""

from functools import partial

import pytest

from tests.ports.conftest import built, mono, programs
from tests.ports.remote import SimulatedClient

__all__ = ["built", "mono", "programs"]

pytestmark = pytest.mark.limit


def test_frames_that_are_not_polled(net, mono):
    options = {"min_players": 1, "tick_rate": 120}
    python = net.connect(
        room="room", player=1, options=options, poll_hz=10, loop=lambda client: client.pump()
    )
    net.run(1)
    csharp = SimulatedClient(mono, net, room="room", role="spectator", poll_hz=10)
    csharp.poll = partial(csharp.poll, max_frames=1)
    net.run(80)
    assert len(python.poll(10_000)) > 80 * 120
    csharp.poll = partial(csharp.poll, max_frames=10_000)
    net.run(5)
    assert max(len(turn["frames"]) for turn in csharp.turns) == 4096
    ticks = [frame["tick"] for frame in csharp.frames]
    assert ticks == list(range(len(ticks))) and len(ticks) > 85 * 120
