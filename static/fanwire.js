// Fanwire's client: subscriptions that outlive the connection, and say when they missed something.

/** @typedef {{ channel: string } | { pattern: string } | { shard: string }} Target */
/** @typedef {Record<string, any>} Frame */
/** @typedef {"connecting" | "connected" | "reconnecting" | "closed"} State */

/**
 * @typedef {object} Options
 * @property {string | (() => string | undefined | Promise<string | undefined>)} [token] An API key
 *   or a JWT. A function is asked again for each connection, and before its token expires.
 * @property {number} [minBackoffMs] The longest first wait before a retry. 500 by default.
 * @property {number} [maxBackoffMs] Waits double up to this. 10,000 by default.
 */

/**
 * @typedef {object} SubscribeOptions
 * @property {number} [last] Start with the newest so many messages of each channel.
 * @property {string} [since] Start after the message that carried this cursor.
 * @property {number} [throttleMs] At most one message for each channel in this time.
 * @property {AbortSignal} [signal] Unsubscribes, or gives up waiting.
 */

/**
 * @typedef {object} Message The frame, as the gateway sent it.
 * @property {any} data
 * @property {string} [channel]
 * @property {string} [pattern]
 * @property {string} [shard]
 * @property {string} [cursor]
 * @property {"base64"} [encoding]
 */

/** @typedef {(data: any, message: Message) => void} Listener `data` is parsed JSON, text or bytes. */
/** @typedef {{ target: Target, unsubscribe: () => void }} Subscription */

/**
 * @typedef {object} Events
 * @property {{ targets: (Target & { reason: string })[] }} stale Fetch these values again.
 * @property {State} state
 * @property {FanwireError} error A failure that no promise is waiting to report.
 * @property {{ direction: "in" | "out", text: string }} frame Each raw frame, with the token masked.
 */

/** For a socket to be greeted and authenticated, and for a publish to find such a socket. */
const CONNECT_TIMEOUT_MS = 10_000;
/** Only a connection that lasted this long resets the backoff. */
const STABLE_MS = 5_000;
/** One outage strikes many subscriptions, and the page should fetch once for all of them. */
const STALE_WINDOW_MS = 50;
const MAX_WAITING_PUBLISHES = 1_000;
const MAX_SOCKETS = 16;
const MAX_TIMER_MS = 2 ** 31 - 1;

const BAD_CREDENTIAL = 4001;
const DISCONNECTED_BY_ADMIN = 4003;
/** Asking again would get the same answer. */
const FINAL_REFUSALS = ["bad_request", "unauthorized", "forbidden", "upstream_refused"];

export class FanwireError extends Error {
  /** @param {Frame} details An error frame, or the like. */
  constructor(details) {
    super(details.message, { cause: details.cause });
    this.name = "FanwireError";
    /** @type {string} */
    this.code = details.code;
    /** @type {Frame} */
    this.details = details;
  }
}

export class Fanwire {
  /** @type {State} */
  #state = "connecting";
  /** @type {Map<string, Set<(event: any) => void>>} */
  #listeners = new Map();
  /** @type {Map<string, Target & { reason: string }>} */
  #stale = new Map();
  /**
   * A socket holds a target once, so holding it again with other options takes another socket.
   * @type {Connection[]}
   */
  #connections = [];
  /** @type {() => Connection} */
  #connect;

  /**
   * Connects at once, and stays connected until `close`.
   * @param {string | URL} [url] The gateway. By default, the one that served this module.
   * @param {Options} [options]
   */
  constructor(url = new URL(".", import.meta.url), options = {}) {
    const { token, minBackoffMs = 500, maxBackoffMs = 10_000 } = options;
    /** @type {ConstructorParameters<typeof Connection>[0]} */
    const owner = {
      url: socketUrl(url),
      token,
      backoff: (failures) => Math.random() * Math.min(maxBackoffMs, minBackoffMs * 2 ** failures),
      emit: (type, event) => this.#emit(type, event),
      stale: (target, reason) => this.#markStale(target, reason),
      changed: () => this.#review(),
      giveUp: (error) => {
        this.#emit("error", error);
        this.#close(error);
      },
    };
    this.#connect = () => new Connection(owner);
    this.#connections.push(this.#connect());
  }

