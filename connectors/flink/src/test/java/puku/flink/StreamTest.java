package puku.flink;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import static puku.flink.Rig.assertFails;
import static puku.flink.Rig.awaitEquals;
import static puku.flink.Rig.query;
import static puku.flink.Rig.run;
import static puku.flink.Rig.take;

import org.apache.flink.core.execution.JobClient;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

import puku.client.Writer;

import java.nio.file.Path;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** Jobs that go on, under changes of rows, of schemas and of the clusters. */
class StreamTest extends Streaming {
    @Test
    void anAggregateEndsExactThroughFailuresAndRescaling(@TempDir Path folder) throws Exception {
        create("orders" + COLUMNS + " PARTITION BY HASH (id) PARTITIONS 4");
        create("totals (bucket BIGINT PRIMARY KEY, orders BIGINT, n BIGINT)");
        Map<Long, Long> model = fill("orders");
        AtomicBoolean isDone = new AtomicBoolean();
        CompletableFuture<Void> churn = CompletableFuture.runAsync(() -> churn(model, isDone));
        String sql = "INSERT INTO totals SELECT n % 10, count(*), sum(gate(id + n))"
                + " FROM orders /*+ OPTIONS('scan.consumer' = 'totals') */ GROUP BY n % 10";
        try {
            Gate.IS_SLOW.set(true);
            JobClient job = submit(recovering(), sql);
            failAfterCheckpoint(job);
            assertTrue(Gate.PASSED.get() < ROWS, "the failure came after the snapshot");
            Gate.IS_SLOW.set(false);
            Gate.awaitMore(2 * ROWS);
            failAfterCheckpoint(job);
            Gate.awaitMore(500);
            rig.puku.killLeader("orders");
            failAfterCheckpoint(job);
            Gate.awaitMore(500);
            rig.puku.revive();

            TableEnvironment wider = restoring(job, folder);
            wider.getConfig().set("parallelism.default", "5");
            submit(wider, sql);
            Gate.awaitMore(2000);
        } finally {
            isDone.set(true);
            churn.get();
        }
        Map<Long, long[]> totals = new TreeMap<>();
        model.forEach((id, n) -> {
            long[] total = totals.computeIfAbsent(n % 10, bucket -> new long[2]);
            total[0]++;
            total[1] += id + n;
        });
        List<String> expected = totals.entrySet().stream()
                .map(each -> each.getKey() + "," + each.getValue()[0] + "," + each.getValue()[1])
                .collect(Collectors.toList());
        awaitEquals(expected, () -> rig.scan("totals"));
    }

    @Test
    void aSnapshotGoesOnWhereItsCheckpointWas() throws Exception {
        create("still" + COLUMNS + " PARTITION BY HASH (id) PARTITIONS 3");
        create("counted (one INT PRIMARY KEY, seen BIGINT, n BIGINT)");
        long sum = fill("still").values().stream().mapToLong(n -> n).sum();
        Gate.IS_SLOW.set(true);
        TableResult result = recovering()
                .executeSql("INSERT INTO counted SELECT 1, count(*), sum(gate(n))"
                        + " FROM still /*+ OPTIONS('scan.mode' = 'snapshot') */");
        Gate.awaitMore(1);
        rig.puku.puku("table", "truncate", "still");
        failAfterCheckpoint(result.getJobClient().orElseThrow());
        Gate.IS_SLOW.set(false);
        result.await();
        assertEquals(List.of("1," + ROWS + "," + sum), rig.scan("counted"));
    }

