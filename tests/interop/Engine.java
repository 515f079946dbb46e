import com.fasterxml.jackson.databind.ObjectMapper;
import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.io.*;
import java.nio.charset.StandardCharsets;
import java.util.*;
import java.util.regex.*;

/**
 * Runs Debezium's engine on an application.properties file. Each batch goes to stdout as one line of JSON, and its
 * position is saved only once a line comes back on stdin.
 */
public class Engine {
    // Where Debezium Server hands each group of its settings to the engine. A later pair overrides an earlier one.
    static final String[][] GROUPS = {
        {"debezium.source.", ""},
        {"debezium.format.", "key.converter."},
        {"debezium.format.", "value.converter."},
        {"debezium.format.", "header.converter."},
        {"debezium.format.key.", "key.converter."},
        {"debezium.format.value.", "value.converter."},
        {"debezium.format.header.", "header.converter."},
        {"debezium.transforms", "transforms"},
        {"debezium.predicates", "predicates"},
    };

    static Properties forEngine(Properties file) {
        Properties engine = new Properties();
        engine.setProperty("name", file.getProperty("debezium.sink.type"));
        for (String[] group : GROUPS) {
            for (String name : file.stringPropertyNames()) {
                if (name.startsWith(group[0])) {
                    Matcher reference = Pattern.compile("\\$\\{([^}]+)}").matcher(file.getProperty(name));
                    String value = reference.replaceAll(found -> Matcher.quoteReplacement(
                        file.getProperty(found.group(1), System.getenv(found.group(1)))));
                    engine.setProperty(group[1] + name.substring(group[0].length()), value);
                }
            }
        }
        return engine;
    }

    static Map<String, Object> fields(ChangeEvent<String, String> event) {
        Map<String, Object> headers = new HashMap<>();
        event.headers().forEach(header -> headers.put(header.getKey(), header.getValue()));
        Map<String, Object> fields = new HashMap<>();
        fields.put("topic", event.destination());
        fields.put("key", event.key());
        fields.put("value", event.value());
        fields.put("attributes", headers);
        return fields;
    }

    public static void main(String[] arguments) throws Exception {
        PrintStream out = new PrintStream(new FileOutputStream(FileDescriptor.out), true, StandardCharsets.UTF_8);
        // The log must not mix with the batches.
        System.setOut(System.err);
        BufferedReader answers = new BufferedReader(new InputStreamReader(System.in));
        Properties file = new Properties();
        file.load(new FileReader(arguments[0], StandardCharsets.UTF_8));
        ObjectMapper json = new ObjectMapper();

        DebeziumEngine<ChangeEvent<String, String>> engine = DebeziumEngine.create(Json.class, Json.class, Json.class)
            .using(forEngine(file))
            .using((success, message, error) -> {
                if (!success) {
                    error.printStackTrace();
                    Runtime.getRuntime().halt(1);
                }
            })
            .notifying((events, committer) -> {
                try {
                    out.println(json.writeValueAsString(events.stream().map(Engine::fields).toList()));
                    if (answers.readLine() == null) {
                        Runtime.getRuntime().halt(1);
                    }
                } catch (IOException error) {
                    throw new UncheckedIOException(error);
                }
                for (ChangeEvent<String, String> event : events) {
                    committer.markProcessed(event);
                }
                committer.markBatchFinished();
            })
            .build();
        engine.run();
    }
}