  /** @returns {State} */
  get state() {
    return this.#state;
  }

  /**
   * @template {keyof Events} Type
   * @param {Type} type
   * @param {(event: Events[Type]) => void} listener
   * @returns {() => void} Removes the listener.
   */
  on(type, listener) {
    const listeners = this.#listeners.get(type) ?? new Set();
    this.#listeners.set(type, listeners.add(listener));
    return () => void listeners.delete(listener);
  }

  /**
   * Resolves once the subscription is live. Each call is independent of all others.
   * @param {string | Target} target A string is a channel.
   * @param {Listener} listener
   * @param {SubscribeOptions} [options]
   * @returns {Promise<Subscription>}
   */
  async subscribe(target, listener, { signal, ...options } = {}) {
    if (typeof listener !== "function") throw new TypeError("subscribe needs a listener function.");
    signal?.throwIfAborted();
    const feed = this.#feedFor(toTarget(target), options);
    return feed.hold(listener, signal);
  }

  /**
   * Sends `data` at most once: a string as its text, a Uint8Array as its bytes, the rest as JSON.
   * @param {string | { channel: string } | { shard: string }} target A string is a channel.
   * @param {unknown} data
   * @returns {Promise<{ receivers: number }>}
   */
  async publish(target, data) {
    this.#checkOpen();
    const payload =
      data instanceof Uint8Array ? { data: encode(data), encoding: "base64" } : { data };
    return this.#connections[0].publish({ type: "publish", ...toTarget(target), ...payload });
  }

  /** Ends every subscription, for good. */
  close() {
    this.#close(closedError());
  }

  /** @param {FanwireError} error */
  #close(error) {
    for (const connection of this.#connections.splice(0)) connection.close(error);
    this.#stale.clear();
    this.#review();
  }

  #checkOpen() {
    if (this.#state === "closed") throw closedError();
  }

  /**
   * @param {Target} target
   * @param {SubscribeOptions} options
   */
  #feedFor(target, options) {
    this.#checkOpen();
    const key = keyOf(target);
    const feeds = this.#connections.map((connection) => connection.feeds.get(key));
    const shared = feeds.find((feed) => feed?.suits(options));
    if (shared) return shared;
    if (!feeds.includes(undefined)) {
      if (feeds.length === MAX_SOCKETS) {
        const message = `A client can hold ${key} in at most ${MAX_SOCKETS} different ways.`;
        throw new FanwireError({ code: "limit_exceeded", message, ...target });
      }
      this.#connections.push(this.#connect());
      feeds.push(undefined);
    }
    return new Feed(this.#connections[feeds.indexOf(undefined)], target, options);
  }

  /** Closes spare sockets, and tells the page of a new state. */
  #review() {
    this.#connections = this.#connections.filter((connection, index) => {
      const needed = index === 0 || connection.feeds.size > 0;
      if (!needed) connection.close(closedError());
      return needed;
    });
    const states = this.#connections.map((connection) => connection.state);
    const state = states.includes("reconnecting") ? "reconnecting" : (states[0] ?? "closed");
    if (state !== this.#state) this.#emit("state", (this.#state = state));
  }

  /**
   * @param {Target} target
   * @param {string} reason
   */
  #markStale(target, reason) {
    if (this.#stale.size === 0) {
      setTimeout(() => {
        const targets = [...this.#stale.values()];
        this.#stale.clear();
        if (targets.length > 0) this.#emit("stale", { targets });
      }, STALE_WINDOW_MS);
    }
    this.#stale.set(keyOf(target), { ...target, reason });
  }

  /**
   * @param {string} type
   * @param {unknown} event
   */
  #emit(type, event) {
    // Later, so that a listener may call the client without finding it halfway through a change.
    for (const listener of this.#listeners.get(type) ?? []) queueMicrotask(() => listener(event));
  }
}

