"""Several relay cores in the simulator, around one directory that can be slow, away or emptied."""

from functools import partial

from relayd.core.directory.interface import CALL_S, DirectoryError, Fleet, Lifetimes
from relayd.core.directory.memory import MemoryDirectory
from relayd.core.path import Path
from relayd.core.policy import Policy
from relayd.testing import Simulator
from relayd.testing.host import Host
from relayd.testing.simulator import ADDRESS, Endpoint, SimulatedClient


class RemoteDirectory:
    def __init__(self, net):
        self.rtt_s = 0.001
        self.away = False
        self.exchanges = 0
        self.questions = []
        self.on_question = lambda question: None
        """Runs once a question has taken effect, before its answer is on its way."""
        self._net = net
        self.empty()

    def empty(self):
        self._directory = MemoryDirectory(Lifetimes())

    def send(self, done, update, questions):
        self.exchanges += 1
        self.questions += questions
        if self.away:
            self._net.call_later(CALL_S, partial(done, DirectoryError("no answer")))
        else:
            self._net.call_later(self.rtt_s / 2, partial(self._arrive, done, update, questions))

    def _arrive(self, done, update, questions):
        reply = self._directory.exchange(update, questions, self._net.now)
        for question in questions:
            self.on_question(question)
        self._net.call_later(self.rtt_s / 2, partial(done, reply))


class SimulatedNode(Host):
    def __init__(self, net, address):
        self.address = address
        self._net = net
        super().__init__(net.timeline, net.random, Policy(net.relay.policy.secrets), net.send_down)

    def _fleet(self):
        return Fleet(self.address, self._send_exchange)

    def _send_exchange(self, update, questions):
        self._net.directory.send(partial(self._hear, self.core), update, questions)

    def _hear(self, core, reply):
        if (wait_s := self._stalled_until - self._net.now) > 0:
            self._net.call_later(wait_s, partial(self._hear, core, reply))
        elif core is self.core:
            core.directory_replied(reply, self._net.now)
            self.wake()

    @property
    def rooms(self):
        return [room.id for room in self.core.rooms()]


class FleetEndpoint(Endpoint):
    """For it, the simulator's one address leads to the node `via`."""

    def __init__(self, net, via, link):
        super().__init__(net, link)
        self._via = via

    def send(self, data, address=ADDRESS):
        node = self._via if address == ADDRESS else self._simulator.routes.get(address)
        if self.up and node:
            self._carry(
                self._ways[0], len(data), partial(node.deliver, (data, Path("udp", *self.address, address)))
            )
        self._simulator.observe(data, self.address, True)

    def deliver(self, data, source):
        if self.down:
            self._carry(self._ways[1], len(data), partial(self._arrive, data, source))

    def _arrive(self, data, source):
        self._buffer.append((data, source))
        self.on_datagram()


class SimulatedFleet(Simulator):
    def __init__(self, size=3, **keywords):
        super().__init__(**keywords)
        self.relay.kill()
        self.directory = RemoteDirectory(self)
        self.nodes = [SimulatedNode(self, f"node-{number}.invalid:7777") for number in range(size)]
        self.routes = {node.address: node for node in self.nodes}
        self.run(0.1)

    def endpoint(self, via):
        return FleetEndpoint(self, via, self.link)

    def connect(self, via, **arguments):
        return SimulatedClient(self, self.endpoint(via), None, None, **arguments)

    def join(self, via, **arguments):
        """Returns the client once it has its answer."""
        client = self.connect(via, **arguments)
        self.run_until(lambda: client.state != "connecting")
        return client

    def owners(self, room):
        return [node for node in self.nodes if node.core and room in node.rooms]

    def send_down(self, datagram):
        data, path = datagram
        address, source = (path.host, path.port), path.route
        self.observe(data, address, False)
        self._endpoints[address].deliver(data, source)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for node in self.nodes:
            node.kill()