    @Test
    void aConsumerHoldsHistoryBackToTheLastCheckpoint(@TempDir Path folder) throws Exception {
        String brief = " TBLPROPERTIES ('history' = '1s')";
        create("held" + COLUMNS + brief);
        create("unheld" + COLUMNS + brief);
        create("held_copy" + COLUMNS);
        put("held", 1, 1);
        String sql = "INSERT INTO held_copy SELECT * FROM held"
                + " /*+ OPTIONS('scan.consumer' = 'copier') */";
        JobClient job = submit(recovering(), sql);
        awaitEquals(List.of("1,1"), () -> rig.scan("held_copy"));
        Instant copied = Instant.now();
        assertTrue(consumed("held").isBefore(copied));
        awaitEquals(true, () -> {
            checkpoint(job);
            return consumed("held").isAfter(copied);
        });
        TableEnvironment later = restoring(job, folder);

        Instant stopped = Instant.now();
        for (int n = 2; n <= 8; n++) {
            Thread.sleep(500);
            for (String table : List.of("held", "unheld")) {
                put(table, 1, n);
                rig.puku.puku("table", "compact", table);
            }
        }
        assertFails(
                "could not read the changes of table \"unheld\"",
                () -> query(
                        stream,
                        "SELECT * FROM unheld /*+ OPTIONS('scan.from' = '" + stopped
                                + "', 'scan.until' = 'now') */"));
        submit(later, sql);
        awaitEquals(List.of("1,8"), () -> rig.scan("held_copy"));
    }

    @Test
    void aCheckpointFlushesTheSink() throws Exception {
        create("trickle" + COLUMNS);
        create("pool (id BIGINT PRIMARY KEY, n BIGINT, other BIGINT)");
        put("trickle", 1, 1);
        JobClient job = submit(
                recovering(),
                "INSERT INTO pool /*+ OPTIONS('sink.flush-interval' = '0') */"
                        + " (id, n) SELECT id, gate(n) FROM trickle");
        awaitEquals(true, () -> Gate.PASSED.get() > 0);
        assertEquals(List.of(), rig.scan("pool"));
        checkpoint(job);
        assertEquals(List.of("1,1,"), rig.scan("pool"));
        rig.puku.puku("table", "truncate", "trickle");
        awaitEquals(true, () -> Gate.PASSED.get() > 1);
        checkpoint(job);
        assertEquals(List.of(), rig.scan("pool"));
    }

    @Test
    void anUpdateOfSomeColumnsLeavesTheOthers() throws Exception {
        create("parts" + COLUMNS + " PARTITION BY HASH (id) PARTITIONS 2");
        List<String> copies = List.of("filtered", "rekeyed");
        for (String copy : copies) {
            create(copy + " (id BIGINT PRIMARY KEY, other BIGINT, n BIGINT)");
            put(copy, 1, 70);
            put(copy, 2, 80);
        }
        put("parts", 1, 1);
        put("parts", 2, 2);
        // Flink sends the one an update's before-image, and the other a delete.
        stream.executeSql("EXECUTE STATEMENT SET BEGIN"
                + " INSERT INTO filtered (id, n) SELECT id, n FROM parts WHERE n > 0;"
                + " INSERT INTO rekeyed (id, n) SELECT abs(id), n FROM parts WHERE n > 0; END");
        for (String copy : copies) {
            awaitEquals(List.of("1,70,1", "2,80,2"), () -> rig.scan(copy));
        }
        put("parts", 1, 5);
        put("parts", 2, 0);
        for (String copy : copies) {
            awaitEquals(1, () -> rig.scan(copy).size());
            assertEquals(List.of("1,70,5"), rig.scan(copy));
        }
    }

    @Test
    void aLookupOutlivesItsServer() throws Exception {
        create("visits" + COLUMNS);
        create("rooms" + COLUMNS);
        put("rooms", 7, 1);
        put("visits", 1, 7);
        TableResult joined =
                stream.executeSql("SELECT v.id, r.n FROM (SELECT *, proctime() AS p FROM visits) v"
                        + " JOIN rooms FOR SYSTEM_TIME AS OF v.p AS r ON r.id = v.n");
        assertEquals(List.of("+I[1, 1]"), take(joined, 1));
        rig.puku.killLeader("rooms");
        try {
            put("rooms", 7, 2);
            put("visits", 2, 7);
            assertEquals(List.of("+I[2, 2]"), take(joined, 1));
        } finally {
            rig.puku.revive();
        }
    }

