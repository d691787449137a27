/** The client core's whole boundary: `receive` and `handleTimer`. */

import type { NodeAddresses } from "../protocol/address.js";
import { DatagramKind, DownItem } from "../protocol/codes.js";
import {
  type Down,
  decodeClose,
  decodeDown,
  decodeEcho,
  decodeHeartbeat,
  isSealed,
  kindOf,
} from "../protocol/datagrams.js";
import { DecodeError, RelayError } from "../protocol/errors.js";
import { decodeDesync } from "../protocol/events.js";
import { decodeNode, decodeNodes, type ResumeToken } from "../protocol/handshake.js";
import { decodePiece } from "../protocol/lanes.js";
import { decodeOptions } from "../protocol/options.js";
import { Reader } from "../protocol/wire.js";
import type { Connection } from "./connection.js";
import { autoResume, type Credentials } from "./credentials.js";
import { Donor } from "./donor.js";
import { Fetcher } from "./fetcher.js";
import { Joining } from "./joining.js";
import { Messenger } from "./messenger.js";
import type { Network } from "./network.js";
import { Parcels } from "./parcels.js";
import { Replica } from "./replica.js";
import { Sender } from "./sender.js";
import { Wakeups } from "./wakeups.js";

const SILENCE_S = 1.5;
const FLUSH_S = 3;
const GOODBYE_S = 1.5;
const SPARE_PATIENCE_S = 10;
/** A heartbeat that is read longer than this after our last UP has waited for a game that was not polling. */
const FRESH_HEARTBEAT_S = 0.25;

/** One stay in a room, over as many connections as it takes. */
export class Session {
  readonly replica: Replica;
  readonly donor: Donor;
  readonly fetcher: Fetcher;
  readonly messenger: Messenger;
  error: RelayError | null = null;
  token: ResumeToken | null = null;
  /** The newest connection, which may be gone. */
  connection: Connection | null = null;
  joining: Joining | null = null;
  dropped = 0;
  resumes = 0;
  private readonly parcels = new Parcels();
  private readonly wakeups = new Wakeups();
  /** With the addresses that led to the node, and may again if its path changes. */
  private credentials: Credentials | null = null;
  private sender: Sender | null = null;
  private flushUntil = Infinity;
  private leaveUntil = Infinity;
  /** It becomes `error` once all that has come is read, since the match's end may be in that. */
  private failure: RelayError | null = null;
  private toldDesync = false;
  /** Those that the relay has named, where its room may be found next. */
  private otherNodes: NodeAddresses[] = [];

  constructor(
    private readonly network: Network,
    fromTick: number,
  ) {
    this.replica = new Replica(fromTick);
    this.donor = new Donor(this.parcels, this.replica);
    this.fetcher = new Fetcher(this.parcels, this.replica);
    this.messenger = new Messenger(this.parcels, this.replica.notices, new Reader(network.randomBytes(4)).u32());
  }

  start(credentials: Credentials): void {
    this.credentials = credentials;
    this.replica.askedOptions = decodeOptions(credentials.join.options);
    this.joining = new Joining(this.network, credentials);
  }

  /** Whether there is work left. */
  get active(): boolean {
    return this.sender !== null || this.joining !== null || this.failure !== null;
  }

  /** Whether the relay says that its log is empty, as it does only to a delayed spectator. */
  get waitingForDelay(): boolean {
    const { welcome, inbox } = this.replica;
    return this.sender?.connection.heard === true && !this.joining && welcome?.role === "spectator" && !inbox.head;
  }

  /** Sends what is still queued, for a bounded time, and then gives up the seat. */
  leave(now: number): void {
    this.replica.hashes.releaseMessages();
    this.flushUntil = Math.min(this.flushUntil, now + FLUSH_S);
    this.leaveUntil = Math.min(this.leaveUntil, now + FLUSH_S + GOODBYE_S);
  }

  stop(error: RelayError | null = null): void {
    this.sender = this.joining = this.failure = null;
    if (this.leaveUntil === Infinity) this.error ??= error;
  }

  receive(data: Uint8Array, path: string, now: number): void {
    const kind = kindOf(data);
    const { joining } = this;
    const connection = this.sender?.connection;
    try {
      const clear = isSealed(kind) && connection?.open(data, now);
      if (connection && clear) {
        this.takeSealed(kind, clear, connection, now);
      } else if (kind === DatagramKind.UNKNOWN_CONNECTION && connection?.isDisownedBy(data)) {
        this.resume();
      } else if (!kind || isSealed(kind) || !joining) {
        this.dropped++;
      } else {
        joining.receive(data, path, now);
        if (joining.connection) this.adopt(joining.connection, joining);
      }
    } catch (error) {
      if (error instanceof DecodeError) this.dropped++;
      else this.giveUp(error, now);
    }
  }

  handleTimer(now: number): void {
    this.wakeups.note(now);
    if (this.joining) this.fetcher.noteProgress();
    this.fetcher.handleTimer(now);
    this.read(now);
    if (this.sender?.connection.spent) {
      this.sender = null;
      this.resume();
    }
    if (this.sender && now - this.sender.connection.heardAt > SILENCE_S) this.resume();
    if (this.leaveUntil < Infinity) this.goOnLeaving(now);
    try {
      this.joining?.handleTimer(now);
    } catch (error) {
      this.giveUp(error, now);
    }
    this.sender?.handleTimer(now, this.wakeups.latenessS);
    if (this.failure && !this.replica.canRead) this.stop(this.failure);
  }

