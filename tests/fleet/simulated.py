"""Several relay cores in the simulator, around one directory that can be slow, away or emptied."""

import types
from collections import deque
from functools import partial

from relayd.core.directory.fleet import Fleet
from relayd.core.directory.interface import CALL_S, DirectoryError, Lifetimes
from relayd.core.directory.memory import MemoryDirectory
from relayd.core.path import Path
from relayd.core.policy import Policy
from relayd.testing import Simulator
from relayd.testing.host import Host
from relayd.testing.simulator import ADDRESS, Endpoint, SimulatedClient


@types.coroutine
def sleep(seconds):
    yield seconds


class RemoteDirectory:
    def __init__(self, net):
        self.rtt_s = 0.001
        self.away = False
        self.calls = []
        self.on_call = lambda name, *arguments: None
        """Runs once a call has taken effect, before its answer is on its way."""
        self._net = net
        self.empty()

    def empty(self):
        self._directory = MemoryDirectory(lambda: self._net.now, Lifetimes())

    def __getattr__(self, name):
        return partial(self._call, name)

    async def _call(self, name, *arguments):
        self.calls.append(name)
        if self.away:
            await sleep(CALL_S)
            raise DirectoryError("no answer")
        await sleep(self.rtt_s / 2)
        answer = await getattr(self._directory, name)(*arguments)
        self.on_call(name, *arguments)
        await sleep(self.rtt_s / 2)
        return answer


class SimulatedNode(Host):
    def __init__(self, net, address):
        self.address = address
        self._net = net
        super().__init__(net.timeline, net.random, Policy(net.relay.policy.secrets), net.send_down)

    def _fleet(self):
        net, jobs = self._net, deque()
        self._jobs = jobs

        def run(job):
            jobs.append(job())
            if len(jobs) == 1:
                net.call_later(0, partial(self._step, jobs))

        return Fleet(net.directory, self.address, lambda: net.now, run)

    def kill(self):
        super().kill()
        while self._jobs:
            self._jobs.pop().close()

    def _step(self, jobs):
        wait_s = self._stalled_until - self._net.now
        if jobs and wait_s <= 0:
            try:
                wait_s = jobs[0].send(None)
            except StopIteration:
                jobs.popleft()
            self.wake()
        if jobs:
            self._net.call_later(max(wait_s, 0), partial(self._step, jobs))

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
            self._carry(self._ways[0], partial(node.deliver, (data, Path("udp", *self.address, address))))
        self._simulator.observe(data, self.address, True)

    def deliver(self, data, source):
        if self.down:
            self._carry(self._ways[1], partial(self._arrive, data, source))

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
