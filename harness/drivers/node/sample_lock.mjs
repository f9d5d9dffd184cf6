// SET NX PX, and a release that checks the owner. It stands in for your own lock.

import { randomUUID } from "node:crypto";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

const RELEASE = "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0";

export class SampleLock {
  /** @param {string} url @param {string} name @param {number} leaseMs */
  constructor(url, name, leaseMs) {
    this.server = new URL(url);
    this.name = name;
    this.leaseMs = leaseMs;
    this.owner = randomUUID();
  }

  /** @param {number} waitMs @param {AbortSignal} signal */
  async acquire(waitMs, signal) {
    const deadline = performance.now() + waitMs;
    while (
      (await this.send("SET", this.name, this.owner, "NX", "PX", `${this.leaseMs}`)) !== "+OK"
    ) {
      if (performance.now() >= deadline) return false;
      await sleep(20, null, { signal });
    }
    return true;
  }

  async release() {
    return (await this.send("EVAL", RELEASE, "1", this.name, this.owner)) === ":1";
  }

  /** @param {string[]} words */
  async send(...words) {
    const socket = connect(Number(this.server.port), this.server.hostname);
    socket.setTimeout(1000, () => socket.destroy(new Error("Redis did not answer")));
    const parts = words.map((word) => `$${new Blob([word]).size}\r\n${word}\r\n`);
    socket.write(`*${words.length}\r\n${parts.join("")}`);
    let reply = "";
    for await (const chunk of socket) {
      reply += chunk;
      if (reply.endsWith("\r\n")) break;
    }
    if (!reply.endsWith("\r\n") || reply.startsWith("-")) throw new Error(reply || "Redis hung up");
    return reply.trim();
  }
}