/** One subscription at the gateway, and the parts of the page that share it. */
class Feed {
  /** @type {Set<{ listener: Listener, start: () => void, end: (error: unknown) => void }>} */
  #holders = new Set();
  /**
   * The newest `last` messages of a channel, for a holder that comes late.
   * @type {Message[]}
   */
  #recent = [];
  #connection;
  #target;
  #options;
  #started = false;
  #live = false;
  /** The page has heard of an interruption, and is owed word of its end. */
  #interrupted = false;
  #failures = 0;
  /** @type {string | undefined} */
  #cursor;
  /**
   * Where a resume put us. Using it before its gap has been seen would hide that gap.
   * @type {string | undefined}
   */
  #cursorAfterGap;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #retry;

  /**
   * @param {Connection} connection
   * @param {Target} target
   * @param {SubscribeOptions} options
   */
  constructor(connection, target, { last = 0, throttleMs = 0, since }) {
    this.#connection = connection;
    this.#target = target;
    this.#options = { last, throttleMs, since };
    this.#cursor = since;
    connection.feeds.set(keyOf(target), this);
    if (connection.state === "connected") this.subscribe();
  }

  /**
   * Whether a new holder would get from this feed just what it asks for.
   * @param {SubscribeOptions} options
   */
  suits({ last = 0, throttleMs = 0, since }) {
    const own = this.#options;
    const missedReplay = this.#started && (since || (last && "pattern" in this.#target));
    return (
      last === own.last && throttleMs === own.throttleMs && since === own.since && !missedReplay
    );
  }

