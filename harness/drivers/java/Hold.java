package lockstorm;

import java.time.Duration;
import java.util.Optional;

/** One grant. Each default method belongs to the capability that its comment names. */
public interface Hold {
  /** Returns false if the lock is not the caller's. */
  boolean release() throws Exception;

  /** For {@code tokens}. */
  default Optional<Long> token() {
    return Optional.empty();
  }

  /** For {@code deadline}: how long from now the lock may be trusted. */
  default Optional<Duration> remaining() {
    return Optional.empty();
  }

  /** For {@code extend}. Returns false if the lock is not the caller's. */
  default boolean extend(Duration lease) throws Exception {
    throw new UnsupportedOperationException("this lock cannot be extended");
  }

  /** For {@code downgrade}. Returns the read lock, or null if the lock is not the caller's. */
  default Hold downgrade() throws Exception {
    throw new UnsupportedOperationException("this lock cannot be downgraded");
  }
}
