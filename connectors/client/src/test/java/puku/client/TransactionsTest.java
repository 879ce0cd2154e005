package puku.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.toList;

import org.apache.kudu.client.KuduTable;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;

import puku.client.PukuException.Code;
import puku.client.Transaction.State;
import puku.client.Writer.Kind;
import puku.client.layout.Bounds;
import puku.testing.TestCluster;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.time.Duration;
import java.util.List;
import java.util.Optional;

class TransactionsTest {
    private static final int[] BOTH = {0, 1};

    private static TestCluster cluster;
    private static PukuClient client;
    private static Transactions transactions;

    @BeforeAll
    static void start() {
        cluster = new TestCluster();
        client = new PukuClient(cluster.masters());
        transactions = client.transactions();
    }

    @AfterAll
    static void stop() {
        client.close();
        cluster.close();
    }

    @Test
    void anyProcessWritesAndCommitsAndAllRowsAppearAtOneTime() {
        KuduTable table = create("whole");
        long id = transactions.begin(Terms.blind().label("whole/1")).id();
        upsert(table, id, 1, 1, 15);
        long commit;
        try (PukuClient other = new PukuClient(cluster.masters())) {
            Writer writer = other.writer(other.open("whole"), id);
            writer.write(Kind.UPSERT, BOTH, new Object[] {25, 1});
            writer.flush();
            assertEquals("", rows(table));
            assertEquals(
                    List.of(id),
                    other.transactions().undecided("whole/").stream()
                            .map(Transaction::id)
                            .collect(toList()));
            commit = other.transactions().commit(id);
        }
        assertEquals("1=1 15=1 25=1", rows(table));
        assertEquals(0, count(table, commit));
        assertEquals(3, count(table, commit + 1));

        assertEquals(commit, transactions.commit(id));
        assertEquals(State.COMMITTED, transactions.abort(id).state());
        assertEquals(commit, transactions.begin(Terms.blind().label("whole/1")).commit());
        assertEquals(id, transactions.find("whole/1").orElseThrow().id());
        assertEquals(Optional.empty(), transactions.find("whole/2"));
        assertEquals(List.of(), transactions.undecided("whole/"));
        assertFails(Code.INVALID, () -> upsert(table, id, 2, 1));
    }

    @Test
    void aChangeSinceTheSnapshotConflictsEvenIfItCameBeforeTheBeginning() {
        KuduTable table = create("raced");
        long read = client.now(table);
        upsert(table, Transaction.NONE, 1, 1);
        long late = transactions.begin(Terms.snapshot(read)).id();
        upsert(table, late, 2, 1, 15);
        assertFails(Code.CONFLICT, () -> transactions.commit(late));
        assertEquals("1=1", rows(table));

        long again = transactions.begin(Terms.snapshot(client.now(table))).id();
        upsert(table, again, 2, 1, 15);
        transactions.commit(again);
        assertEquals("1=2 15=2", rows(table));
    }

    @Test
    void onlyOneThatIsKeptAliveOutlastsItsTimeout() throws InterruptedException {
        KuduTable table = create("timed");
        long kept = transactions.open(Terms.blind().timeout(Duration.ofSeconds(2)), id -> {}, "");
        long left = transactions.open(Terms.blind().timeout(Duration.ofSeconds(3)), id -> {}, "");
        upsert(table, kept, 1, 1);
        upsert(table, left, 1, 2);
        transactions.letGo(left);
        while (transactions.get(left).state() == State.OPEN) {
            Thread.sleep(100);
        }
        assertFails(Code.ABORTED, () -> transactions.commit(left));
        transactions.commit(kept);
        assertEquals("1=1", rows(table));
    }

