/** When a WebSocket is opened, written to and replaced, with a stand-in for the platform's. */

import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { DatagramKind } from "../dist/protocol/codes.js";
import { prefix } from "../dist/protocol/datagrams.js";
import { SocketTransport } from "../dist/transport/sockets.js";
import { WebSocketRoute } from "../dist/transport/websocket.js";
import type { Loose } from "./support.ts";

const [HELLO, JOIN, UP] = [prefix(DatagramKind.HELLO), prefix(DatagramKind.JOIN), prefix(DatagramKind.UP)];

function start(context: TestContext) {
  const [sockets, heard]: [Loose[], unknown[]] = [[], []];
  class Socket {
    static OPEN = 1;
    readyState = 0;
    bufferedAmount = 0;
    sent: Uint8Array[] = [];
    onopen = () => {};
    constructor() {
      sockets.push(this);
    }
    open() {
      this.readyState = Socket.OPEN;
      this.onopen();
    }
    send(data: Uint8Array) {
      this.sent.push(data);
    }
    close() {
      this.readyState = 3;
    }
  }
  const real = WebSocket;
  Object.assign(globalThis, { WebSocket: Socket });
  context.after(() => Object.assign(globalThis, { WebSocket: real }));
  const route = new WebSocketRoute("ws://relay.invalid", {
    arrived: (data) => heard.push(data),
    failed: (trouble) => heard.push(trouble),
  });
  return { route, sockets, heard };
}

test("a HELLO waits for the socket to open, and an UP does not", (context) => {
  for (const [datagram, sent] of [
    [HELLO, [HELLO]],
    [UP, []],
  ] as const) {
    const { route, sockets } = start(context);
    route.send(datagram, 0);
    sockets[0].open();
    assert.deepEqual(sockets[0].sent, sent);
  }
});

test("what a slow socket has no room for is dropped, and so is text", (context) => {
  const { route, sockets, heard } = start(context);
  route.send(UP, 0);
  sockets[0].open();
  sockets[0].bufferedAmount = 32 * 1024 - 1;
  route.send(UP, 0.1);
  sockets[0].bufferedAmount = 32 * 1024;
  route.send(UP, 0.2);
  sockets[0].onmessage({ data: "text" });
  sockets[0].onmessage({ data: UP.buffer });
  assert.deepEqual([sockets[0].sent, heard], [[UP], [UP]]);
});

test("a message of 1,200 bytes arrives, and a longer one is dropped", (context) => {
  const { sockets } = start(context);
  const transport = new SocketTransport();
  context.after(() => transport.close());
  transport.send(HELLO, "ws://relay.invalid");
  sockets[0].open();
  for (const size of [1201, 1200]) sockets[0].onmessage({ data: new ArrayBuffer(size) });
  assert.deepEqual(transport.receive(), [[new Uint8Array(1200), "ws://relay.invalid"]]);
});

test("the wait before another attempt doubles, up to a second", (context) => {
  const { route, sockets, heard } = start(context);
  const openedAtMs = [];
  for (let ms = 0; ms < 4000; ms++) {
    route.send(HELLO, ms / 1000);
    if (sockets.length === openedAtMs.length) continue;
    openedAtMs.push(Math.round(ms / 10) * 10);
    sockets.at(-1).onclose();
  }
  assert.deepEqual(openedAtMs, [0, 50, 150, 350, 750, 1550, 2550, 3550]);
  assert.match(String(heard[0]), /did not open/);
});

test("a socket is replaced after 3 s of sending with no answer, but not for a slow JOIN or a stalled game", (context) => {
  const { route, sockets } = start(context);
  route.send(HELLO, 0);
  sockets[0].open();
  for (let now = 0; now < 8; now += 0.25) route.send(JOIN, now);
  for (let now = 60; now < 62.6; now += 0.25) route.send(UP, now);
  assert.equal(sockets.length, 1);
  route.send(UP, 63);
  assert.deepEqual([sockets.length, sockets[0].readyState], [2, 3]);
});
