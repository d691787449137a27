"""Posts the outbox to the backend. A result leaves the disk only once the backend has accepted it."""

import base64
import heapq
import hmac
import math
import random
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import cached_property

import httpx
import trio

from relayd.daemon.backend.client import describe, open_client, trusted_certificates
from relayd.daemon.node import Node

TIMEOUT_S = 10
LONGEST_PAUSE_S = 300
_SCAN_EVERY_S = 1
_NEW_AT_ONCE = 32
_RETRIES_AT_ONCE = 4
_GAP_S = 1 / 80
"""Between a lane's posts: a backend that comes back gets its backlog at a pace that makes no tick late."""


def signed_headers(match_id: str, body: bytes, secrets: Iterable[str], now: float) -> dict[str, str]:
    """As in the Standard Webhooks specification, with one signature for each secret."""
    signed = f"{match_id}.{int(now)}.".encode() + body
    digests = (hmac.digest(secret.encode(), signed, "sha256") for secret in secrets)
    return {
        "content-type": "application/json",
        "webhook-id": match_id,
        "webhook-timestamp": str(int(now)),
        "webhook-signature": " ".join(f"v1,{base64.b64encode(digest).decode()}" for digest in digests),
    }


class _Lane:
    """Of the results that are due, posts first the one that has waited for the shortest pause.

    So a result that has failed once is not kept behind those that always fail.
    """

    def __init__(self, at_once: int) -> None:
        self._pausing: list[tuple[float, float, str]] = []
        self._due: list[tuple[float, str]] = []
        self._slots = trio.Semaphore(at_once)
        self._idle = trio.CancelScope()

    def add(self, match_id: str, pause_s: float = 0) -> None:
        heapq.heappush(self._pausing, (trio.current_time() + pause_s, pause_s, match_id))
        self._idle.cancel()

    async def run(self, post: Callable[[str], Awaitable[None]]) -> None:
        async def post_and_free_slot(match_id: str) -> None:
            await post(match_id)
            self._slots.release()

        async with trio.open_nursery() as nursery:
            while True:
                await self._slots.acquire()
                nursery.start_soon(post_and_free_slot, await self._next())
                await trio.sleep(_GAP_S)

    async def _next(self) -> str:
        while True:
            while self._pausing and self._pausing[0][0] <= trio.current_time():
                heapq.heappush(self._due, heapq.heappop(self._pausing)[1:])
            if self._due:
                return heapq.heappop(self._due)[1]
            with trio.CancelScope() as self._idle:
                await trio.sleep_until(self._pausing[0][0] if self._pausing else math.inf)


class ResultPoster:
    """New results have a lane of their own, so that those which keep failing delay none of them."""

    def __init__(self, url: str) -> None:
        """Raises OSError if the certificates cannot be read."""
        self._url = url
        self._certificates = trusted_certificates()
        self._new, self._retries = _Lane(_NEW_AT_ONCE), _Lane(_RETRIES_AT_ONCE)
        self._pauses_s: dict[str, int] = {}
        """For every result in hand, how long it will wait after its next failure."""

    @cached_property
    def _client(self) -> httpx.AsyncClient:
        """Made for the first post, so that a bad proxy variable fails the posts and not the relay."""
        return open_client(self._url, self._certificates)

    async def run(self, node: Node) -> None:
        self._node = node
        async with trio.open_nursery() as nursery:
            for lane in (self._new, self._retries):
                nursery.start_soon(lane.run, self._deliver)
            await self._scan(self._retries)  # the last process has tried these, or most of them
            while True:
                await trio.sleep(_SCAN_EVERY_S)
                await self._scan(self._new)

    async def _scan(self, lane: _Lane) -> None:
        found = set(self._node.relay.unposted_results())
        with suppress(OSError):
            found |= await trio.to_thread.run_sync(self._in_outbox)
        self._node.result_backlog = len(found)
        for match_id in found - self._pauses_s.keys():
            self._pauses_s[match_id] = 1
            lane.add(match_id)

    def _in_outbox(self) -> set[str]:
        return {name.removesuffix(".json") for name in self._node.disk.names("outbox")}

    async def _deliver(self, match_id: str) -> None:
        pause_s, logger = self._pauses_s[match_id], self._node.logger
        if cause := await self._attempt(match_id):
            logger.count("result_posts", "failed")
            logger.note("warning", "result_failed", match=match_id, cause=cause, retry_in_s=pause_s)
            self._pauses_s[match_id] = min(2 * pause_s, LONGEST_PAUSE_S)
            self._retries.add(match_id, pause_s * random.uniform(0.75, 1))
        else:
            del self._pauses_s[match_id]

    async def _attempt(self, match_id: str) -> str | None:
        """Returns why the result must be tried again, if it must."""
        node, name = self._node, f"outbox/{match_id}.json"
        try:
            in_memory = node.relay.unposted_results().get(match_id)
            body = in_memory or await trio.to_thread.run_sync(node.disk.load, name)
            headers = signed_headers(match_id, body, node.results_secrets, time.time())
            with trio.fail_after(TIMEOUT_S):
                # The answer's body is never read, so it can be of any size.
                async with self._client.stream("POST", self._url, content=body, headers=headers) as answer:
                    if not answer.is_success:
                        return f"HTTP {answer.status_code}"
            node.relay.note_delivered(match_id)
            # A read-only disk refuses to remove even a file that it does not have.
            if not in_memory or node.disk.exists(name):
                await trio.to_thread.run_sync(node.disk.remove, name)
        except FileNotFoundError:
            return None
        except trio.TooSlowError:
            return f"no answer in {TIMEOUT_S} s"
        except Exception as error:
            # Sockets, TLS, name look-ups and HTTP each have their own errors, and none may end the process.
            return f"{type(error).__name__}: {describe(error)}"
        node.logger.count("result_posts", "accepted")
        node.logger.note("info", "result_delivered", match=match_id)
        return None