  /**
   * @param {Listener} listener
   * @param {AbortSignal} [signal]
   * @returns {Promise<Subscription>}
   */
  hold(listener, signal) {
    return new Promise((resolve, reject) => {
      const unsubscribe = () => holder.end(signal?.reason);
      const holder = {
        listener,
        start: () => resolve({ target: { ...this.#target }, unsubscribe }),
        end: (/** @type {unknown} */ error) => {
          reject(error);
          signal?.removeEventListener("abort", unsubscribe);
          if (this.#holders.delete(holder) && this.#holders.size === 0) this.#release();
        },
      };
      this.#holders.add(holder);
      signal?.addEventListener("abort", unsubscribe);
      if (this.#live) holder.start();
      for (const message of this.#recent) this.#deliver(holder, message);
    });
  }

  subscribe() {
    const since = this.#cursor;
    const { last, throttleMs } = this.#options;
    const options = { since, last: last || undefined, throttle_ms: throttleMs || undefined };
    this.#connection.send({ type: "subscribe", ...this.#target, ...options }, (reply) => {
      if (this.#holders.size === 0 || reply.type === "lost") return;
      if (reply.type === "error") return this.#refused(new FanwireError(reply));
      this.#cursorAfterGap = reply.cursor;
      this.#cursor ??= reply.cursor;
      if (this.#interrupted || (this.#started && since === undefined)) this.#stale("reconnect");
      this.#started = this.#live = true;
      this.#failures = 0;
      for (const holder of this.#holders) holder.start();
    });
  }

  /** @param {Frame} frame */
  receive(frame) {
    // Until then, frames belong to an earlier subscription to the same target.
    if (!this.#live) return;
    if (frame.type === "message") {
      const message = /** @type {Message} */ (frame);
      this.#cursor = this.#cursorAfterGap = message.cursor;
      if (this.#options.last && !message.pattern) {
        if (this.#recent.push(message) > this.#options.last) this.#recent.shift();
      }
      for (const holder of this.#holders) this.#deliver(holder, message);
    } else if (frame.type === "gap") {
      this.#cursor = this.#cursorAfterGap;
      this.#stale(frame.reason);
    } else if (frame.type === "interrupted") {
      this.#stale("interrupted");
    } else if (frame.type === "unsubscribed") {
      this.#live = false;
      const message = `The gateway ended the subscription to ${keyOf(this.#target)}: ${frame.reason}.`;
      this.#refused(new FanwireError({ code: frame.reason, message, ...this.#target }));
    }
  }

  /** Its socket is gone. */
  suspend() {
    this.#live = false;
    clearTimeout(this.#retry);
  }

  /** @param {FanwireError} error */
  end(error) {
    for (const holder of this.#holders) holder.end(error);
  }

  /**
   * @param {{ listener: Listener, start: () => void, end: (error: unknown) => void }} holder
   * @param {Message} message
   */
  #deliver(holder, message) {
    // In a microtask of its own, a listener that throws harms no other.
    queueMicrotask(() => {
      if (!this.#holders.has(holder)) return;
      holder.listener(message.encoding ? decode(message.data) : message.data, message);
    });
  }

  /** @param {FanwireError} error */
  #refused(error) {
    if (!this.#started) return this.end(error);
    const { owner } = this.#connection;
    const final = FINAL_REFUSALS.includes(error.code);
    owner.emit("error", error);
    if (final || !this.#interrupted) this.#stale(final ? "ended" : "interrupted");
    if (final) this.end(error);
    else this.#retry = setTimeout(() => this.subscribe(), owner.backoff(this.#failures++));
  }

  /** @param {string} reason */
  #stale(reason) {
    this.#recent = [];
    this.#interrupted = reason === "interrupted";
    this.#connection.owner.stale(this.#target, reason);
  }

  #release() {
    const connection = this.#connection;
    this.suspend();
    connection.feeds.delete(keyOf(this.#target));
    if (connection.state === "closed") return;
    if (connection.state === "connected") {
      connection.send({ type: "unsubscribe", ...this.#target }, () => {});
    }
    connection.owner.changed();
  }
}

/** One socket, opened again whenever it is lost. */
class Connection {
  /** @type {State} */
  state = "connecting";
  /** @type {Map<string, Feed>} */
  feeds = new Map();
  /** @type {WebSocket | undefined} */
  #socket;
  /** @type {Map<number, (reply: Frame) => void>} */
  #replies = new Map();
  /**
   * Publishes that wait for a socket. Each is called once, with an error if it will get none.
   * @type {Set<(error?: FanwireError) => void>}
   */
  #waiting = new Set();
  #lastId = 0;
  #failures = 0;
  #connectedAt = 0;
  #heartbeatMs = 0;
  /**
   * With a socket, the time to give up on it. Without one, the time to open the next.
   * @type {ReturnType<typeof setTimeout> | undefined}
   */
  #timer;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #refresh;
  #onOnline = () => this.#socket || this.#open();

  /**
   * @param {{
   *   url: URL,
   *   token: Options["token"],
   *   backoff: (failures: number) => number,
   *   emit: <Type extends keyof Events>(type: Type, event: Events[Type]) => void,
   *   stale: (target: Target, reason: string) => void,
   *   changed: () => void,
   *   giveUp: (error: FanwireError) => void,
   * }} owner
   */
  constructor(owner) {
    this.owner = owner;
    this.#open();
    globalThis.addEventListener?.("online", this.#onOnline);
  }

  /**
   * `onReply` runs before any later frame is read. Its frame is of type "lost" if none will come.
   * @param {Frame} command
   * @param {(reply: Frame) => void} onReply
   */
  send(command, onReply) {
    const id = ++this.#lastId;
    const text = JSON.stringify({ ...command, id });
    this.#replies.set(id, onReply);
    this.#socket?.send(text);
    const shown = command.token ? JSON.stringify({ ...command, token: "***", id }) : text;
    this.owner.emit("frame", { direction: "out", text: shown });
  }

  /**
   * @param {Frame} command
   * @returns {Promise<{ receivers: number }>}
   */
  publish(command) {
    return new Promise((resolve, reject) => {
      const send = (/** @type {Frame} */ ready) =>
        this.send(ready, (reply) => {
          if (reply.type === "published") resolve({ receivers: reply.receivers });
          else reject(new FanwireError(reply));
        });
      if (this.state === "connected") return send(command);
      if (this.#waiting.size === MAX_WAITING_PUBLISHES) {
        throw unsentError(
          `${MAX_WAITING_PUBLISHES} publishes are already waiting for a connection`,
        );
      }
      // The caller may change its data while this waits.
      const snapshot = JSON.parse(JSON.stringify(command));
      const wake = (/** @type {FanwireError | undefined} */ error) => {
        clearTimeout(timer);
        this.#waiting.delete(wake);
        if (error) reject(error);
        else send(snapshot);
      };
      const expire = () => wake(unsentError(`No connection within ${CONNECT_TIMEOUT_MS} ms`));
      const timer = setTimeout(expire, CONNECT_TIMEOUT_MS);
      this.#waiting.add(wake);
    });
  }

  /** @param {FanwireError} error */
  close(error) {
    this.state = "closed";
    globalThis.removeEventListener?.("online", this.#onOnline);
    this.#drop("the client was closed");
    for (const feed of this.feeds.values()) feed.end(error);
    for (const wake of this.#waiting) wake(error);
  }

  #open() {
    const socket = (this.#socket = new WebSocket(this.owner.url));
    socket.onmessage = ({ data }) => this.#receive(data);
    socket.onclose = ({ code, reason }) => this.#lost(reason || `close code ${code}`, code);
    this.#expectWithin(CONNECT_TIMEOUT_MS);
  }

  /** @param {number} ms */
  #expectWithin(ms) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#lost(`silent for ${ms} ms`), Math.min(ms, MAX_TIMER_MS));
  }

  /** @param {string} text */
  #receive(text) {
    if (this.state === "connected") this.#expectWithin(2 * this.#heartbeatMs);
    this.owner.emit("frame", { direction: "in", text });
    const frame = JSON.parse(text);
    const onReply = this.#replies.get(frame.id);
    if (onReply) {
      this.#replies.delete(frame.id);
      onReply(frame);
    } else if (frame.type === "hello") {
      this.#heartbeatMs = frame.heartbeat_ms;
      this.#authenticate();
    } else if (frame.type === "error") {
      // An expiry is reported when the socket closes, and only if no new token can be had.
      if (frame.code !== "unauthorized") this.owner.emit("error", new FanwireError(frame));
    } else {
      this.feeds.get(keyOf(frame))?.receive(frame);
    }
  }

  /** @param {number} [expiresAt] When the token in use expires, if this is a refresh. */
  async #authenticate(expiresAt) {
    const socket = this.#socket;
    let { token } = this.owner;
    try {
      if (typeof token === "function") token = await token();
    } catch (cause) {
      if (socket !== this.#socket) return;
      const message = `The token callback failed: ${cause}`;
      this.owner.emit("error", new FanwireError({ code: "token_failed", message, cause }));
      return expiresAt ? this.#refreshBefore(expiresAt) : this.#lost(message);
    }
    if (socket !== this.#socket) return;
    if (!token) return this.#ready();
    this.send({ type: "auth", token }, (reply) => {
      if (reply.type === "authenticated") {
        this.#refreshBefore(reply.expires_at);
        this.#ready();
      } else if (reply.type === "error") {
        const refused = reply.code === "unauthorized";
        if (!refused || this.#canRefresh) this.owner.emit("error", new FanwireError(reply));
        this.#lost(reply.message, refused ? BAD_CREDENTIAL : undefined);
      }
    });
  }

  get #canRefresh() {
    return typeof this.owner.token === "function";
  }

  /**
   * If the page's clock is wrong, the gateway closes the socket, and the next gets a new token.
   * @param {number | null} expiresAt
   */
  #refreshBefore(expiresAt) {
    const left = (expiresAt ?? 0) * 1000 - Date.now();
    if (!expiresAt || left <= 0 || !this.#canRefresh) return;
    const wait = Math.min(Math.max(0.75 * left, 1000), MAX_TIMER_MS);
    this.#refresh = setTimeout(() => this.#authenticate(expiresAt), wait);
  }

  #ready() {
    if (this.state === "connected") return;
    this.state = "connected";
    this.#connectedAt = performance.now();
    this.#expectWithin(2 * this.#heartbeatMs);
    for (const feed of this.feeds.values()) feed.subscribe();
    for (const wake of this.#waiting) wake();
    this.owner.changed();
  }

  /**
   * @param {string} why
   * @param {number} [closeCode]
   */
  #lost(why, closeCode) {
    if (this.state === "connected") {
      if (performance.now() - this.#connectedAt > STABLE_MS) this.#failures = 0;
      this.state = "reconnecting";
    }
    this.#drop(why);
    if (closeCode === DISCONNECTED_BY_ADMIN) {
      this.owner.giveUp(new FanwireError({ code: "disconnected", message: why }));
    } else if (closeCode === BAD_CREDENTIAL && !this.#canRefresh) {
      this.owner.giveUp(new FanwireError({ code: "unauthorized", message: why }));
    } else {
      this.#timer = setTimeout(() => this.#open(), this.owner.backoff(this.#failures++));
      this.owner.changed();
    }
  }

  /** @param {string} why */
  #drop(why) {
    clearTimeout(this.#timer);
    clearTimeout(this.#refresh);
    if (this.#socket) {
      // A dead peer never answers a close, so nothing waits for one.
      this.#socket.onmessage = this.#socket.onclose = null;
      this.#socket.close(1000);
      this.#socket = undefined;
    }
    for (const feed of this.feeds.values()) feed.suspend();
    const message = `The connection ended before the reply (${why}). It may have been delivered.`;
    for (const onReply of this.#replies.values()) {
      onReply({ type: "lost", code: "outcome_unknown", message });
    }
    this.#replies.clear();
  }
}

/** @param {string | URL} gateway */
function socketUrl(gateway) {
  // Without this, "127.0.0.1:8080" would pass for a path on the page's own site.
  if (!/^((http|ws)s?:|\/)/i.test(`${gateway}`)) {
    throw new TypeError("The gateway's URL must start with http://, https://, ws://, wss:// or /.");
  }
  const url = new URL(gateway, globalThis.location?.href);
  const path = url.pathname.replace(/(\/v1\/subscribe)?\/?$/, "/v1/subscribe");
  return new URL(url.origin.replace(/^http/, "ws") + path);
}

/**
 * @param {string | Frame} target
 * @returns {Target}
 */
function toTarget(target) {
  if (typeof target === "string") return { channel: target };
  const [kind, other] = ["channel", "pattern", "shard"].filter(
    (key) => target?.[key] !== undefined,
  );
  if (!kind || other || typeof target[kind] !== "string") {
    throw new TypeError(
      "A target is a channel's name, or one of { channel }, { pattern }, { shard }.",
    );
  }
  return /** @type {Target} */ ({ [kind]: target[kind] });
}

/** @param {Frame} frame A pattern's message names its channel too. */
function keyOf(frame) {
  const kind = "pattern" in frame ? "pattern" : "shard" in frame ? "shard" : "channel";
  return `${kind} "${frame[kind]}"`;
}

function closedError() {
  return new FanwireError({ code: "closed", message: "The client is closed." });
}

/** @param {string} why */
function unsentError(why) {
  return new FanwireError({ code: "not_connected", message: `${why}. Nothing was sent.` });
}

/** @param {Uint8Array} bytes */
function encode(bytes) {
  return btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
}

/** @param {string} base64 */
function decode(base64) {
  return Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
}
