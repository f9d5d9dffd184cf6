// node-redlock 5 on ioredis, both from the project in the current folder.

import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { serve } from "./loop.mjs";

/** @import { Acquire, Hold, Init, Library } from "./loop.mjs" */
/** @typedef {typeof import("redlock")} Package */
/** @typedef {import("redlock").default} Redlock */

const SETUPS = [
  "redlock independent",
  "reentrant standalone",
  "reentrant sentinel",
  "reentrant cluster",
];
const fromProject = createRequire(`${process.cwd()}/`);

/** redlock does not export its package.json, so that is looked for. @param {string} name */
function versionOf(name) {
  const files = fromProject.resolve.paths(name)?.map((folder) => `${folder}/${name}/package.json`);
  const file = files?.find(existsSync);
  if (!file) throw new Error(`${name} is not installed`);
  return `${name} ${JSON.parse(readFileSync(file, "utf8")).version.replace(/^v/, "")}`;
}

function load() {
  const version = `${versionOf("redlock")}, ${versionOf("ioredis")}`;
  /** @type {Package} */
  const redlock = fromProject("redlock");
  if (!redlock.default?.prototype.using) throw new Error(`found ${version}`);
  /** @type {typeof import("ioredis")} */
  const ioredis = fromProject("ioredis");
  return { version, redlock, ioredis };
}

/** @param {typeof import("ioredis")} ioredis @param {Init} init */
function clientsOf({ default: Redis, Cluster }, init) {
  const urls = init.nodes.map((node) => new URL(node));
  const nodes = urls.map((url) => ({ host: url.hostname, port: Number(url.port) }));
  if (init.topology === "sentinel")
    return [new Redis({ sentinels: nodes, name: init.master_name })];
  if (init.topology === "cluster") return [new Cluster(nodes)];
  return nodes.map((node) => new Redis(node));
}

/**
 * redlock throws one kind of error for a refusal and for a server that fails. Only its events
 * tell the two apart, so each acquire has a Redlock of its own to listen to.
 */
class Votes {
  /** @type {Error | undefined} */
  #failure;

  /** @param {Package} library @param {object[]} clients */
  constructor(library, clients) {
    this.library = library;
    this.redlock = new library.default(clients);
    this.redlock.on("error", (error) => {
      if (!(error instanceof library.ResourceLockedError)) this.#failure = error;
    });
  }

  /** Returns null if the servers refused. @template T @param {() => Promise<T>} call */
  async unlessRefused(call) {
    this.#failure = undefined;
    try {
      return await call();
    } catch (error) {
      if (error instanceof this.library.ExecutionError && !this.#failure) return null;
      throw this.#failure ?? error;
    }
  }

  /** Returns as many retries as fit into the wait. @param {Acquire} request */
  retries({ waitMs }) {
    return { retryCount: Math.ceil(waitMs / this.redlock.settings.retryDelay) };
  }
}

/**
 * @param {Votes} votes @param {Acquire} request @param {number} leaseMs
 * @returns {Promise<Hold | null>}
 */
async function acquire(votes, request, leaseMs) {
  const granted = await votes.unlessRefused(() =>
    votes.redlock.acquire(request.keys, leaseMs, votes.retries(request)),
  );
  if (!granted) return null;
  let lock = granted;
  return {
    remainingMs: () => lock.expiration - Date.now(),
    release: async () => (await votes.unlessRefused(() => lock.release())) !== null,
    async extend(leaseMs) {
      const extended = await votes.unlessRefused(() => lock.extend(leaseMs));
      lock = extended ?? lock;
      return extended !== null;
    },
  };
}

/**
 * The routine that `using` runs under the lock lasts until the release.
 *
 * @param {Votes} votes @param {Acquire} request @param {number} leaseMs
 * @returns {Promise<Hold | null>}
 */
function acquireUsing(votes, request, leaseMs) {
  /** @param {(hold: Hold) => void} grant @param {(error: Error) => void} fail */
  const start = (grant, fail) => {
    const ended = votes.redlock.using(request.keys, leaseMs, votes.retries(request), (signal) => {
      signal.addEventListener("abort", request.noteLost);
      return new Promise((finish) => {
        const end = () => {
          finish(true);
          return ended;
        };
        grant({ release: async () => (await votes.unlessRefused(end)) !== null });
      });
    });
    ended.catch(fail);
  };
  return votes.unlessRefused(() => new Promise(start));
}

/** @param {Init} init @returns {Library | null} */
function connect(init) {
  if (!SETUPS.includes(`${init.lock} ${init.topology}`)) return null;
  const { version, redlock, ioredis } = load();
  const clients = clientsOf(ioredis, init);
  // A command that an error affects is rejected too, and ioredis would log each error.
  for (const client of clients) client.on("error", () => {});
  const isUsing = init.options.using !== "false";
  const own = isUsing ? ["renew"] : ["deadline", "extend", "release-again", "release-stale"];
  return {
    version,
    capabilities: [...own, "waits-in-tries", "no-subscribe"],
    async acquire(request) {
      const votes = new Votes(redlock, clients);
      if (isUsing && init.renew) return acquireUsing(votes, request, init.lease_ms);
      const hold = await acquire(votes, request, init.lease_ms);
      // `using` tells no deadline, so none is declared even where it cannot be used.
      return hold && isUsing ? { release: hold.release } : hold;
    },
  };
}

if (process.argv.includes("--version")) {
  try {
    console.log(load().version);
  } catch (error) {
    console.error(error instanceof Error ? error.message : error);
    process.exit(1);
  }
} else {
  serve(connect);
}
