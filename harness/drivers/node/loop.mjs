// Lockstorm's driver protocol, on standard input and output. It needs no package.

import { createInterface } from "node:readline";

/**
 * @typedef {object} Init The first request.
 * @property {number} version
 * @property {string} lock
 * @property {string} topology
 * @property {string[]} nodes
 * @property {string} [master_name]
 * @property {number} lease_ms
 * @property {boolean} renew
 * @property {string} [workload]
 * @property {number} [permits]
 * @property {Record<string, string | undefined>} options
 *
 * @typedef {object} Library The lock under test. Whatever it throws is an unknown outcome.
 * @property {string} version Its name and version.
 * @property {string[]} capabilities
 * @property {string[]} [permanentKeys]
 * @property {(request: Acquire) => Promise<Hold | null>} acquire Null if the lock stayed busy.
 * @property {(key: string) => Promise<number>} [available] Counts a semaphore's free permits.
 *
 * @typedef {object} Acquire
 * @property {string} key
 * @property {string[]} keys Only a MultiLock is asked for more than one.
 * @property {number} waitMs Zero is one try.
 * @property {"read" | "write"} [mode]
 * @property {number} [permits]
 * @property {AbortSignal} signal A cancel aborts it.
 * @property {() => void} noteQueued
 * @property {(remainingMs: number) => void} noteRenewed
 * @property {() => void} noteLost
 *
 * @typedef {object} Hold One grant. False or null means that the lock is not the caller's.
 * @property {() => Promise<boolean>} release
 * @property {number} [token]
 * @property {() => number} [remainingMs] How long from now it may be trusted.
 * @property {(leaseMs: number) => Promise<boolean>} [extend]
 * @property {() => Promise<Hold | null>} [downgrade] Returns the read lock.
 */

/**
 * @typedef {object} Request
 * @property {number} id
 * @property {string} op
 * @property {number} process
 * @property {string} key
 * @property {string[]} [keys]
 * @property {number} wait_ms
 * @property {number} lease_ms
 * @property {number} target
 * @property {"read" | "write"} [mode]
 * @property {number} [permits]
 * @property {number} readAt
 *
 * @typedef {{ type: string, [field: string]: unknown }} Message
 * @typedef {{ held: Hold[], stale: Hold[], failed: Hold[] }} Handles The innermost is the last.
 */

const OK = { type: "ok" };
const NOT_OWNER = { type: "fail", error: "not-owner" };
const UNSUPPORTED = { type: "fail", error: "unsupported" };

/** @type {Map<number, Map<string, Handles>>} By process, and then by keys. */
const clients = new Map();
/** @type {Map<number, AbortController>} By the id of the acquire. */
const waiting = new Map();

/** @param {Request} request @param {Message} message */
function send({ id }, message) {
  process.stdout.write(`${JSON.stringify({ id, ...message })}\n`);
}

/** @param {Request} request @returns {Handles} */
function handlesOf(request) {
  const client = clients.get(request.process) ?? new Map();
  const name = JSON.stringify(request.keys ?? request.key);
  const handles = client.get(name) ?? { held: [], stale: [], failed: [] };
  clients.set(request.process, client.set(name, handles));
  return handles;
}

/** @param {Request} request @param {Pick<Hold, "remainingMs">} hold */
function validity(request, hold) {
  // The age is read first, so that the sum errs early.
  const age = performance.now() - request.readAt;
  return hold.remainingMs && age + hold.remainingMs();
}

