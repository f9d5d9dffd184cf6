package lockstorm;

import java.time.Duration;
import java.util.List;

/** What an acquire asks for, and the notes that a driver may send about it. */
public final class Acquire {
  private final Request request;

  Acquire(Request request) {
    this.request = request;
  }

  public String key() {
    return keys().get(0);
  }

  /** Only a MultiLock is asked for more than one. */
  public List<String> keys() {
    return request.keys();
  }

  /** Zero is one try. */
  public long waitMillis() {
    return request.get("wait_ms").number();
  }

  /** Whether it asks for the shared side of a read-write lock. */
  public boolean isRead() {
    return request.get("mode").text().equals("read");
  }

  /** How many of a semaphore's permits it asks for. */
  public int permits() {
    return (int) request.get("permits").number();
  }

  /** Says that the waiter has its place in a fair lock's queue. */
  public void noteQueued() {
    request.send("note", "f", "queued");
  }

  /** Says that the lease was renewed, and may be trusted for this long from now. */
  public void noteRenewed(Duration remaining) {
    request.send("note", "f", "renew", "valid_ms", request.age().plus(remaining).toMillis());
  }

  /** Says that the library has told its holder that the lock is gone. */
  public void noteLost() {
    request.send("note", "f", "lost");
  }
}
