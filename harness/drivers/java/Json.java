package lockstorm;

import java.util.ArrayList;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;

/** A JSON value. The JDK has no parser, and a driver must not need one on the user's class path. */
public final class Json {
  private final Object value;

  private Json(Object value) {
    this.value = value;
  }

  static Json parse(String line) {
    return new Parser(line).value();
  }

  static String write(Object value) {
    if (value instanceof Map<?, ?> fields) {
      return fields.entrySet().stream()
          .map(field -> write(field.getKey()) + ":" + write(field.getValue()))
          .collect(Collectors.joining(",", "{", "}"));
    }
    if (value instanceof Collection<?> items) {
      return items.stream().map(Json::write).collect(Collectors.joining(",", "[", "]"));
    }
    if (value instanceof String text) {
      return text.chars().mapToObj(Json::escape).collect(Collectors.joining("", "\"", "\""));
    }
    return String.valueOf(value);
  }

  private static String escape(int unit) {
    boolean isPlain = unit >= ' ' && unit <= '~' && unit != '"' && unit != '\\';
    return isPlain ? Character.toString(unit) : String.format("\\u%04x", unit);
  }

  /** Returns an object's field. One that is missing is empty as text, as a number and as a list. */
  public Json get(String name) {
    return value instanceof Map<?, ?> fields && fields.get(name) instanceof Json field
        ? field
        : new Json("");
  }

  public String text() {
    return value.toString();
  }

  public long number() {
    return text().isEmpty() ? 0 : Long.parseLong(text());
  }

  public boolean isTrue() {
    return text().equals("true");
  }

  public List<String> texts() {
    return value instanceof List<?> items
        ? items.stream().map(item -> ((Json) item).text()).toList()
        : List.of();
  }

  /** It reads only what the harness writes, so it does not validate. */
  private static final class Parser {
    private final String line;
    private int at;

    Parser(String line) {
      this.line = line;
    }

    Json value() {
      if (takes('{')) {
        Map<String, Json> fields = new LinkedHashMap<>();
        while (!takes('}')) {
          fields.put(value().text(), value());
        }
        return new Json(fields);
      }
      if (takes('[')) {
        List<Json> items = new ArrayList<>();
        while (!takes(']')) {
          items.add(value());
        }
        return new Json(items);
      }
      return new Json(takes('"') ? string() : word());
    }

    private boolean takes(char wanted) {
      while (" \t,:".indexOf(line.charAt(at)) >= 0) {
        at++;
      }
      boolean isNext = line.charAt(at) == wanted;
      at += isNext ? 1 : 0;
      return isNext;
    }

    private String word() {
      int start = at;
      do {
        at++;
      } while (" ,]}".indexOf(line.charAt(at)) < 0);
      return line.substring(start, at);
    }

    private String string() {
      StringBuilder text = new StringBuilder();
      for (char next = line.charAt(at++); next != '"'; next = line.charAt(at++)) {
        text.append(next == '\\' ? escaped() : next);
      }
      return text.toString();
    }

    private char escaped() {
      char letter = line.charAt(at++);
      if (letter == 'u') {
        at += 4;
        return (char) Integer.parseInt(line, at - 4, at, 16);
      }
      int control = "bfnrt".indexOf(letter);
      return control < 0 ? letter : "\b\f\n\r\t".charAt(control);
    }
  }
}
