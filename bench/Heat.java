package lockstorm;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.LockSupport;
import org.redisson.Redisson;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;

/**
 * Runs heats of Redisson's lock on the server at the URL that it is given. Each line of input asks
 * for one: threads, keys, seconds to hold, seconds to run.
 */
final class Heat {
  private static final double NANOS = 1e9;

  private Heat() {}

  public static void main(String[] arguments)
      throws ExecutionException, InterruptedException, IOException {
    Config config = new Config();
    config.useSingleServer().setAddress(arguments[0]);
    RedissonClient client = Redisson.create(config);
    ExecutorService pool = Executors.newCachedThreadPool();
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      double[] asked = Arrays.stream(line.split(" ")).mapToDouble(Double::parseDouble).toArray();
      long began = System.nanoTime();
      long hold = (long) (asked[2] * NANOS);
      long end = began + (long) (asked[3] * NANOS);
      List<Future<List<Double>>> threads = new ArrayList<>();
      for (int thread = 0; thread < asked[0]; thread++) {
        Lock lock = client.getLock("redisson:" + thread % (int) asked[1]);
        threads.add(pool.submit(() -> takeTurns(lock, hold, end)));
      }
      List<List<Double>> waits = new ArrayList<>();
      for (Future<List<Double>> thread : threads) {
        waits.add(thread.get());
      }
      double seconds = (System.nanoTime() - began) / NANOS;
      System.out.println("{\"seconds\":" + seconds + ",\"waits\":" + waits + "}");
    }
    System.exit(0);
  }

  private static List<Double> takeTurns(Lock lock, long hold, long end) {
    List<Double> waits = new ArrayList<>();
    while (waits.isEmpty() || System.nanoTime() < end) {
      long asked = System.nanoTime();
      lock.lock();
      waits.add((System.nanoTime() - asked) / NANOS);
      LockSupport.parkNanos(hold);
      lock.unlock();
    }
    return waits;
  }
}
