"""A client that takes the handshake one datagram at a time."""

import jwt

from relayd.testing.simulator import Endpoint
from relayd_protocol import handshake
from relayd_protocol.codes import DatagramKind, Method
from relayd_protocol.handshake import Challenge, Join
from relayd_protocol.keys import OPEN_SECRET, connection_keys
from relayd_protocol.tickets import split_ticket
from tests.support import SECRET


class Caller:
    def __init__(self, net, ticket=None, endpoint=None, **fields):
        self.net = net
        self.endpoint = endpoint or Endpoint(net, net.link)
        self.secret, method = OPEN_SECRET, Method.OPEN
        if ticket:
            (fields["ticket"], self.secret), method = split_ticket(ticket), Method.TICKET
        self.fields = {"instance": net.random.randbytes(16), "method": method, "room": "room"} | fields

    def exchange(self, data):
        """The answers, without the datagrams of any connection."""
        self.endpoint.send(data)
        self.net.run(0.05)
        return [data for data, _ in self.endpoint.receive() if data[3] != DatagramKind.DOWN]

    def hello(self):
        [answer] = self.exchange(handshake.encode_hello(self.net.random.randbytes(16)))
        return Challenge.decode(answer)

    def sealed_join(self, challenge=None):
        challenge = challenge or self.hello()
        self.keys = connection_keys(self.secret, challenge.client_nonce, challenge.server_nonce)
        return self.keys.up.seal(Join(**self.fields).encode(challenge))

    def join(self):
        [answer] = self.exchange(self.sealed_join())
        return answer


def outcome(answer):
    """WELCOME, or a refusal's code."""
    refused = answer[3] == DatagramKind.REFUSED
    return handshake.decode_refusal(answer).code if refused else DatagramKind(answer[3]).name


def join(net, **arguments):
    """A real client, once it has its answer and the room's first records."""
    client = net.connect(**arguments)
    net.run_until(lambda: client.state != "connecting")
    return client


def mint(net, secret=SECRET, off_s=0, life_s=60, **claims):
    """As a backend would, with its own library and its own clock. A claim of None is left out."""
    now = int(net.relay.wall_clock()) + off_s
    usual = {"sub": "7", "scope": "room:join", "jti": net.random.randbytes(8).hex(), "room": "room"}
    claims = usual | {"iat": now, "exp": now + life_s} | claims
    return jwt.encode({name: value for name, value in claims.items() if value is not None}, secret)


def rooms(net):
    return [room.id for room in net.relay.core.rooms()]


def drops(net):
    return {label: count for (name, label), count in net.relay.monitor.counts.items() if name == "drops"}


def tap(net, *kinds):
    """A list that fills with the datagrams of these kinds, or of all."""
    seen = []

    def note(data, *_):
        if not kinds or data[3] in kinds:
            seen.append(data)

    net.taps.append(note)
    return seen
