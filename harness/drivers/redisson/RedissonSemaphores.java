package lockstorm;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.time.Duration;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.redisson.api.RPermitExpirableSemaphore;
import org.redisson.api.RSemaphore;
import org.redisson.api.RedissonClient;

/** Redisson's two semaphores. */
final class RedissonSemaphores {
  private final RedissonClient client;
  private final int size;
  private final long leaseMillis;

  /** A refusal takes a semaphore off this list, since Redis may have forgotten it. */
  private final Set<String> setUp = ConcurrentHashMap.newKeySet();

  RedissonSemaphores(RedissonClient client, Json init) {
    this.client = client;
    this.size = (int) init.get("permits").number();
    this.leaseMillis = init.get("lease_ms").number();
  }

  Library.Locks plain() {
    return new Library.Locks() {
      @Override
      public Hold acquire(Acquire request) throws InterruptedException {
        RSemaphore semaphore = plainNamed(request.key());
        if (!semaphore.tryAcquire(request.permits(), Duration.ofMillis(request.waitMillis()))) {
          setUp.remove(request.key());
          return null;
        }
        return () -> {
          semaphore.release(request.permits());
          return true;
        };
      }

      @Override
      public int available(String key) {
        setUp.remove(key);
        return plainNamed(key).availablePermits();
      }
    };
  }

  Library.Locks expirable() {
    return new Library.Locks() {
      @Override
      public Hold acquire(Acquire request) throws InterruptedException {
        RPermitExpirableSemaphore semaphore = expirableNamed(request.key());
        List<String> ids =
            semaphore.tryAcquire(
                request.permits(), request.waitMillis(), leaseMillis, MILLISECONDS);
        if (ids.isEmpty()) {
          setUp.remove(request.key());
          return null;
        }
        return new Permits(semaphore, ids);
      }

      @Override
      public int available(String key) {
        setUp.remove(key);
        return expirableNamed(key).availablePermits();
      }
    };
  }

  private RSemaphore plainNamed(String key) {
    RSemaphore semaphore = client.getSemaphore(name(key));
    setUpOnce(key, () -> semaphore.trySetPermits(size));
    return semaphore;
  }

  private RPermitExpirableSemaphore expirableNamed(String key) {
    RPermitExpirableSemaphore semaphore = client.getPermitExpirableSemaphore(name(key));
    setUpOnce(key, () -> semaphore.trySetPermits(size));
    return semaphore;
  }

  private void setUpOnce(String key, Runnable trySetPermits) {
    if (!setUp.contains(key)) {
      trySetPermits.run();
      setUp.add(key);
    }
  }

  private static String name(String key) {
    return "{" + key + "}:permits";
  }

  private record Permits(RPermitExpirableSemaphore semaphore, List<String> ids) implements Hold {
    @Override
    public boolean release() {
      return semaphore.tryRelease(ids) == ids.size();
    }

    @Override
    public boolean extend(Duration lease) {
      return ids.stream()
          .allMatch(id -> semaphore.updateLeaseTime(id, lease.toMillis(), MILLISECONDS));
    }
  }
}
