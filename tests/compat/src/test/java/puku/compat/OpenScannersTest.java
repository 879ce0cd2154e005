package puku.compat;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import static puku.compat.Rows.assertSameRows;
import static puku.compat.Rows.key;
import static puku.compat.Rows.nullable;
import static puku.compat.Rows.row;
import static puku.compat.Rows.with;

import org.apache.kudu.Schema;
import org.apache.kudu.Type;
import org.apache.kudu.client.AlterTableOptions;
import org.apache.kudu.client.AsyncKuduScanner.ReadMode;
import org.apache.kudu.client.KuduClient;
import org.apache.kudu.client.KuduException;
import org.apache.kudu.client.KuduScanner;
import org.apache.kudu.client.KuduScanner.KuduScannerBuilder;
import org.apache.kudu.client.KuduTable;
import org.apache.kudu.client.Operation;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

import java.util.ArrayList;
import java.util.List;
import java.util.function.Supplier;
import java.util.stream.IntStream;

/** Scanners that are part way through while their table changes or their server dies. */
class OpenScannersTest {
    @RegisterExtension
    static final LocalCluster CLUSTER = new LocalCluster();

    private static final Schema SCHEMA =
            new Schema(List.of(key("id", Type.INT32), nullable("text", Type.STRING)));
    private static final List<List<Object>> ROWS =
            IntStream.range(0, 6000).mapToObj(id -> row(id, "row " + id)).toList();

    private final KuduClient client = CLUSTER.client();
    private final List<List<Object>> found = new ArrayList<>();

    @AfterEach
    void revive() throws Exception {
        CLUSTER.revive();
    }

    /** The key is not projected, and the rows that it has yet to return are deleted meanwhile. */
    @Test
    void aFaultTolerantScanGoesOnAtTheNextLeader() throws Exception {
        KuduTable table = load("tolerant");
        KuduScanner scanner = scan(table)
                .setProjectedColumnNames(List.of("text"))
                .setFaultTolerant(true)
                .build();
        readPart(scanner);
        write(table::newDelete, ROWS.stream().map(row -> row.subList(0, 1)).toList());
        for (int kill = 0; kill < 2; kill++) {
            CLUSTER.killLeader("tolerant");
            readPart(scanner);
            CLUSTER.revive();
        }
        found.addAll(Rows.drain(scanner));
        assertEquals(ROWS.stream().map(row -> row.subList(1, 2)).toList(), found);
    }

    @Test
    void aDiffScanGoesOnAtTheNextLeader() throws Exception {
        KuduTable table = load("diff");
        long since = client.getLastPropagatedTimestamp() + 1;
        write(
                table::newDelete,
                IntStream.range(0, 3000).mapToObj(i -> row(2 * i)).toList());
        write(
                table::newUpdate,
                IntStream.range(0, 1500).mapToObj(i -> row(4 * i + 1, "new")).toList());
        KuduScanner scanner = scan(table)
                .setProjectedColumnNames(List.of("id"))
                .diffScan(since, client.getLastPropagatedTimestamp() + 1)
                .batchSizeBytes(1024)
                .build();
        readPart(scanner);
        CLUSTER.killLeader("diff");
        found.addAll(Rows.drain(scanner));
        assertEquals(
                IntStream.range(0, 6000)
                        .filter(id -> id % 4 != 3)
                        .mapToObj(id -> row(id, id % 2 == 0))
                        .toList(),
                found);
    }

    @Test
    @Tag("not-kudu") // Which is never restarted whole.
    void anyOtherScanFailsWhenItsServerRestarts() throws Exception {
        KuduScanner scanner = scan(load("intolerant")).build();
        readPart(scanner);
        CLUSTER.restart();
        assertThrows(KuduException.class, () -> Rows.drain(scanner));
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    @Tag("not-kudu") // Which has no command to compact.
    void aScannerKeepsAColumnThatIsDroppedAndCompactedAway(boolean ordered) throws Exception {
        String name = "altered_" + ordered;
        KuduScanner scanner = scan(load(name))
                .readMode(ReadMode.READ_AT_SNAPSHOT)
                .setFaultTolerant(ordered)
                .build();
        readPart(scanner);
        client.alterTable(
                name, new AlterTableOptions().dropColumn("text").addColumn("text", Type.INT64, 7L));
        KuduTable altered = client.openTable(name);
        write(altered::newUpdate, List.of(row(5999, 8L)));
        readPart(scanner);
        CLUSTER.flush(name);
        CLUSTER.compact(name);
        found.addAll(Rows.drain(scanner));
        assertSameRows(ROWS, found, "by the old scanner");
        assertSameRows(
                IntStream.range(0, 6000)
                        .mapToObj(id -> row(id, id < 5999 ? 7L : 8L))
                        .toList(),
                Rows.scan(scan(altered)),
                "by a new one");
    }

    /** One tablet, with every other row still in memory. */
    private KuduTable load(String name) throws Exception {
        KuduTable table = client.createTable(name, SCHEMA, Rows.oneTablet());
        write(
                table::newInsert,
                ROWS.stream().filter(row -> (Integer) row.get(0) % 2 == 0).toList());
        CLUSTER.flush(name);
        write(table::newInsertIgnore, ROWS);
        return table;
    }

    private void write(Supplier<Operation> kind, List<List<Object>> rows) throws KuduException {
        Rows.write(client, rows.stream().map(row -> with(kind.get(), row)).toList());
    }

    private KuduScannerBuilder scan(KuduTable table) {
        return client.newScannerBuilder(table).batchSizeBytes(4096);
    }

    private void readPart(KuduScanner scanner) throws KuduException {
        for (int goal = found.size() + 1; found.size() < goal; ) {
            scanner.nextRows().forEach(result -> found.add(Rows.values(result)));
            assertTrue(scanner.hasMoreRows(), "the scan ended too soon to show anything");
        }
    }
}