/** @param {Library} library @param {Request} request @returns {Promise<Message>} */
async function acquire(library, request) {
  const { held } = handlesOf(request);
  const { key, keys = [key], mode, permits } = request;
  const cancel = new AbortController();
  waiting.set(request.id, cancel);
  try {
    const hold = await library.acquire({
      key: keys[0],
      keys,
      waitMs: request.wait_ms,
      mode,
      permits,
      signal: cancel.signal,
      noteQueued: () => send(request, { type: "note", f: "queued" }),
      noteLost: () => send(request, { type: "note", f: "lost" }),
      noteRenewed(remainingMs) {
        const valid = validity(request, { remainingMs: () => remainingMs });
        send(request, { type: "note", f: "renew", valid_ms: valid });
      },
    });
    if (!hold) return { type: "fail", error: "busy" };
    held.push(hold);
    return { ...OK, token: hold.token, valid_ms: validity(request, hold) };
  } catch (error) {
    const isAbort = error instanceof Error && error.name === "AbortError";
    if (isAbort && cancel.signal.aborted) return { type: "fail", error: "cancelled" };
    throw error;
  } finally {
    waiting.delete(request.id);
  }
}

/** @param {Request} request @param {keyof Handles} from @returns {Promise<Message>} */
async function release(request, from) {
  const handles = handlesOf(request);
  const hold = handles[from].pop();
  if (!hold) return NOT_OWNER;
  handles.failed = [hold];
  const wasOwner = await hold.release();
  handles.failed = [];
  return wasOwner ? OK : NOT_OWNER;
}

/** @param {Request} request @returns {Promise<Message>} */
async function change(request) {
  const handles = handlesOf(request);
  const hold = handles.held.at(-1);
  if (!hold) return NOT_OWNER;
  if (request.op === "set-aside") {
    handles.stale = handles.held.splice(-1);
    return OK;
  }
  if (request.op === "extend" && hold.extend) {
    const isOwner = await hold.extend(request.lease_ms);
    return isOwner ? { ...OK, valid_ms: validity(request, hold) } : NOT_OWNER;
  }
  if (request.op === "downgrade" && hold.downgrade) {
    const reader = await hold.downgrade();
    if (reader) handles.held.splice(-1, 1, reader);
    return reader ? OK : NOT_OWNER;
  }
  return UNSUPPORTED;
}

/** @param {number} client */
function retire(client) {
  // A release is how a library is told to stop renewing.
  for (const { held } of clients.get(client)?.values() ?? []) {
    for (const hold of held.reverse()) hold.release().catch(console.error);
  }
  clients.delete(client);
}

/** @param {Library} library @param {Request} request @returns {Promise<Message>} */
async function perform(library, request) {
  switch (request.op) {
    case "acquire":
      return acquire(library, request);
    case "release":
      return release(request, "held");
    case "release-again":
      return release(request, "failed");
    case "release-stale":
      return release(request, "stale");
    case "set-aside":
    case "extend":
    case "downgrade":
      return change(request);
    case "call":
      return library.available
        ? { ...OK, value: await library.available(request.key) }
        : UNSUPPORTED;
    case "cancel":
      waiting.get(request.target)?.abort();
      return OK;
    case "retire":
      retire(request.process);
      return OK;
    default:
      return UNSUPPORTED;
  }
}

/**
 * Serves requests, and ends the program at the end of the input.
 *
 * @param {(init: Init) => Library | null | Promise<Library | null>} connect Returns null for a
 *   lock, a topology or a workload that the library lacks.
 */
export function serve(connect) {
  /** @type {Library | null} */
  let library = null;

  /** @param {Request & Init} request @returns {Promise<Message>} */
  async function answer(request) {
    if (request.op !== "init") return library ? perform(library, request) : UNSUPPORTED;
    library = request.version === 1 ? await connect(request) : null;
    if (!library) return UNSUPPORTED;
    const { capabilities, permanentKeys, version } = library;
    return { ...OK, capabilities, permanent_keys: permanentKeys, library_version: version };
  }

  // What a library logs must not be taken for an answer.
  console.log = console.info = console.debug = console.error;
  const input = createInterface({ input: process.stdin });
  input.on("close", () => process.exit());
  input.on("line", async (line) => {
    const request = { ...JSON.parse(line), readAt: performance.now() };
    // After an error, the command may have run all the same.
    const type = request.op === "init" ? "fail" : "info";
    send(request, await answer(request).catch((error) => ({ type, error: String(error) })));
  });
}
