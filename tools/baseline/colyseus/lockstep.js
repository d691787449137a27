// The leanest lockstep room on Colyseus under the standard load (rooms of 10, 30 Hz, loopback).
// In a copy of this folder: npm install && node lockstep.js PLAYERS SECONDS
import { fork } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";

const SEATS = 10, RATE = 30;

// setInterval drifts, which would flatter the peer with fewer ticks.
function everyTick(work) {
  let due = performance.now();
  (function step() { work(); due += 1000 / RATE; setTimeout(step, Math.max(0, due - performance.now())); })();
}

async function serve() {
  const { Room, Server } = await import("@colyseus/core");
  const { WebSocketTransport } = await import("@colyseus/ws-transport");
  class Lockstep extends Room {
    maxClients = SEATS;
    patchRate = null;
    onCreate() {
      let inputs = [];
      this.onMessageBytes(1, (_client, input) => inputs.push(input));
      everyTick(() => { this.broadcastBytes(1, Buffer.concat([Buffer.alloc(12), ...inputs]), {}); inputs = []; });
    }
  }
  const transport = new WebSocketTransport();
  const server = new Server({ transport, greet: false });
  server.define("lockstep", Lockstep);
  await server.listen(0, "127.0.0.1");
  process.on("message", () => process.send({ ...process.cpuUsage(), rss: process.memoryUsage.rss() }));
  process.on("disconnect", () => process.exit());
  process.send(transport.server.address().port);
}

async function load(players, seconds) {
  const { Client } = await import("@colyseus/sdk");
  const server = fork(import.meta.filename, ["serve"]);
  const usage = async () => (server.send("usage"), (await once(server, "message"))[0]);
  const [port] = await once(server, "message");
  let frames = 0;
  const rooms = [];
  for (let p = 0; p < players; p++) {
    const room = await new Client(`http://127.0.0.1:${port}`).joinOrCreate("lockstep");
    room.onMessage(1, () => frames++);
    rooms.push(room);
  }
  for (let p = 0; p < players; p += SEATS) {
    const seats = rooms.slice(p, p + SEATS);
    everyTick(() => seats.forEach((room) => room.sendBytes(1, new Uint8Array(10))));
    await sleep(1);
  }
  await sleep(2000);
  const before = await usage(), framesBefore = frames;
  await sleep(seconds * 1000);
  const after = await usage(), expected = players * seconds * RATE;
  console.log(JSON.stringify({
    players,
    cpu_us_per_player_tick: +((after.user + after.system - before.user - before.system) / expected).toFixed(2),
    delivered: +((frames - framesBefore) / expected).toFixed(4),
    rss_mb: Math.round(after.rss / 2 ** 20),
  }));
  server.kill("SIGKILL");
  process.exit();
}

await (process.argv[2] === "serve" ? serve() : load(+process.argv[2], +process.argv[3]));