    @Test
    void aCopyFollowsRangesThatComeAndGo() throws Exception {
        create("ranged" + COLUMNS + " PARTITION BY HASH (id) PARTITIONS 2,"
                + " RANGE (id) (PARTITION VALUES < 100, PARTITION 100 <= VALUES < 200)");
        create("ranged_copy" + COLUMNS);
        create("alerts" + COLUMNS);
        IntStream.range(95, 105).forEach(id -> put("ranged", id, 1));
        stream.executeSql("EXECUTE STATEMENT SET BEGIN"
                + " INSERT INTO ranged_copy /*+ OPTIONS('sink.parallelism' = '3') */"
                + " SELECT * FROM ranged;"
                + " INSERT INTO alerts SELECT * FROM ranged WHERE n = 2; END");
        awaitEquals(rig.scan("ranged"), () -> rig.scan("ranged_copy"));
        alter("ranged DROP RANGE PARTITION VALUES < 100, DROP RANGE PARTITION 100 <= VALUES < 200,"
                + " ADD RANGE PARTITION 97 <= VALUES < 300");
        IntStream.of(98, 99, 102, 250).forEach(id -> put("ranged", id, 2));
        awaitEquals(List.of("102,2", "250,2", "98,2", "99,2"), () -> rig.scan("alerts"));
        put("ranged", 99, 3);
        awaitEquals(List.of("102,2", "250,2", "98,2"), () -> rig.scan("alerts"));
        awaitEquals(List.of("102,2", "250,2", "98,2", "99,3"), () -> rig.scan("ranged_copy"));
    }

    @Test
    void lateWritesAndDeletesLoseInAnOrderedTable() throws Exception {
        create("events" + COLUMNS);
        create("latest" + COLUMNS + " TBLPROPERTIES ('merge.order-by' = 'n')");
        create("kept" + COLUMNS);
        put("latest", 1, 50);
        put("events", 1, 10);
        put("events", 2, 20);
        stream.executeSql("EXECUTE STATEMENT SET BEGIN INSERT INTO latest SELECT * FROM events;"
                + " INSERT INTO kept /*+ OPTIONS('sink.ignore-deletes' = 'true') */"
                + " SELECT * FROM events; END");
        awaitEquals(List.of("1,50", "2,20"), () -> rig.scan("latest"));
        rig.puku.puku("table", "truncate", "events");
        put("events", 2, 19);
        put("events", 3, 30);
        awaitEquals(List.of("1,50", "3,30"), () -> rig.scan("latest"));
        awaitEquals(List.of("1,10", "2,19", "3,30"), () -> rig.scan("kept"));
    }

    @Test
    void altersAreFollowedOrRefusedByName() {
        create("shifting (id BIGINT PRIMARY KEY, n INT, m INT, unread INT)");
        put("shifting", 1, 1);
        TableResult ofN = stream.executeSql("SELECT id, n FROM shifting");
        TableResult ofM = stream.executeSql("SELECT m FROM shifting");
        assertEquals(List.of("+I[1, 1]"), take(ofN, 1));
        assertEquals(List.of("+I[null]"), take(ofM, 1));
        alter("shifting RENAME COLUMN n TO renamed, DROP COLUMN m, DROP COLUMN unread,"
                + " ADD COLUMN more STRING");
        put("shifting", 1, 2);
        assertEquals(List.of("-U[1, 1]", "+U[1, 2]"), take(ofN, 2));
        assertFails("lack column \"m\", which was dropped", () -> take(ofM, 1));
        rig.puku.puku("table", "truncate", "shifting");
        assertEquals(List.of("-D[1, 2]"), take(ofN, 1));
        alter("shifting ALTER COLUMN renamed SET DATA TYPE BIGINT");
        put("shifting", 1, 1L << 40);
        assertFails(
                "column \"n\" of table \"shifting\" is BIGINT, which cannot be read as INT",
                () -> take(ofN, 1));
    }

