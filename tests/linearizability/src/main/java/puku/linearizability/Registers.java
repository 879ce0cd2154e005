package puku.linearizability;

import org.apache.kudu.client.AsyncKuduScanner.ReadMode;
import org.apache.kudu.client.KuduClient;
import org.apache.kudu.client.KuduException;
import org.apache.kudu.client.KuduPredicate;
import org.apache.kudu.client.KuduScanner;
import org.apache.kudu.client.KuduSession;
import org.apache.kudu.client.KuduTable;
import org.apache.kudu.client.Operation;
import org.apache.kudu.client.OperationResponse;
import org.apache.kudu.client.RowResult;
import org.apache.kudu.client.Status;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;

/** One worker of the linearizability test on Kudu's own client; clients.py has the protocol. */
public final class Registers {
    private final KuduClient client;
    private final KuduTable table;
    private final KuduSession session;

    private Registers(String masters, String name, long timeoutMs) throws KuduException {
        client = new KuduClient.KuduClientBuilder(masters).workerCount(1).build();
        table = client.openTable(name);
        session = client.newSession();
        session.setTimeoutMillis(timeoutMs);
    }

    private String read(ReadMode mode, long key) throws KuduException {
        KuduScanner scanner = client.newScannerBuilder(table)
                .readMode(mode)
                .scanRequestTimeout(session.getTimeoutMillis())
                .addPredicate(KuduPredicate.newComparisonPredicate(
                        table.getSchema().getColumn("k"), KuduPredicate.ComparisonOp.EQUAL, key))
                .build();
        String answer = "absent 0";
        while (scanner.hasMoreRows()) {
            for (RowResult row : scanner.nextRows()) {
                answer = (answer.startsWith("absent") ? "ok " : "twice ") + row.getLong("v");
            }
        }
        return answer;
    }

    private String write(Operation operation, long key, long value) throws KuduException {
        operation.getRow().addLong("k", key);
        if (value != 0) {
            operation.getRow().addLong("v", value);
        }
        OperationResponse response = session.apply(operation);
        if (!response.hasRowError()) {
            return "ok 0";
        }
        Status status = response.getRowError().getErrorStatus();
        return status.isAlreadyPresent()
                ? "exists 0"
                : status.isNotFound() ? "absent 0" : "unknown 0";
    }

    private String perform(String operation, long key, long value) {
        try {
            return switch (operation) {
                case "read" -> read(ReadMode.READ_LATEST, key);
                case "snapshot" -> read(ReadMode.READ_AT_SNAPSHOT, key);
                case "insert" -> write(table.newInsert(), key, value);
                case "update" -> write(table.newUpdate(), key, value);
                case "upsert" -> write(table.newUpsert(), key, value);
                case "delete" -> write(table.newDelete(), key, 0);
                default -> throw new IllegalArgumentException(operation);
            };
        } catch (KuduException e) {
            return "unknown 0";
        }
    }

    /** The arguments are the masters, the table and the timeout in milliseconds. */
    public static void main(String[] args) throws IOException {
        Map<String, Registers> workers = new HashMap<>();
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            String[] words = line.split(" ", -1);
            if (!workers.containsKey(words[0])) {
                workers.put(words[0], new Registers(args[0], args[1], Long.parseLong(args[2])));
            }
            Registers worker = workers.get(words[0]);
            long key = Long.parseLong(words[2]);
            long value = Long.parseLong(words[3]);
            new Thread(() -> System.out.println(
                            words[0] + " " + worker.perform(words[1], key, value)))
                    .start();
        }
        System.exit(0);
    }
}
