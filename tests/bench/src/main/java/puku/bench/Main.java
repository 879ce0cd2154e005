package puku.bench;

import static java.nio.charset.StandardCharsets.UTF_8;

import org.apache.kudu.ColumnSchema.Encoding;
import org.apache.kudu.client.KuduClient;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Path;
import java.util.Map;
import java.util.function.IntUnaryOperator;

/**
 * The benchmark's client, which does not know which store it is talking to. It reads the name of a
 * step and a count from each line of input, runs it, and prints its answer on one line.
 *
 * <p>Arguments: the masters, then {@code lineitem FILE}, {@code usertable ROWS}, {@code wide ROWS KEY_ENCODING}, or {@code
 * stream} and the numbers of {@link Stream.Settings}.
 */
public final class Main {
    private Main() {}

    public static void main(String[] arguments) throws Exception {
        try (KuduClient client = new KuduClient.KuduClientBuilder(arguments[0])
                .defaultOperationTimeoutMs(Tables.TIMEOUT_MS)
                .build()) {
            Map<String, Step> steps = steps(client, arguments);
            System.out.println("ready");
            BufferedReader input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
            for (String line = input.readLine(); line != null; line = input.readLine()) {
                String[] words = line.split(" ", 2);
                System.out.println(steps.get(words[0]).take(Integer.parseInt(words[1])));
            }
        }
    }

    private static Map<String, Step> steps(KuduClient client, String[] arguments) throws Exception {
        IntUnaryOperator number = i -> Integer.parseInt(arguments[2 + i]);
        return switch (arguments[1]) {
            case "lineitem" -> new Lineitem(client, new Items(Path.of(arguments[2]))).steps();
            case "usertable" -> new Ycsb(client, number.applyAsInt(0)).steps();
            case "wide" -> new Wide(client, number.applyAsInt(0), Encoding.valueOf(arguments[3]))
                    .steps();
            default -> new Stream(client, Stream.Settings.of(number)).steps();
        };
    }
}
