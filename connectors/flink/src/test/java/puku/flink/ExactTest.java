package puku.flink;

import static org.junit.jupiter.api.Assertions.assertDoesNotThrow;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import static puku.flink.Rig.assertFails;
import static puku.flink.Rig.awaitEquals;
import static puku.flink.Rig.query;
import static puku.flink.Rig.run;

import org.apache.flink.core.execution.JobClient;
import org.apache.flink.core.execution.SavepointFormatType;
import org.apache.flink.table.api.TableEnvironment;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

import puku.client.Transaction;

import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.CompletableFuture;

/** The sink with 'sink.exactly-once'. */
class ExactTest extends Streaming {
    private static final String EXACT = " /*+ OPTIONS('sink.exactly-once' = 'true') */ ";

    @Test
    void aTableWithoutAKeyGetsEachRowOnceThroughFailuresAndRescaling(@TempDir Path folder)
            throws Exception {
        create("source" + COLUMNS + " PARTITION BY HASH (id) PARTITIONS 4");
        fill("source");
        run(stream, "CREATE TABLE heap (id BIGINT, n BIGINT)");
        String sql = "INSERT INTO heap" + EXACT
                + "SELECT id, gate(n) FROM source /*+ OPTIONS('scan.mode' = 'snapshot') */";
        Gate.IS_SLOW.set(true);
        JobClient job = submit(recovering(), sql);
        failAfterCheckpoint(job);
        rig.puku.killLeader("heap");
        failAfterCheckpoint(job);
        rig.puku.revive();
        Gate.awaitMore(100);
        TableEnvironment wider = restoring(job, folder);
        int written = rig.scan("heap").size();
        assertTrue(written > 0 && written < ROWS, written + " rows came before the savepoint");

        wider.getConfig()
                .set("parallelism.default", "3")
                .set("execution.checkpointing.interval", "200 ms");
        Gate.IS_SLOW.set(false);
        run(wider, sql);
        TableEnvironment batch = rig.session("batch");
        assertEquals(query(batch, "SELECT * FROM source"), query(batch, "SELECT * FROM heap"));
    }

    @Test
    void readersSeeOnlyWhatCheckpointsHold() throws Exception {
        create("counts" + COLUMNS);
        create("shown (id BIGINT PRIMARY KEY, other BIGINT, n BIGINT)");
        put("shown", 1, 70);
        put("counts", 1, 1);
        put("counts", 2, 1);
        JobClient job = submit(
                recovering(),
                "INSERT INTO shown" + EXACT + "(id, n) SELECT id, gate(n) FROM counts WHERE n > 0");
        awaitEquals(2L, Gate.PASSED::get);
        awaitEquals(false, () -> pending().isEmpty());
        assertEquals(List.of("1,70,"), rig.scan("shown"));
        put("shown", 1, 71); // After the job's own write of the row, and before its commit.
        awaitShownIn("shown", job, List.of("1,71,1", "2,,1"));

        // The job sends these twice, since it fails before its next checkpoint.
        put("counts", 1, 2);
        put("counts", 1, 3);
        put("counts", 2, 0);
        awaitEquals(true, () -> Gate.PASSED.get() >= 7);
        long passed = Gate.PASSED.get();
        CompletableFuture<Void> trip =
                CompletableFuture.runAsync(() -> assertDoesNotThrow(Gate::trip));
        for (long id = 100; !trip.isDone(); id++) {
            put("counts", id, 1);
            Thread.sleep(50);
        }
        trip.get();
        awaitEquals(true, () -> Gate.PASSED.get() >= passed + 5);
        assertEquals(List.of("1,71,1", "2,,1"), rig.scan("shown"));
        awaitEquals(true, () -> {
            checkpoint(job);
            List<String> shown = rig.scan("shown");
            return shown.contains("1,71,3") && !shown.contains("2,,1");
        });
    }

    @Test
    void aRestoreCommitsWhatItsSavepointHolds(@TempDir Path folder) throws Exception {
        String savepoint = leavePending("kept", folder);
        JobClient job = submit(from(savepoint), copy("kept", ""));
        awaitEquals(List.of("1,1"), () -> rig.scan("kept"));

        // A second restore finds it committed, and does not write it again.
        job.cancel().get();
        put("kept", 1, -1);
        put("kept_source", 2, 2);
        awaitShownIn("kept", submit(from(savepoint), copy("kept", "")), List.of("1,-1", "2,2"));
    }

