// A whole driver. Put your own lock in place of SampleLock.

import { serve } from "./loop.mjs";
import { SampleLock } from "./sample_lock.mjs";

serve((init) => {
  if (init.lock !== "reentrant" || init.topology !== "standalone") return null;
  return {
    version: "sample 1",
    capabilities: ["cancel", "release-again", "release-stale", "no-subscribe"],
    async acquire({ key, waitMs, signal }) {
      const lock = new SampleLock(init.nodes[0], key, init.lease_ms);
      return (await lock.acquire(waitMs, signal)) ? { release: () => lock.release() } : null;
    },
  };
});