    @Test
    void anOverwriteTakesSpansOrWrittenRangesOrTheTable() {
        KuduTable table = create("swapped");
        upsert(table, Transaction.NONE, 0, 1, 2, 11, 12, 21, 22);

        long spans = transactions.begin(Terms.blind()).id();
        assertFails(
                Code.INVALID,
                () -> transactions.overwrite(spans, table, List.of(Bounds.of(table, 5, 20))));
        transactions.overwrite(spans, table, List.of());
        transactions.overwrite(spans, table, List.of(Bounds.parse("..10", table)));
        upsert(table, spans, 1, 3, 13);
        transactions.commit(spans);
        assertEquals("3=1 11=0 12=0 13=1 21=0 22=0", rows(table));

        long written = transactions.begin(Terms.blind()).id();
        transactions.overwriteWrittenRanges(written, table);
        upsert(table, written, 2, 12);
        transactions.commit(written);
        assertEquals("3=1 12=2 21=0 22=0", rows(table));

        long all = transactions.begin(Terms.blind()).id();
        transactions.overwrite(all, table);
        upsert(table, all, 3, 4);
        transactions.commit(all);
        assertEquals("4=3", rows(table));
    }

    /** On the wire it would be no bound at all. */
    @Test
    void noSpanEndsAtTheEmptyString() {
        cluster.puku(
                "table",
                "create",
                "CREATE TABLE named (s STRING PRIMARY KEY) PARTITION BY RANGE (s)"
                        + " (PARTITION VALUES < 'm', PARTITION 'm' <= VALUES)");
        KuduTable table = client.open("named");
        long id = transactions.begin(Terms.blind()).id();
        assertFails(
                Code.INVALID,
                () -> transactions.overwrite(id, table, List.of(Bounds.of(table, null, ""))));
        assertEquals(State.ABORTED, transactions.abort(id).state());
    }

    @Test
    void anOrderedWritersDeletesAreJudgedAtTheCommit() {
        KuduTable table = create("ordered");
        cluster.puku("table", "set", "ordered", OrderedWriter.ORDER_BY + "=n");
        upsert(table, Transaction.NONE, 1, 1, 2);
        long id = transactions.begin(Terms.blind()).id();
        OrderedWriter writer = new OrderedWriter(client, table, id);
        writer.write(Kind.DELETE_IF_PRESENT, BOTH, new Object[] {1, 5});
        writer.write(Kind.DELETE_IF_PRESENT, BOTH, new Object[] {2, 5});
        writer.flush();
        upsert(table, Transaction.NONE, 9, 2);
        assertEquals("1=1 2=9", rows(table));
        transactions.commit(id);
        assertEquals("2=9", rows(table));
    }

    @Test
    void aCommitThatNoMasterAnswersIsInDoubt() throws IOException {
        Duration brief = Duration.ofMillis(200);
        try (ServerSocket mute = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
                PukuClient lost =
                        new PukuClient("127.0.0.1:" + mute.getLocalPort(), brief, brief)) {
            assertFails(Code.IN_DOUBT, () -> lost.transactions().commit(1));
        }
        assertFails(Code.NOT_FOUND, () -> transactions.commit(1L << 40));
    }

    private static KuduTable create(String name) {
        cluster.puku(
                "table",
                "create",
                "CREATE TABLE " + name + " (k INT PRIMARY KEY, n BIGINT NOT NULL) PARTITION BY"
                        + " HASH (k) PARTITIONS 2, RANGE (k) (PARTITION VALUES < 10,"
                        + " PARTITION 10 <= VALUES < 20, PARTITION 20 <= VALUES)");
        return client.open(name);
    }

    private static void upsert(KuduTable table, long transaction, int value, int... keys) {
        Writer writer = client.writer(table, transaction);
        for (int key : keys) {
            writer.write(Kind.UPSERT, BOTH, new Object[] {key, value});
        }
        writer.flush();
    }

    private static String rows(KuduTable table) {
        Scan scan = new Scan(table.getName()).select(table.getSchema().getColumns());
        return client.rows(table, scan).stream()
                .sorted((a, b) -> Cells.compare(a[0], b[0]))
                .map(row -> row[0] + "=" + row[1])
                .collect(joining(" "));
    }

    private static long count(KuduTable table, long snapshot) {
        Scan scan = new Scan(table.getName());
        List<Split> splits = client.plan(table, scan, snapshot, 0);
        return (Long) client.aggregate(scan, List.of(Aggregate.count()), splits).get(0)[0];
    }

    private static void assertFails(Code code, Executable call) {
        PukuException failure = assertThrows(PukuException.class, call);
        assertTrue(failure.code() == code, () -> failure.code() + ": " + failure.getMessage());
    }
}
