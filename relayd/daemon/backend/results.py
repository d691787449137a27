"""Posts the outbox to the backend. A result leaves the disk only once the backend has accepted it."""

import base64
import hmac
import random
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import httpx
import trio

from relayd.daemon.node import Node

TIMEOUT_S = 10
LONGEST_PAUSE_S = 300
_SCAN_EVERY_S = 1
_AT_ONCE = 4
_IN_HAND = 1000
"""Results with a task and a timer of their own. The rest wait on disk."""
_GAP_S = 0.05
"""After each post: a backend that comes back gets its backlog at a pace that makes no tick late."""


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


class Courier:
    def __init__(self, url: str) -> None:
        """Reads the proxy and certificate variables, and raises whatever httpx makes of bad ones."""
        self._url = url
        self._client = httpx.AsyncClient(timeout=None, headers={"user-agent": "relayd"})
        self._turns = trio.Semaphore(_AT_ONCE)
        self._in_hand: set[str] = set()

    async def run(self, node: Node) -> None:
        self._node = node
        async with self._client, trio.open_nursery() as nursery:
            while True:
                with suppress(OSError):
                    names = await trio.to_thread.run_sync(self._waiting)
                    self._node.result_backlog = len(names)
                    for name in names[:_IN_HAND]:
                        if name not in self._in_hand and len(self._in_hand) < _IN_HAND:
                            self._in_hand.add(name)
                            await nursery.start(self._deliver, self._node.disk.root / "outbox" / name)
                await trio.sleep(_SCAN_EVERY_S)

    def _waiting(self) -> list[str]:
        return [name for name in self._node.disk.names("outbox") if name.endswith(".json")]

    async def _deliver(self, path: Path, task_status: trio.TaskStatus[None]) -> None:
        task_status.started()
        logger, pause_s = self._node.logger, 1
        while True:
            async with self._turns:
                cause = await self._attempt(path)
                await trio.sleep(_GAP_S)
            if not cause:
                break
            logger.count("result_posts", "failed")
            logger.log("warning", "result_failed", match=path.stem, cause=cause, retry_in_s=pause_s)
            await trio.sleep(pause_s * random.uniform(0.75, 1))
            pause_s = min(2 * pause_s, LONGEST_PAUSE_S)
        self._in_hand.remove(path.name)

    async def _attempt(self, path: Path) -> str | None:
        """Returns why the result must be tried again, if it must."""
        try:
            body = await trio.to_thread.run_sync(path.read_bytes)
            headers = signed_headers(path.stem, body, self._node.results_secrets, time.time())
            with trio.fail_after(TIMEOUT_S):
                # The answer's body is never read, so it can be of any size.
                async with self._client.stream("POST", self._url, content=body, headers=headers) as answer:
                    if not answer.is_success:
                        return f"HTTP {answer.status_code}"
            await trio.to_thread.run_sync(path.unlink)
        except FileNotFoundError:
            return None
        except trio.TooSlowError:
            return f"no answer in {TIMEOUT_S} s"
        except Exception as error:
            # Sockets, TLS, name look-ups and HTTP each have their own errors, and none may end the process.
            return f"{type(error).__name__}: {error}"
        self._node.logger.count("result_posts", "accepted")
        self._node.logger.log("info", "result_delivered", match=path.stem)
        return None
