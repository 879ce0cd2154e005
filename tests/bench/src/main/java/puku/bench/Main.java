package puku.bench;

import static java.nio.charset.StandardCharsets.UTF_8;

import org.apache.kudu.ColumnSchema.Encoding;
import org.apache.kudu.client.KuduClient;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Map;
import java.util.concurrent.Callable;

/**
 * The benchmark's client, which does not know which store it is talking to. It reads the name of a
 * step from each line of input, runs it, and prints its answer on one line.
 *
 * <p>Arguments: the masters, then {@code lineitem SCALE} or {@code wide ROWS KEY_ENCODING}.
 */
public final class Main {
    private Main() {}

    public static void main(String[] arguments) throws Exception {
        try (KuduClient client = new KuduClient.KuduClientBuilder(arguments[0])
                .defaultOperationTimeoutMs(Tables.TIMEOUT_MS)
                .build()) {
            Map<String, Callable<String>> steps = arguments[1].equals("lineitem")
                    ? new Lineitem(client, Double.parseDouble(arguments[2])).steps()
                    : new Wide(
                                    client,
                                    Integer.parseInt(arguments[2]),
                                    Encoding.valueOf(arguments[3]))
                            .steps();
            System.out.println("ready");
            BufferedReader input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
            for (String step = input.readLine(); step != null; step = input.readLine()) {
                System.out.println(steps.get(step).call());
            }
        }
    }
}
