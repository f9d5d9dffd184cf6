package lockstorm;

import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.PrintStream;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** One line from the harness, and the ways to answer it. */
final class Request {
  private static final PrintStream OUTPUT =
      new PrintStream(new FileOutputStream(FileDescriptor.out));
  private static final int LONGEST_ERROR = 300;

  private final long readAt = System.nanoTime();
  final Json fields;

  Request(String line) {
    fields = Json.parse(line);
  }

  Json get(String name) {
    return fields.get(name);
  }

  String op() {
    return get("op").text();
  }

  List<String> keys() {
    List<String> several = get("keys").texts();
    return several.isEmpty() ? List.of(get("key").text()) : several;
  }

  Duration age() {
    return Duration.ofNanos(System.nanoTime() - readAt);
  }

  /** Sends an answer or a note. Names and values alternate, and a null value is left out. */
  void send(String type, Object... namesAndValues) {
    Map<Object, Object> message = new LinkedHashMap<>();
    message.put("id", get("id").number());
    message.put("type", type);
    for (int index = 0; index < namesAndValues.length; index += 2) {
      if (namesAndValues[index + 1] != null) {
        message.put(namesAndValues[index], namesAndValues[index + 1]);
      }
    }
    OUTPUT.print(Json.write(message) + "\n");
  }

  void refuse(String error) {
    send("fail", "error", error);
  }

  void sendError(String type, Throwable error) {
    String text = error.toString();
    send(type, "error", text.substring(0, Math.min(text.length(), LONGEST_ERROR)));
  }
}
