package lockstorm;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.net.URI;
import java.util.UUID;

/** SET NX PX, and a release that checks the owner. It stands in for your own lock. */
final class SampleLock {
  private static final String RELEASE =
      "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0";
  private static final int TIMEOUT_MILLIS = 1000;

  private final String owner = UUID.randomUUID().toString();
  private final URI server;
  private final String name;
  private final long leaseMillis;

  SampleLock(URI server, String name, long leaseMillis) {
    this.server = server;
    this.name = name;
    this.leaseMillis = leaseMillis;
  }

  boolean acquire(long waitMillis) throws IOException, InterruptedException {
    long began = System.nanoTime();
    while (!send("SET", name, owner, "NX", "PX", Long.toString(leaseMillis)).equals("+OK")) {
      if (System.nanoTime() - began >= waitMillis * 1_000_000) {
        return false;
      }
      Thread.sleep(20);
    }
    return true;
  }

  boolean release() throws IOException {
    return send("EVAL", RELEASE, "1", name, owner).equals(":1");
  }

  private String send(String... words) throws IOException {
    StringBuilder command = new StringBuilder("*" + words.length + "\r\n");
    for (String word : words) {
      command.append("$" + word.getBytes(UTF_8).length + "\r\n" + word + "\r\n");
    }
    try (Socket socket = new Socket()) {
      socket.connect(new InetSocketAddress(server.getHost(), server.getPort()), TIMEOUT_MILLIS);
      socket.setSoTimeout(TIMEOUT_MILLIS);
      socket.getOutputStream().write(command.toString().getBytes(UTF_8));
      var replies = new BufferedReader(new InputStreamReader(socket.getInputStream(), UTF_8));
      String reply = replies.readLine();
      if (reply == null || reply.startsWith("-")) {
        throw new IOException(reply == null ? "Redis hung up" : reply);
      }
      return reply;
    }
  }
}
