package lockstorm;

import java.io.IOException;
import java.net.URI;
import java.util.List;

/** A whole driver. Put your own lock in place of {@link SampleLock}. */
public final class SampleDriver {
  private SampleDriver() {}

  public static void main(String[] arguments) throws IOException {
    Loop.serve(SampleDriver::connect);
  }

  private static Library connect(Json init) {
    if (!init.get("lock").text().equals("reentrant")
        || !init.get("topology").text().equals("standalone")) {
      return null;
    }
    URI server = URI.create(init.get("nodes").texts().get(0));
    Library.Locks locks =
        request -> {
          SampleLock lock = new SampleLock(server, request.key(), init.get("lease_ms").number());
          return lock.acquire(request.waitMillis()) ? lock::release : null;
        };
    var capabilities = List.of("cancel", "release-again", "release-stale", "no-subscribe");
    return new Library("sample 1", capabilities, List.of(), locks);
  }
}
