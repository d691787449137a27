"""The two routes. Nothing here imports relayd: any language with a JWT library and HMAC can do the same."""

import base64
import hmac
import secrets
import sqlite3
import time

import jwt
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route


def make_app(secret: str, database: sqlite3.Connection) -> Starlette:
    database.execute("CREATE TABLE IF NOT EXISTS players (id INTEGER PRIMARY KEY, name TEXT)")
    database.execute("CREATE TABLE IF NOT EXISTS results (match_id TEXT PRIMARY KEY, result TEXT)")

    async def mint_ticket(request: Request) -> Response:
        room, name = request.query_params.get("room", ""), request.query_params.get("name", "")
        if not 0 < len(room.encode()) <= 64 or len(name.encode()) > 64:
            return PlainTextResponse("give a room and perhaps a name, each of at most 64 bytes", 400)
        with database:  # Everyone is a new guest here. Your backend takes the player from its own login.
            player = database.execute("INSERT INTO players (name) VALUES (?)", [name]).lastrowid
        now = int(time.time())
        claims = {"sub": str(player), "scope": "room:join", "room": room, "data": name}
        ticket = jwt.encode(
            claims | {"jti": secrets.token_hex(16), "iat": now, "exp": now + 60}, secret, "HS256"
        )
        return PlainTextResponse(ticket)

    async def take_result(request: Request) -> Response:
        match_id, sent_at = (request.headers.get(f"webhook-{name}", "") for name in ("id", "timestamp"))
        body = await request.body()
        digest = hmac.digest(secret.encode(), f"{match_id}.{sent_at}.".encode() + body, "sha256")
        offered = request.headers.get("webhook-signature", "").encode().split()
        if not any(hmac.compare_digest(each, b"v1," + base64.b64encode(digest)) for each in offered):
            return PlainTextResponse("wrong signature", 401)
        if abs(time.time() - int(sent_at)) > 300:
            return PlainTextResponse("the timestamp is over 5 minutes off", 401)
        with database:  # A result may come twice, so award prizes only in the transaction that stores it.
            if database.execute(
                "INSERT OR IGNORE INTO results VALUES (?, ?)", [match_id, body.decode()]
            ).rowcount:
                print(body.decode(), flush=True)
        return Response(status_code=204)

    routes = {"/tickets": mint_ticket, "/results": take_result}
    return Starlette(routes=[Route(path, handler, methods=["POST"]) for path, handler in routes.items()])
