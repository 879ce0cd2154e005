import org.apache.kudu.client.KuduClient;
import org.apache.kudu.client.KuduPredicate;
import org.apache.kudu.client.KuduScanner;
import org.apache.kudu.client.KuduSession;
import org.apache.kudu.client.KuduTable;
import org.apache.kudu.client.Operation;
import org.apache.kudu.client.PartialRow;
import org.apache.kudu.client.RowResult;

import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.zip.CRC32C;

/** Kudu's Java client with its default timeouts, on a table of flights: MASTERS TABLE VERB. */
public final class StockClient {
    private StockClient() {}

    public static void main(String[] arguments) throws Exception {
        try (KuduClient client = new KuduClient.KuduClientBuilder(arguments[0]).build()) {
            KuduTable table = client.openTable(arguments[1]);
            switch (arguments[2]) {
                case "read" -> read(client, table);
                case "write" -> write(client, table);
                case "size" -> {
                    var statistics = table.getTableStatistics();
                    System.out.println(statistics.getLiveRowCount());
                    System.out.println(statistics.getOnDiskSize());
                }
                default -> throw new IllegalArgumentException(arguments[2]);
            }
        }
    }

    /** Prints a count and a sum of checksums for each of some scans. */
    private static void read(KuduClient client, KuduTable table) throws Exception {
        var schema = table.getSchema();
        var late =
                KuduPredicate.newComparisonPredicate(
                        schema.getColumn("dep_delay"), KuduPredicate.ComparisonOp.GREATER, 120);
        var west = KuduPredicate.newInListPredicate(schema.getColumn("dest"), List.of("SFO", "SEA"));
        var cancelled = KuduPredicate.newIsNullPredicate(schema.getColumn("dep_time"));
        digest(client.newScannerBuilder(table).build());
        digest(client.newScannerBuilder(table).addPredicate(late).addPredicate(west).build());
        digest(
                client.newScannerBuilder(table)
                        .addPredicate(cancelled)
                        .setProjectedColumnNames(List.of("tailnum", "day"))
                        .setFaultTolerant(true)
                        .build());
    }

    private static void digest(KuduScanner scanner) {
        long count = 0;
        long sum = 0;
        for (RowResult row : scanner) {
            var crc = new CRC32C();
            crc.update(row.rowToString().getBytes(StandardCharsets.UTF_8));
            sum += crc.getValue();
            count++;
        }
        System.out.println(count + " " + sum);
    }

    /** Changes the first flight of the year, deletes the second, and adds one before both. */
    private static void write(KuduClient client, KuduTable table) throws Exception {
        KuduSession session = client.newSession();
        Operation update = keyed(table.newUpdate(), 515, 1545, "EWR");
        update.getRow().addInt("dep_delay", 999);
        Operation delete = keyed(table.newDelete(), 529, 1714, "LGA");
        for (Operation each : List.of(update, delete, keyed(table.newInsert(), 1, 1, "JFK"))) {
            var response = session.apply(each);
            if (response.hasRowError()) {
                throw new IllegalStateException(response.getRowError().toString());
            }
        }
        var again = session.apply(keyed(table.newInsert(), 515, 1545, "EWR"));
        if (!again.hasRowError() || !again.getRowError().getErrorStatus().isAlreadyPresent()) {
            throw new IllegalStateException("a cold row was inserted twice");
        }
    }

    private static Operation keyed(Operation operation, int time, int flight, String origin) {
        PartialRow row = operation.getRow();
        row.addDate("day", java.sql.Date.valueOf("2013-01-01"));
        row.addInt("sched_dep_time", time);
        row.addString("carrier", "UA");
        row.addInt("flight", flight);
        row.addString("origin", origin);
        return operation;
    }
}
