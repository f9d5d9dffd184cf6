package lockstorm;

import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** One process of the protocol. It has a thread of its own, since a lock may belong to a thread. */
final class Client {
  private final Library.Locks locks;
  private final ExecutorService executor = Executors.newSingleThreadExecutor();

  /** By their keys, the innermost first. */
  private final Map<List<String>, Deque<Hold>> held = new HashMap<>();

  private final Map<List<String>, Hold> setAside = new HashMap<>();
  private final Map<List<String>, Hold> failedToRelease = new HashMap<>();

  // These three are guarded by this object's monitor.
  private long latestId;
  private boolean isCancelled;
  private Thread acquirer;

  Client(Library.Locks locks) {
    this.locks = locks;
  }

  synchronized void submit(Request request) {
    latestId = request.get("id").number();
    isCancelled = false;
    executor.execute(
        () -> {
          try {
            perform(request);
          } catch (Exception error) {
            // The command may have run all the same.
            request.sendError("info", error);
          }
        });
  }

  /** The thread is interrupted only while it is inside that acquire. */
  synchronized void cancel(long target) {
    if (target == latestId) {
      isCancelled = true;
      if (acquirer != null) {
        acquirer.interrupt();
      }
    }
  }

  /** Releases what it is known to hold, since that is how a library is told to stop renewing. */
  void retire() {
    executor.execute(() -> held.values().forEach(holds -> holds.forEach(Client::letGo)));
    executor.shutdown();
  }

  private static void letGo(Hold hold) {
    try {
      hold.release();
    } catch (Exception error) {
      System.err.println("A retired client's release failed: " + error);
    }
  }

  private void perform(Request request) throws Exception {
    List<String> keys = request.keys();
    Deque<Hold> holds = held.computeIfAbsent(keys, absent -> new ArrayDeque<>());
    switch (request.op()) {
      case "acquire" -> acquire(request, holds);
      case "release" -> release(request, holds.poll());
      case "release-again" -> release(request, failedToRelease.remove(keys));
      case "release-stale" -> release(request, setAside.remove(keys));
      default -> change(request, holds);
    }
  }

  private void acquire(Request request, Deque<Hold> holds) throws Exception {
    Hold hold;
    try {
      hold = interruptibly(request);
    } catch (Exception error) {
      if (!isInterruption(error)) {
        throw error;
      }
      request.refuse("cancelled");
      return;
    }
    if (hold == null) {
      request.refuse("busy");
    } else {
      holds.push(hold);
      request.send("ok", "token", hold.token().orElse(null), "valid_ms", validity(request, hold));
    }
  }

  private Hold interruptibly(Request request) throws Exception {
    synchronized (this) {
      if (isCancelled) {
        throw new InterruptedException();
      }
      acquirer = Thread.currentThread();
    }
    try {
      return locks.acquire(new Acquire(request));
    } finally {
      synchronized (this) {
        acquirer = null;
        // An interrupt that came too late must not hit the release.
        Thread.interrupted();
      }
    }
  }

  private static boolean isInterruption(Throwable error) {
    return error instanceof InterruptedException
        || error.getCause() != null && isInterruption(error.getCause());
  }

  private static Long validity(Request request, Hold hold) {
    // The age is read first, so that the sum errs early.
    Duration age = request.age();
    return hold.remaining().map(remaining -> age.plus(remaining).toMillis()).orElse(null);
  }

  private void release(Request request, Hold hold) throws Exception {
    if (hold == null) {
      request.refuse("not-owner");
      return;
    }
    failedToRelease.put(request.keys(), hold);
    boolean wasOwner = hold.release();
    failedToRelease.remove(request.keys());
    answer(request, wasOwner, null);
  }

  private void change(Request request, Deque<Hold> holds) throws Exception {
    Hold hold = holds.peek();
    if (hold == null) {
      request.refuse("not-owner");
    } else if (request.op().equals("extend")) {
      boolean isOwner = hold.extend(Duration.ofMillis(request.get("lease_ms").number()));
      answer(request, isOwner, validity(request, hold));
    } else if (request.op().equals("downgrade")) {
      Hold reader = hold.downgrade();
      if (reader != null) {
        holds.pop();
        holds.push(reader);
      }
      answer(request, reader != null, null);
    } else {
      setAside.put(request.keys(), holds.pop());
      request.send("ok");
    }
  }

  private static void answer(Request request, boolean isOwner, Long validMillis) {
    if (isOwner) {
      request.send("ok", "valid_ms", validMillis);
    } else {
      request.refuse("not-owner");
    }
  }
}
