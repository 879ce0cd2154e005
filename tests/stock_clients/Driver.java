import org.apache.kudu.client.Insert;
import org.apache.kudu.client.KuduClient;
import org.apache.kudu.client.KuduScanner;
import org.apache.kudu.client.KuduSession;
import org.apache.kudu.client.KuduTable;
import org.apache.kudu.shaded.com.google.protobuf.ByteString;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

/** Kudu's Java client, told what to do as test_stock_clients.py says. */
public final class Driver {
    private static final int TIMEOUT_MS = 5000;
    private static KuduClient client;

    private Driver() {}

    public static void main(String[] arguments) throws Exception {
        var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = in.readLine(); line != null; line = in.readLine()) {
            String[] words = line.split(" ", 2);
            try {
                System.out.println("ok " + obey(words[0], words[1]));
            } catch (Exception e) {
                System.out.println("error " + e.toString().replace('\n', ' '));
            }
        }
        System.exit(0);
    }

    private static long obey(String verb, String word) throws Exception {
        switch (verb) {
            case "new" -> {
                if (client != null) {
                    client.close();
                }
                client = new KuduClient.KuduClientBuilder(word)
                        .defaultAdminOperationTimeoutMs(TIMEOUT_MS)
                        .defaultOperationTimeoutMs(TIMEOUT_MS)
                        .build();
            }
            case "trust" -> client.trustedCertificates(
                    List.of(ByteString.copyFrom(Files.readAllBytes(Path.of(word)))));
            case "jwt" -> client.jwt(word);
            case "import" -> client.importAuthenticationCredentials(
                    Files.readAllBytes(Path.of(word)));
            case "export" -> Files.write(Path.of(word), client.exportAuthenticationCredentials());
            case "insert" -> {
                return insertAndCount(client.openTable("t"), Long.parseLong(word));
            }
            default -> throw new IllegalArgumentException(verb);
        }
        return 0;
    }

    private static long insertAndCount(KuduTable table, long key) throws Exception {
        KuduSession session = client.newSession();
        Insert insert = table.newInsert();
        insert.getRow().addLong(0, key);
        var response = session.apply(insert);
        if (response.hasRowError()) {
            throw new IllegalStateException(response.getRowError().toString());
        }
        KuduScanner scanner = client.newScannerBuilder(table).build();
        long count = 0;
        while (scanner.hasMoreRows()) {
            count += scanner.nextRows().getNumRows();
        }
        return count;
    }
}
