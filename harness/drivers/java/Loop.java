package lockstorm;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** Lockstorm's driver protocol, on standard input and output. It needs Java 17, and no library. */
public final class Loop {
  private final Connector connector;
  private final Map<Long, Client> clients = new HashMap<>();
  private final ExecutorService counting = Executors.newCachedThreadPool();
  private Library library;

  /** The part that a driver writes. */
  public interface Connector {
    /** Returns null for a lock, a topology or a workload that the library lacks. */
    Library connect(Json init) throws Exception;
  }

  private Loop(Connector connector) {
    this.connector = connector;
  }

  /** Serves requests, and ends the program at the end of the input. */
  public static void serve(Connector connector) throws IOException {
    // What a library logs must not be taken for an answer.
    System.setOut(System.err);
    Thread.setDefaultUncaughtExceptionHandler(
        (thread, error) -> {
          error.printStackTrace();
          if (error instanceof Error) {
            Runtime.getRuntime().halt(1);
          }
        });
    Loop loop = new Loop(connector);
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    input.lines().map(Request::new).forEach(loop::dispatch);
    // A thread may be blocked in the library for good.
    Runtime.getRuntime().halt(0);
  }

  private void dispatch(Request request) {
    long process = request.get("process").number();
    switch (request.op()) {
      case "init" -> init(request);
      case "acquire", "release", "extend", "downgrade" -> client(process).submit(request);
      case "release-again", "set-aside", "release-stale" -> client(process).submit(request);
      case "call" -> counting.execute(() -> count(request));
      case "cancel" -> {
        clients.values().forEach(client -> client.cancel(request.get("target").number()));
        request.send("ok");
      }
      case "retire" -> {
        if (clients.containsKey(process)) {
          clients.remove(process).retire();
        }
        request.send("ok");
      }
      default -> request.refuse("unsupported");
    }
  }

  private Client client(long process) {
    return clients.computeIfAbsent(process, absent -> new Client(library.locks()));
  }

  private void init(Request request) {
    try {
      library = request.get("version").number() == 1 ? connector.connect(request.fields) : null;
    } catch (Exception error) {
      error.printStackTrace();
      request.sendError("fail", error);
      return;
    }
    if (library == null) {
      request.refuse("unsupported");
      return;
    }
    List<String> capabilities = new ArrayList<>(library.capabilities());
    capabilities.add("warm-up");
    request.send(
        "ok",
        "capabilities",
        capabilities,
        "permanent_keys",
        library.permanentKeys(),
        "library_version",
        library.version());
  }

  private void count(Request request) {
    try {
      request.send("ok", "value", library.locks().available(request.get("key").text()));
    } catch (Exception error) {
      request.sendError("info", error);
    }
  }
}