  private read(now: number): void {
    if (this.error) return;
    try {
      this.replica.read();
    } catch (error) {
      if (!(error instanceof DecodeError)) throw error;
      this.stop();
      this.error = new RelayError("DIGEST_MISMATCH", error.message);
    }
    if (this.replica.state.ended) {
      this.joining = null;
      this.leave(now);
    }
  }

  private goOnLeaving(now: number): void {
    const { state, inputs, messages, hashes } = this.replica;
    const pressing = inputs.pressing && state.phase === "running";
    const queued =
      messages.length || hashes.length || pressing || this.messenger.unconfirmed.length || this.messenger.hasVerdict;
    const flushed = state.ended || now >= this.flushUntil || !queued;
    if (flushed) this.leaveUntil = Math.min(this.leaveUntil, now + GOODBYE_S);
    if (now >= this.leaveUntil || (flushed && !this.token && this.joining?.challenged === false)) this.stop();
    else if (flushed) this.sender?.leave(now);
  }

  // Connecting

  private adopt(connection: Connection, joining: Joining): void {
    const credentials = this.credentials as Credentials;
    if (this.token) this.resumes++;
    const [node, { term }] = [joining.nodeOf(connection), connection.welcome];
    if (!this.connection || term > this.connection.welcome.term) {
      this.token = { member: credentials.member, key: credentials.resumeKey, node };
    }
    const addresses = term ? joining.addresses.redirected(node, connection.transport) : joining.addresses;
    this.credentials = { ...credentials, addresses };
    this.replica.takeWelcome(connection.welcome);
    this.connection = connection;
    this.joining = null;
    this.sender = new Sender(this.network, connection, this.replica, this.parcels);
    this.fetcher.noteProgress();
    const { unconfirmed } = this.messenger;
    if (this.parcels.takeWelcome(connection.welcome.post)) {
      this.donor.startOver();
      this.fetcher.startOver();
      this.messenger.startOver(unconfirmed);
    }
  }

  /** Starts a new handshake. Until that is through, the old connection may still come back to life. */
  private resume(): void {
    const { connection, credentials } = this;
    const { state } = this.replica;
    if (state.ended) {
      this.stop();
    } else if (connection && credentials && !this.joining) {
      const { offlineAfterS, graceS, maxPauseS, emptyTimeoutS } = state.options;
      // A pause stops the grace, and the last leader's seat lasts for as long as the empty room does.
      const patienceS = offlineAfterS + Math.max(graceS + maxPauseS, emptyTimeoutS) + SPARE_PATIENCE_S;
      const { term } = connection.welcome;
      const resuming = autoResume(credentials, connection.wayBack, state, connection.rttS, term);
      if (term || this.otherNodes.length) resuming.addresses = resuming.addresses.withFleet(this.otherNodes);
      this.joining = new Joining(this.network, resuming, patienceS);
    }
  }

  private takeMove(owner: NodeAddresses, connection: Connection): void {
    const others = this.otherNodes.filter((node) => node.udp !== owner.udp || node.websocket !== owner.websocket);
    this.otherNodes = [owner, ...others];
    this.stop();
    this.resume();
    this.joining?.follow(owner, connection.transport);
  }

  private giveUp(error: unknown, now: number): void {
    if (!(error instanceof RelayError)) throw error;
    this.joining = null;
    if (!this.sender || now - this.sender.connection.heardAt > SILENCE_S / 3) this.fail(error);
  }

  private fail(error: RelayError): void {
    this.stop();
    this.failure = error;
  }

  // Connected

  private takeSealed(kind: number | null, data: Uint8Array, connection: Connection, now: number): void {
    if (kind === DatagramKind.PROBE) {
      connection.proof = decodeEcho(data);
    } else if (kind === DatagramKind.CLOSE) {
      this.takeClose(decodeClose(data));
    } else {
      if (!this.joining?.challenged) this.joining = null;
      this.takeDown(decodeDown(data), connection, now);
    }
  }

  private takeClose(error: RelayError): void {
    if (error.retryable) {
      this.sender = null;
      this.resume();
    } else {
      this.fail(error);
    }
  }

  private takeDown(down: Down, connection: Connection, now: number): void {
    const { replica, parcels } = this;
    connection.takeHeader(down, now);
    replica.hashes.acknowledge(down.hashes);
    replica.inbox.add(
      down.firstRecord,
      down.items.filter(([kind]) => kind < DownItem.HEARTBEAT),
    );
    for (const [kind, data] of down.items) {
      const body = new Reader(data);
      if (kind === DownItem.HEARTBEAT) {
        const { nowUs, links } = decodeHeartbeat(body);
        if (now - connection.sentAt < FRESH_HEARTBEAT_S) connection.takeRelayTime(nowUs, now);
        replica.quality = links;
      } else if (kind === DownItem.DESYNC && !this.toldDesync) {
        replica.notices.push(decodeDesync(body));
        this.toldDesync = true;
      } else if (kind === DownItem.NODES) {
        this.otherNodes = decodeNodes(body);
      } else if (kind === DownItem.MOVED) {
        this.takeMove(decodeNode(body), connection);
      } else if (kind === DownItem.RECEIPT) {
        parcels.takeReceipt(body, down.lagUs, now, connection.rttS);
      } else if (kind === DownItem.PARCEL_PIECE && parcels.post) {
        this.fetcher.noteProgress();
        for (const parcel of parcels.takePiece(decodePiece(body))) {
          this.donor.receive(parcel);
          this.fetcher.receive(parcel);
          this.messenger.receive(parcel);
        }
      }
    }
  }
}
