package lockstorm;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;
import org.redisson.Redisson;
import org.redisson.RedissonFairLock;
import org.redisson.RedissonLockEntry;
import org.redisson.RedissonMultiLock;
import org.redisson.RedissonRedLock;
import org.redisson.api.RFencedLock;
import org.redisson.api.RLock;
import org.redisson.api.RReadWriteLock;

/** Each of Redisson's locks, through the blocking calls that applications use. */
final class RedissonLocks {
  private final List<Redisson> clients;
  private final Redisson first;
  private final long leaseMillis;

  RedissonLocks(List<Redisson> clients, long leaseMillis) {
    this.clients = clients;
    this.first = clients.get(0);
    this.leaseMillis = leaseMillis;
  }

  Hold plain(Acquire request) throws InterruptedException {
    return take(first.getLock(request.key()), request);
  }

  Hold fenced(Acquire request) {
    RFencedLock lock = first.getFencedLock(request.key());
    Long token = lock.tryLockAndGetToken(request.waitMillis(), leaseMillis, MILLISECONDS);
    return token == null ? null : new Fenced(lock, Optional.of(token));
  }

  Hold fair(Acquire request) throws InterruptedException {
    RLock lock =
        new RedissonFairLock(first.getCommandExecutor(), request.key()) {
          // Redisson does not say when a waiter has its place, but it subscribes only then.
          @Override
          protected CompletableFuture<RedissonLockEntry> subscribe(long threadId) {
            request.noteQueued();
            return super.subscribe(threadId);
          }
        };
    return take(lock, request);
  }

  Hold multi(Acquire request) throws InterruptedException {
    return takeMembers(RedissonMultiLock::new, request);
  }

  @SuppressWarnings("deprecation")
  Hold redlock(Acquire request) throws InterruptedException {
    return takeMembers(RedissonRedLock::new, request);
  }

  Hold readWrite(Acquire request) throws InterruptedException {
    RReadWriteLock both = first.getReadWriteLock(request.key());
    if (request.isRead()) {
      return take(both.readLock(), request);
    }
    return take(both.writeLock(), request) == null ? null : new Writer(both, leaseMillis);
  }

  private Hold take(RLock lock, Acquire request) throws InterruptedException {
    boolean isGranted = lock.tryLock(request.waitMillis(), leaseMillis, MILLISECONDS);
    return isGranted ? () -> unlock(lock) : null;
  }

  private Hold takeMembers(Function<RLock[], RLock> combine, Acquire request)
      throws InterruptedException {
    List<Member> members =
        request.keys().stream()
            .flatMap(key -> clients.stream().map(client -> new Member(client, key)))
            .toList();
    Hold hold = take(combine.apply(members.toArray(RLock[]::new)), request);
    if (hold == null && members.stream().noneMatch(Member::wasRefused)) {
      members.forEach(Member::rethrow);
    }
    return hold;
  }

  private static boolean unlock(RLock lock) {
    try {
      lock.unlock();
      return true;
    } catch (IllegalMonitorStateException notOwner) {
      return false;
    }
  }

  private record Fenced(RLock lock, Optional<Long> token) implements Hold {
    @Override
    public boolean release() {
      return unlock(lock);
    }
  }

  private record Writer(RReadWriteLock both, long leaseMillis) implements Hold {
    @Override
    public boolean release() {
      return unlock(both.writeLock());
    }

    @Override
    public Hold downgrade() throws InterruptedException {
      RLock reader = both.readLock();
      if (!reader.tryLock(0, leaseMillis, MILLISECONDS)) {
        return null;
      }
      boolean wasWriter = false;
      try {
        wasWriter = release();
      } finally {
        // The watchdog would otherwise renew a read lock that the loop does not know of.
        if (!wasWriter) {
          unlock(reader);
        }
      }
      return wasWriter ? () -> unlock(reader) : null;
    }
  }
}
