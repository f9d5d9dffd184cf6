package lockstorm;

import java.io.IOException;
import java.io.InputStream;
import java.net.URL;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.jar.Attributes;
import java.util.jar.Manifest;
import org.redisson.Redisson;
import org.redisson.config.Config;

/** Redisson's locks and semaphores. Of its settings, only the watchdog's timeout is changed. */
public final class RedissonDriver {
  private RedissonDriver() {}

  public static void main(String[] arguments) throws IOException {
    if (List.of(arguments).contains("--version")) {
      // This fails unless Redisson's own dependencies are on the class path too.
      new Config();
      System.out.println(version());
    } else {
      Loop.serve(RedissonDriver::connect);
    }
  }

  private static Library connect(Json init) throws IOException {
    String workload = init.get("workload").text();
    String kind = workload.isEmpty() ? init.get("lock").text() : workload;
    String topology = init.get("topology").text();
    if (!runsOn(kind, topology)) {
      return null;
    }
    List<Redisson> clients = clients(init);
    long lease = init.get("lease_ms").number();
    // Without a lease, Redisson's watchdog renews the lock.
    RedissonLocks locks = new RedissonLocks(clients, init.get("renew").isTrue() ? -1 : lease);
    RedissonSemaphores semaphores = new RedissonSemaphores(clients.get(0), init);
    boolean isFenced = kind.equals("reentrant") && init.get("options").get("fenced").isTrue();
    Library.Locks chosen =
        switch (kind) {
          case "reentrant" -> isFenced ? locks::fenced : locks::plain;
          case "fair" -> locks::fair;
          case "multi" -> locks::multi;
          case "redlock" -> locks::redlock;
          case "read-write" -> locks::readWrite;
          case "semaphore" -> semaphores.plain();
          default -> semaphores.expirable();
        };
    List<String> capabilities = new ArrayList<>(capabilities(kind));
    if (isFenced) {
      capabilities.add("tokens");
    }
    if (topology.equals("sentinel") || topology.equals("cluster")) {
      capabilities.add("follows-failover");
    }
    if (init.get("options").get("cancel").text().equals("false")) {
      capabilities.remove("cancel");
    }
    return new Library(version(), capabilities, List.of("redisson_lock_token:*"), chosen);
  }

  private static boolean runsOn(String kind, String topology) {
    boolean hasOnePrimary = List.of("standalone", "sentinel", "cluster").contains(topology);
    return switch (kind) {
      case "reentrant", "fair", "read-write", "semaphore", "expirable-semaphore" -> hasOnePrimary;
      case "multi" -> hasOnePrimary || topology.equals("independent");
      case "redlock" -> topology.equals("independent");
      default -> false;
    };
  }

  private static List<String> capabilities(String kind) {
    return switch (kind) {
      case "reentrant" -> List.of("reentrant", "renew", "cancel", "release-again");
      case "fair" -> List.of("reentrant", "renew", "cancel", "release-again", "fair");
      // These two take an interrupt for one member's refusal, and go on waiting.
      case "multi" -> List.of("reentrant", "renew", "release-again");
      case "redlock" -> List.of("reentrant", "renew", "unconfirmed-release");
      case "read-write" -> List.of(kind, "reentrant", "renew", "cancel", "downgrade");
      case "semaphore" -> List.of(kind, "cancel", "unconfirmed-release");
      default -> List.of(kind, "cancel", "extend");
    };
  }

  /** Returns one client, or one for each of the independent servers. */
  private static List<Redisson> clients(Json init) {
    List<String> nodes = init.get("nodes").texts();
    String[] addresses = nodes.toArray(String[]::new);
    String topology = init.get("topology").text();
    List<Redisson> clients = new ArrayList<>();
    for (String node : topology.equals("independent") ? nodes : nodes.subList(0, 1)) {
      Config config = new Config().setLockWatchdogTimeout(init.get("lease_ms").number());
      switch (topology) {
        case "cluster" -> config.useClusterServers().addNodeAddress(addresses);
        case "sentinel" -> {
          String primary = init.get("master_name").text();
          config.useSentinelServers().setMasterName(primary).addSentinelAddress(addresses);
        }
        default -> config.useSingleServer().setAddress(node);
      }
      clients.add((Redisson) Redisson.create(config));
    }
    return clients;
  }

  private static String version() throws IOException {
    var manifests = Redisson.class.getClassLoader().getResources("META-INF/MANIFEST.MF");
    for (URL url : Collections.list(manifests)) {
      try (InputStream stream = url.openStream()) {
        Attributes attributes = new Manifest(stream).getMainAttributes();
        if ("Redisson".equals(attributes.getValue("Bundle-Name"))) {
          return "Redisson " + attributes.getValue("Bundle-Version");
        }
      }
    }
    return "Redisson of an unknown version";
  }
}
