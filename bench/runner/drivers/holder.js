// A WebSocket client that holds many channels, and notes what Fanwire says of each.

import { once } from "node:events";
import { request } from "node:http";

import { HOST } from "../daemon.js";

/** @import { Socket } from "node:net" */

const [TEXT, PING, PONG] = [0x81, 0x89, 0x8a];

export class Holder {
  /** The channels that have had a frame of each type. */
  seen = { subscribed: new Set(), gap: new Set() };
  /** @type {string | undefined} The first thing that went wrong. */
  fault;
  #unread = Buffer.alloc(0);

  /** @param {number} port */
  static async connect(port) {
    const headers = {
      connection: "Upgrade",
      upgrade: "websocket",
      "sec-websocket-version": "13",
      "sec-websocket-key": "bG9hZGdlbi1sb2FkZ2VuIQ==",
    };
    const handshake = request({ host: HOST, port, path: "/v1/subscribe", headers }).end();
    const [, socket, head] = await once(handshake, "upgrade", {
      signal: AbortSignal.timeout(5000),
    });
    return new Holder(socket, head);
  }

  /**
   * @param {Socket} socket
   * @param {Buffer} head What came with the handshake's answer.
   */
  constructor(socket, head) {
    this.socket = socket;
    this.#read(head);
    socket.on("data", (bytes) => this.#read(bytes));
    socket.on("error", (error) => (this.fault ??= error.message));
    socket.on("close", () => (this.fault ??= "the gateway closed a connection"));
  }

  /** @param {Buffer} bytes */
  #read(bytes) {
    let rest = Buffer.concat([this.#unread, bytes]);
    // No frame here reaches 64 KiB, so a length takes one byte or three.
    while (rest.length >= (rest[1] === 126 ? 4 : 2)) {
      const [start, length] = rest[1] === 126 ? [4, rest.readUInt16BE(2)] : [2, rest[1]];
      const end = start + length;
      if (rest.length < end) break;
      if (rest[0] === TEXT) this.#note(JSON.parse(rest.toString("utf8", start, end)));
      if (rest[0] === PING) this.socket.write(frame(PONG, rest.subarray(start, end)));
      rest = rest.subarray(end);
    }
    this.#unread = rest;
  }

  /** @param {{ type: string, channel?: string, message?: string }} said */
  #note({ type, channel, message }) {
    if (type === "subscribed" || type === "gap") this.seen[type].add(channel);
    if (type === "error" || type === "unsubscribed") this.fault ??= message ?? `${channel} ended`;
  }
}

/**
 * The bytes that subscribe to each of `channels`.
 * @param {string[]} channels
 */
export function subscribeCommands(channels) {
  const commands = channels.map((channel) => JSON.stringify({ type: "subscribe", channel }));
  return Buffer.concat(commands.map((command) => frame(TEXT, Buffer.from(command))));
}

/**
 * A frame of under 126 bytes, with a mask of zeros.
 * @param {number} first
 * @param {Buffer} payload
 */
function frame(first, payload) {
  return Buffer.concat([Buffer.from([first, 0x80 | payload.length, 0, 0, 0, 0]), payload]);
}
