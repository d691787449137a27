"""Moves datagrams between a transport and a session. It is all the I/O that a client does."""

from collections import Counter

from relayd.client.core.session import Session
from relayd.client.transport import Transport, network_of


class Driver:
    def __init__(self, transport: Transport, from_tick: int) -> None:
        self.transport = transport
        self.session = Session(network_of(transport)._replace(send=self._send), from_tick)
        self.closed = False
        self.pumped_at = transport.now()
        self.traffic: Counter[str] = Counter()

    def pump(self) -> None:
        session, transport, traffic = self.session, self.transport, self.traffic
        self.pumped_at = now = transport.now()
        for data, path in transport.receive():
            traffic["datagrams_received"] += 1
            traffic["bytes_received"] += len(data)
            session.receive(data, path, now)
        session.handle_timer(now)
        if not session.active:
            transport.close()

    def _send(self, data: bytes, path: str) -> None:
        self.traffic["datagrams_sent"] += 1
        self.traffic["bytes_sent"] += len(data)
        self.transport.send(data, path)

    def go_on_leaving(self) -> bool:
        """One step of giving the seat up. False once it is over, and the driver closed."""
        if not self.closed:
            self.session.leave(self.transport.now())
            self.pump()
        if not self.session.active:
            self.close()
        return not self.closed

    def close(self) -> None:
        self.closed = True
        self.session.stop()
        self.transport.close()
