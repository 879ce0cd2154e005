package puku.flink;

import static puku.flink.Rig.awaitEquals;

import org.apache.flink.core.execution.JobClient;
import org.apache.flink.core.execution.SavepointFormatType;
import org.apache.flink.table.api.TableEnvironment;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Timeout;

import puku.client.PukuClient;
import puku.client.Writer;

import java.nio.file.Path;
import java.util.Map;
import java.util.TreeMap;

/** What the tests of lasting jobs share. Each class gets clusters of its own. */
@Timeout(240)
abstract class Streaming {
    static final int ROWS = 20_000;
    static final String COLUMNS = " (id BIGINT PRIMARY KEY, n BIGINT)";

    static Rig rig;
    static PukuClient client;
    static TableEnvironment stream;

    @BeforeAll
    static void start() throws Exception {
        rig = new Rig();
        client = new PukuClient(rig.puku.masters());
        stream = rig.session("streaming");
    }

    @AfterEach
    void clear() throws Exception {
        Gate.IS_SLOW.set(false);
        Gate.PASSED.set(0);
        rig.clear();
    }

    @AfterAll
    static void stop() throws Exception {
        client.close();
        rig.stop();
    }

    /** A session whose jobs restart, and take only the checkpoints that a test asks for. */
    static TableEnvironment recovering() {
        TableEnvironment session = rig.session("streaming");
        session.createTemporarySystemFunction("gate", Gate.class);
        session.getConfig()
                .set("execution.checkpointing.interval", "1000 d")
                .set("restart-strategy.type", "fixed-delay")
                .set("restart-strategy.fixed-delay.attempts", "3")
                .set("restart-strategy.fixed-delay.delay", "10 ms");
        return session;
    }

    static TableEnvironment restoring(JobClient job, Path folder) throws Exception {
        checkpoint(job); // So every task runs, which a savepoint needs.
        String savepoint = rig.flink
                .stopWithSavepoint(
                        job.getJobID(), folder.toString(), false, SavepointFormatType.CANONICAL)
                .get();
        return from(savepoint);
    }

    static TableEnvironment from(String savepoint) {
        TableEnvironment session = recovering();
        session.getConfig().set("execution.state-recovery.path", savepoint);
        return session;
    }

    static JobClient submit(TableEnvironment session, String sql) {
        return session.executeSql(sql).getJobClient().orElseThrow();
    }

    /** Flink declines one while a task is starting. */
    static void checkpoint(JobClient job) throws Exception {
        awaitEquals(true, () -> rig.flink
                .triggerCheckpoint(job.getJobID())
                .handle((path, thrown) -> thrown == null)
                .get());
    }

    /** With rows on both sides of the checkpoint. */
    static void failAfterCheckpoint(JobClient job) throws Exception {
        Gate.awaitMore(100);
        checkpoint(job);
        Gate.awaitMore(100);
        Gate.trip();
    }

    static Map<Long, Long> fill(String table) {
        Map<Long, Long> rows = new TreeMap<>();
        Writer writer = client.writer(client.open(table));
        for (long id = 0; id < ROWS; id++) {
            rows.put(id, id * 7);
            writer.write(Writer.Kind.INSERT, new int[] {0, 1}, new Object[] {id, id * 7});
        }
        writer.flush();
        return rows;
    }

    static void put(String table, long id, long n) {
        Writer writer = client.writer(client.open(table));
        writer.write(Writer.Kind.UPSERT, new int[] {0, 1}, new Object[] {id, n});
        writer.flush();
    }

    static void create(String definition) {
        rig.puku.puku("table", "create", "CREATE TABLE " + definition);
    }

    static void alter(String statement) {
        rig.puku.puku("table", "alter", "ALTER TABLE " + statement);
    }
}
