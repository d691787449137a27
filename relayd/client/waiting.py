"""How a client waits under trio."""

import trio

from relayd.client.transport import Transport, UdpTransport

_LONGEST_WAIT_S = 0.03
"""Another task may queue a command or close the client meanwhile."""
_BLIND_WAIT_S = 0.005


async def wait_for_work(transport: Transport, deadline: float) -> None:
    """Returns at the deadline, or as soon as there is a datagram to read."""
    timeout_s = min(max(deadline - transport.now(), 0), _LONGEST_WAIT_S)
    sockets = transport.sockets if isinstance(transport, UdpTransport) else []
    if len(sockets) == 1 and timeout_s:
        with trio.move_on_after(timeout_s):
            await trio.lowlevel.wait_readable(sockets[0])
    else:
        await trio.sleep(min(timeout_s, _BLIND_WAIT_S))
