package puku.bench;

import static java.nio.charset.StandardCharsets.UTF_8;

import org.apache.kudu.ColumnSchema.Encoding;
import org.apache.kudu.client.KuduClient;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.function.IntUnaryOperator;

/**
 * The benchmark's client, which does not know which store it is talking to. It reads the name of a
 * step from each line of input, runs it, and prints its answer on one line.
 *
 * <p>Arguments: the masters, then {@code lineitem SCALE}, {@code wide ROWS KEY_ENCODING}, or {@code
 * stream} and the numbers of {@link Stream.Settings}.
 */
public final class Main {
    private Main() {}

    public static void main(String[] arguments) throws Exception {
        try (KuduClient client = new KuduClient.KuduClientBuilder(arguments[0])
                .defaultOperationTimeoutMs(Tables.TIMEOUT_MS)
                .build()) {
            Map<String, Callable<String>> steps = steps(client, arguments);
            System.out.println("ready");
            BufferedReader input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
            for (String step = input.readLine(); step != null; step = input.readLine()) {
                System.out.println(steps.get(step).call());
            }
        }
    }

    private static Map<String, Callable<String>> steps(KuduClient client, String[] arguments)
            throws Exception {
        IntUnaryOperator number = i -> Integer.parseInt(arguments[2 + i]);
        return switch (arguments[1]) {
            case "lineitem" -> new Lineitem(client, Double.parseDouble(arguments[2])).steps();
            case "wide" -> new Wide(client, number.applyAsInt(0), Encoding.valueOf(arguments[3]))
                    .steps();
            default -> new Stream(client, Stream.Settings.of(number)).steps();
        };
    }
}