    @Test
    void aLostTransactionFailsTheRestoreUnlessItMayBeSkipped(@TempDir Path folder)
            throws Exception {
        String savepoint = leavePending("lost", folder);
        pending().forEach(each -> client.transactions().abort(each.id()));
        assertFails(
                "table \"lost\" lacks rows that a checkpoint counts as written",
                () -> run(from(savepoint), copy("lost", "")));
        put("lost_source", 2, 2);
        String sql = copy("lost", ", 'sink.skip-lost-transactions' = 'true'");
        awaitShownIn("lost", submit(from(savepoint), sql), List.of("2,2"));
    }

    /** A tablet takes only so many, so those of a few failed runs would shut out all others. */
    @Test
    void aRestartAbortsWhatItsCheckpointDoesNotHold(@TempDir Path folder) throws Exception {
        create("again_source" + COLUMNS);
        create("again" + COLUMNS);
        JobClient job = submit(
                recovering(), "INSERT INTO again" + EXACT + "SELECT id, gate(n) FROM again_source");
        put("again_source", 1, 1);
        awaitShownIn("again", job, List.of("1,1"));
        put("again_source", 2, 2);
        awaitEquals(1, () -> pending().size());
        long stray = pending().get(0).id();
        savepoint(job, folder); // It is handed on, as for a checkpoint that never completes.

        CompletableFuture<Void> trip =
                CompletableFuture.runAsync(() -> assertDoesNotThrow(Gate::trip));
        for (long n = 3; !trip.isDone(); n++) {
            put("again_source", 3, n);
            Thread.sleep(50);
        }
        trip.get();
        put("again_source", 3, 0);
        awaitShownIn("again", job, List.of("1,1", "2,2", "3,0"));
        assertEquals(Transaction.State.ABORTED, client.transactions().get(stray).state());
    }

    @Test
    void aBatchCommitsAtItsEndAndNotIfItFails() throws Exception {
        create("many" + COLUMNS);
        create("whole" + COLUMNS + " PARTITION BY HASH (id) PARTITIONS 3");
        fill("many");
        TableEnvironment batch = rig.session("batch");
        String insert = "INSERT INTO whole" + EXACT;
        assertFails(
                "/ by zero",
                () -> run(batch, insert + "SELECT id, n / (id - " + (ROWS - 1) + ") FROM many"));
        assertEquals(List.of(), rig.scan("whole"));
        run(batch, insert + "SELECT * FROM many");
        assertEquals(rig.scan("many"), rig.scan("whole"));
    }

    @Test
    void aJobThatCouldNeverCommitIsRefused() {
        create("never" + COLUMNS);
        assertFails(
                "set 'execution.checkpointing.interval'",
                () -> run(stream, "INSERT INTO never" + EXACT + "VALUES (1, 1)"));
        assertFails(
                "from a second to a day",
                () -> run(
                        recovering(),
                        "INSERT INTO never /*+ OPTIONS('sink.exactly-once' = 'true', 'sink.transaction-timeout' = '2d') */ VALUES (1, 1)"));
    }

    @AfterEach
    void abortWhatIsLeft() throws Exception {
        rig.clear();
        pending().forEach(each -> client.transactions().abort(each.id()));
    }

    /** Flink commits nothing for a savepoint unless that stops the job. */
    private static String leavePending(String table, Path folder) throws Exception {
        create(table + "_source" + COLUMNS);
        create(table + COLUMNS);
        JobClient job = submit(recovering(), copy(table, ""));
        checkpoint(job);
        put(table + "_source", 1, 1);
        awaitEquals(1, () -> pending().size());
        String savepoint = savepoint(job, folder);
        rig.clear();
        assertEquals(List.of(), rig.scan(table));
        return savepoint;
    }

    private static String savepoint(JobClient job, Path folder) throws Exception {
        return rig.flink
                .triggerSavepoint(
                        job.getJobID(), folder.toString(), false, SavepointFormatType.CANONICAL)
                .get();
    }

    private static String copy(String table, String options) {
        return String.format(
                "INSERT INTO %s /*+ OPTIONS('sink.exactly-once' = 'true'%s) */ SELECT * FROM %s_source",
                table, options, table);
    }

    private static List<Transaction> pending() {
        return client.transactions().undecided("flink/");
    }

    private static void awaitShownIn(String table, JobClient job, List<String> rows)
            throws Exception {
        awaitEquals(rows, () -> {
            checkpoint(job);
            return rig.scan(table);
        });
    }
}
