package lockstorm;

import java.util.List;

/**
 * The lock under test, as a driver describes it to the loop.
 *
 * @param version its name and version
 * @param capabilities what it can do, by the protocol's names
 * @param permanentKeys patterns of the keys that are meant to outlive a lock
 * @param locks how to take it
 */
public record Library(
    String version, List<String> capabilities, List<String> permanentKeys, Locks locks) {

  /** Each client calls these from a thread of its own. An exception is an unknown outcome. */
  public interface Locks {
    /** Returns null if the lock stayed busy. A cancel interrupts the thread. */
    Hold acquire(Acquire request) throws Exception;

    /** Counts a semaphore's free permits. */
    default int available(String key) throws Exception {
      throw new UnsupportedOperationException("this is no semaphore");
    }
  }
}
