package lockstorm;

import java.util.concurrent.TimeUnit;
import org.redisson.Redisson;
import org.redisson.RedissonLock;

/**
 * One of the locks that make up a MultiLock or a RedLock. Those take a server's error for a
 * refusal, so it remembers which of the two it met.
 */
final class Member extends RedissonLock {
  private boolean wasRefused;
  private RuntimeException error;

  Member(Redisson client, String key) {
    super(client.getCommandExecutor(), key);
  }

  @Override
  public boolean tryLock() {
    try {
      return noted(super.tryLock());
    } catch (RuntimeException thrown) {
      error = thrown;
      throw thrown;
    }
  }

  @Override
  public boolean tryLock(long wait, long lease, TimeUnit unit) throws InterruptedException {
    try {
      return noted(super.tryLock(wait, lease, unit));
    } catch (RuntimeException thrown) {
      error = thrown;
      throw thrown;
    }
  }

  private boolean noted(boolean isGranted) {
    wasRefused |= !isGranted;
    return isGranted;
  }

  boolean wasRefused() {
    return wasRefused;
  }

  void rethrow() {
    if (error != null) {
      throw error;
    }
  }
}
