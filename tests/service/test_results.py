import base64
import hmac
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.service.support import Players, logged, metric, request, wait_for
from tests.support import SECRET


class Backend(ThreadingHTTPServer):
    """Holds its port, and refuses connections until `come_up`. A `status` of None never answers."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.server_bind()
        self.url = f"http://user:hunter2@127.0.0.1:{self.server_port}/results?key=hunter2"
        self.status, self.posts, self.done = 204, [], threading.Event()

    def come_up(self):
        self.server_activate()
        self.timeout = 0.05
        self.thread = threading.Thread(target=self._serve)
        self.thread.start()

    def _serve(self):
        while not self.done.is_set():
            self.handle_request()

    def heard(self, status):
        return {headers["webhook-id"] for answered, headers, _ in self.posts if answered == status}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        status = self.server.status
        self.server.posts.append((status, self.headers, self.rfile.read(int(self.headers["content-length"]))))
        if status:
            self.send_response(status)
            self.end_headers()
        else:
            self.server.done.wait()

    def log_message(self, *_):
        pass


@pytest.fixture
def backend():
    with Backend() as server:
        yield server
        server.done.set()
        server.thread.join()


def signed_by(secret, headers, body):
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    signature = base64.b64encode(hmac.digest(secret.encode(), signed, "sha256")).decode()
    recent = abs(time.time() - int(headers["webhook-timestamp"])) < 300
    return recent and f"v1,{signature}" in headers["webhook-signature"].split()


def abort_a_room(relay):
    request(relay, "PUT", "/v1/rooms/unused")
    return request(relay, "DELETE", "/v1/rooms/unused").json()["match_id"]


def test_every_result_arrives_through_an_outage_and_a_restart(start_relay, backend, secret_file):
    relay = start_relay("--results-url", backend.url, "--secret-file", secret_file, "--log-format", "json")
    played = Players(relay.address, secret=SECRET).play().end()
    wait_for(lambda: logged(relay, "result_failed"))
    assert metric(relay, "result_backlog") == 1

    backend.status = None
    backend.come_up()
    matches = {played.match_id, abort_a_room(relay)}
    wait_for(lambda: backend.heard(None) == matches)
    matches.add(Players(relay.address, secret=SECRET).play().end().match_id)

    relay.kill()
    backend.status = 500
    relay.start()
    wait_for(lambda: backend.heard(500) == matches)
    backend.status = 204
    wait_for(lambda: metric(relay, "result_backlog") == 0)

    assert backend.heard(204) == matches
    assert all(signed_by(SECRET, headers, body) for _, headers, body in backend.posts)
    assert backend.posts[0][1]["authorization"] == "Basic " + base64.b64encode(b"user:hunter2").decode()
    bodies = {headers["webhook-id"]: json.loads(body) for _, headers, body in backend.posts}
    assert bodies[played.match_id]["digest"] == f"{played.digest:08x}"
    assert "hunter2" not in relay.log_file.read_text()


def test_results_have_secrets_of_their_own_if_given(start_relay, backend, secret_file, tmp_path):
    own = [f"a secret for results alone, number {number}" for number in (1, 2)]
    for number, secret in enumerate(own):
        (tmp_path / str(number)).write_text(secret)
    backend.come_up()
    env = {"RELAYD_RESULTS_SECRET_FILE": f"{tmp_path}/0,{tmp_path}/1"}
    abort_a_room(start_relay("--results-url", backend.url, "--secret-file", secret_file, env=env))

    _, headers, body = wait_for(lambda: backend.posts)[0]
    assert [signed_by(secret, headers, body) for secret in (*own, SECRET)] == [True, True, False]


def test_a_drain_waits_for_the_outbox(start_relay, backend):
    backend.status = 503
    backend.come_up()
    relay = start_relay("--results-url", backend.url, "--log-format", "json")
    match_id = abort_a_room(relay)
    request(relay, "POST", "/v1/drain")

    wait_for(lambda: len(backend.posts) >= 2)
    backend.status = 200

    assert relay.process.wait(60) == 0
    assert backend.heard(200) == {match_id}
    assert [(line["cause"], line["retry_in_s"]) for line in logged(relay, "result_failed")][:2] == [
        ("HTTP 503", 1),
        ("HTTP 503", 2),
    ]
    assert signed_by((relay.state_dir / "results-secret").read_text().strip(), *backend.posts[-1][1:])


def test_a_missing_certificate_file_stops_the_start(start_relay, tmp_path):
    with pytest.raises(RuntimeError, match=r"Error: results_url .* SSL_CERT_FILE"):
        start_relay("--results-url", "https://127.0.0.1:1", env={"SSL_CERT_FILE": str(tmp_path / "absent")})
