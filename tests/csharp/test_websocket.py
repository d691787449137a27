"""The runtime's WebSocket on a real relay, and one that a web build supplies."""

import socket
from contextlib import suppress

import pytest
from websockets.frames import Frame, Opcode
from websockets.server import ServerProtocol

from relayd import Client
from relayd.bots.tickets import fresh_ticket
from relayd.testing.simulator import URL, Endpoint
from tests.ports.remote import PagedClient, RemoteClient, as_json
from tests.support import SECRET, play_until

PATIENT = {"offline_after_s": 30, "tick_rate": 60}


def test_a_match_with_a_python_client_on_udp_through_a_restart(either, start_relay, secret_file):
    relay, options = start_relay("--secret-file", secret_file, websocket=True), {"rematch": True} | PATIENT
    tickets = [fresh_ticket(SECRET, player, room="duel") for player in (1, 2)]
    ours = RemoteClient(either, relay.ws_address, ticket=tickets[0], options=options)
    with Client(relay.address, ticket=tickets[1], options=options) as theirs:
        frames = {ours: [], theirs: []}
        for stage in 1, 2:
            ours.set_input(stage)
            ours.send_command(bytes([stage]) * 500)
            play_until(
                frames, lambda x=stage: any(each.move_x == x for f in frames[theirs] for each in f.inputs)
            )
            if stage == 1:
                assert [room["room"] for room in either.ask("ListRooms", relay.ws_address, 9)] == ["duel"]
                relay.kill()
                relay.start()
        for client in frames:
            client.report_result(b"a draw")
        play_until(frames, lambda: all(client.state == "ended" for client in frames))

    assert frames[ours] == [as_json(frame) for frame in frames[theirs]]
    assert (ours.transport, ours.encrypted, ours.stats()["resumes"] > 0) == ("websocket", True, True)
    ours.id = either.ask("Rematch", ours.id)
    play_until({ours: []}, lambda: ours.state == "lobby")


def test_a_join_falls_back_from_a_silent_udp_port(mono, start_relay):
    relay = start_relay(websocket=True)
    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 0))
        client = RemoteClient(mono, [f"127.0.0.1:{silent.getsockname()[1]}", relay.ws_address], player=1)
        play_until({client: []}, lambda: client.state == "lobby")
    assert client.transport == "websocket"


@pytest.mark.limit
@pytest.mark.parametrize(
    ("sent", "code"),
    [
        ([Frame(Opcode.BINARY, bytes(1200)), Frame(Opcode.CLOSE, (1001).to_bytes(2))], 1000),
        ([Frame(Opcode.TEXT, b"text")], 1003),
        ([Frame(Opcode.BINARY, bytes(1201))], 1009),
        ([], 1000),
    ],
    ids=["closed", "text", "oversized", "disposed"],
)
def test_a_websocket_ends_with_a_close_frame(either, sent, code):
    protocol = ServerProtocol()

    def accepted():
        with suppress(BlockingIOError):
            ends.append(listener.accept()[0])
        return ends

    def closed():
        with suppress(BlockingIOError):
            protocol.receive_data(data := ends[0].recv(4096, socket.MSG_DONTWAIT))
            assert data, "it hung up with no Close frame"
        for event in protocol.events_received():
            if not isinstance(event, Frame):
                protocol.send_response(protocol.accept(event))
                ends[0].sendall(b"".join(protocol.data_to_send()))
            elif not heard:
                heard.append(event)
                for frame in sent:
                    ends[0].sendall(frame.serialize(mask=False))
                if not sent:
                    either.ask("DisposeAll")
        return protocol.close_rcvd

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        ends, heard = [], []
        client = RemoteClient(either, f"ws://127.0.0.1:{listener.getsockname()[1]}", player=1)
        play_until({client: []}, accepted)
        with ends[0]:
            play_until({client: []}, lambda: closed() or heard)
            play_until({client: []} if sent else {}, closed)
    assert protocol.close_rcvd.code == code


class Page:
    """Joins each WebSocket that the client opens to the simulator's relay."""

    def __init__(self, program, net, client):
        self.program, self.net, self.client = program, net, client
        self.ends = []

    def poll(self, **_):
        for index, each in enumerate(self.program.ask("TakeSockets")):
            if index == len(self.ends):
                self.ends.append(Endpoint(self.net, self.net.link))
                self.program.ask("OnOpen", index)
            for data in each["sent"]:
                self.ends[index].send(bytes.fromhex(data), each["url"])
            for data, _ in self.ends[index].receive():
                self.program.ask("OnMessage", index, data)
        self.net.run(0.01)
        return self.client.poll()


def test_a_web_builds_own_socket_joins_is_replaced_when_it_closes_and_leaves_with_no_thread(mono, net):
    theirs = net.connect(room="duel", player=2, options=PATIENT)
    ours = PagedClient(mono, URL, room="duel", player=1, options=PATIENT)
    page, frames = Page(mono, net, ours), []
    play_until({page: frames}, lambda: len(frames) > 10)

    mono.ask("OnClose", 0, "the network changed")
    ours.send_command(b"again")
    play_until({page: frames}, lambda: any(frame["commands"] for frame in frames))
    assert mono.ask("TakeSockets")[0]["disposed"]

    ours.start_leaving()
    play_until({page: frames}, lambda: ours.state == "closed")
    net.run(0.2)
    assert (ours.error, [each.player for each in theirs.roster]) == (None, [2])
    assert frames == [as_json(frame) for frame in theirs.frames[: len(frames)]]