    @Test
    void aJobGoesOnAcrossAWideningAndARename(@TempDir Path folder) throws Exception {
        create("growing (id BIGINT PRIMARY KEY, n INT)");
        create("grown" + COLUMNS);
        put("growing", 1, 1);
        String sql = "INSERT INTO grown SELECT * FROM growing";
        JobClient job = submit(recovering(), sql);
        awaitEquals(List.of("1,1"), () -> rig.scan("grown"));
        TableEnvironment later = restoring(job, folder);
        put("grown", 1, -1); // A second snapshot would overwrite this.
        put("growing", 2, 2);
        alter("growing ALTER COLUMN n SET DATA TYPE BIGINT");
        put("growing", 3, 1L << 40);
        submit(later, sql);
        awaitEquals(List.of("1,-1", "2,2", "3,1099511627776"), () -> rig.scan("grown"));
        alter("growing RENAME TO grew");
        put("grew", 3, 3);
        awaitEquals(List.of("1,-1", "2,2", "3,3"), () -> rig.scan("grown"));
    }

    @Test
    void watermarksCloseWindowsOnAnIdleTable() throws Exception {
        create("clicks" + COLUMNS); // One share, so the other subtask is idle.
        put("clicks", 1, 1);
        put("clicks", 2, 2);
        run(
                stream,
                "CREATE TEMPORARY TABLE timed (ts TIMESTAMP_LTZ(3) METADATA VIRTUAL,"
                        + " WATERMARK FOR ts AS SOURCE_WATERMARK()) LIKE clicks");
        TableResult windows = stream.executeSql("SELECT count(*), sum(n) FROM TUMBLE(TABLE timed,"
                + " DESCRIPTOR(ts), INTERVAL '0.1' SECOND) GROUP BY window_start, window_end");
        assertEquals(List.of("+I[2, 3]"), take(windows, 1));
        put("clicks", 3, 7);
        assertEquals(List.of("+I[1, 7]"), take(windows, 1));
    }

    @Test
    void onlyACachedLookupGivesAnOldRow() {
        create("asks" + COLUMNS);
        create("answers" + COLUMNS);
        put("answers", 7, 1);
        put("asks", 1, 7);
        TableResult joined = stream.executeSql(
                "SELECT a.id, cached.n, fresh.n FROM (SELECT *, proctime() AS p FROM asks) a"
                        + " JOIN answers /*+ OPTIONS('lookup.cache' = 'PARTIAL',"
                        + " 'lookup.partial-cache.max-rows' = '10') */"
                        + " FOR SYSTEM_TIME AS OF a.p AS cached ON cached.id = a.n"
                        + " JOIN answers FOR SYSTEM_TIME AS OF a.p AS fresh ON fresh.id = a.n");
        assertEquals(List.of("+I[1, 1, 1]"), take(joined, 1));
        put("answers", 7, 2);
        put("asks", 2, 7);
        assertEquals(List.of("+I[2, 1, 2]"), take(joined, 1));
    }

    private static Instant consumed(String table) {
        String record = rig.puku.puku("consumer", "list", "--table", table, "--format", "jsonl");
        assertFalse(record.isEmpty());
        return Instant.parse(record.replaceAll("(?s).*\"watermark\":\"([^\"]*)\".*", "$1"));
    }

    private static void churn(Map<Long, Long> model, AtomicBoolean isDone) {
        Random random = new Random(1);
        Writer writer = client.writer(client.open("orders"));
        while (!isDone.get()) {
            for (int i = 0; i < 100; i++) {
                long id = random.nextInt(2 * ROWS);
                long n = random.nextInt(1_000_000);
                if (random.nextInt(4) == 0) {
                    model.remove(id);
                    writer.write(Writer.Kind.DELETE_IF_PRESENT, new int[] {0}, new Object[] {id});
                } else {
                    model.put(id, n);
                    writer.write(Writer.Kind.UPSERT, new int[] {0, 1}, new Object[] {id, n});
                }
            }
            writer.flush();
        }
    }
}
