package puku.differential;

import static org.junit.jupiter.api.Assertions.assertEquals;

import org.apache.kudu.ColumnSchema.ColumnSchemaBuilder;
import org.apache.kudu.Schema;
import org.apache.kudu.Type;
import org.apache.kudu.client.CreateTableOptions;
import org.apache.kudu.client.KuduException;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.RegisterExtension;

import puku.compat.LocalCluster;

import java.util.List;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentSkipListSet;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.stream.LongStream;

/** Runs the trials of the seeds that the property "seeds" names, such as 7 or 100-200. */
@Tag("not-kudu")
class DifferentialTest {
    @RegisterExtension
    static final LocalCluster PUKU = new LocalCluster("puku", 3);

    /** It flushes only when a column changes, so that a seed always finds it in one state. */
    @RegisterExtension
    static final LocalCluster KUDU = new LocalCluster(
            "kudu",
            1,
            "--never_fsync",
            "--log_preallocate_segments=false",
            "--minloglevel=2",
            "--rpc_encryption=disabled",
            "--rpc_authentication=disabled",
            "--enable_maintenance_manager=false");

    /** One group that is known to cover everything. */
    private static final String QUICK_SEEDS = "13-24";

    /** So many trials run side by side, and share the restarts between their rounds. */
    private static final int GROUP = 12;

    /** Any other run must have this many before a gap in its coverage means something. */
    private static final int SEEDS_THAT_COVER = 200;

    private static final int ROUNDS = 3;

    private interface Stage {
        void run(Trial trial) throws Exception;
    }

    private final Coverage coverage = new Coverage();
    private final Set<Long> failedSeeds = new ConcurrentSkipListSet<>();

    /** A server is dead or stuck, and every trial after this would wait out its own timeout. */
    private volatile boolean stalled;

    @Test
    @Timeout(value = 1, unit = TimeUnit.DAYS) // Every call has a timeout of its own.
    void pukuAnswersAsKuduDoes() throws Exception {
        String seeds = System.getProperty("seeds", QUICK_SEEDS);
        String[] ends = seeds.split("-", 2);
        long first = Long.parseLong(ends[0]);
        long last = Long.parseLong(ends[ends.length - 1]);
        takeName(PUKU);
        takeName(KUDU);
        for (long seed = first; seed <= last && !stalled; seed += GROUP) {
            run(LongStream.rangeClosed(seed, Math.min(last, seed + GROUP - 1))
                    .mapToObj(each -> new Trial(each, PUKU, KUDU, coverage))
                    .toList());
        }
        System.out.println(coverage);
        assertEquals(Set.of(), failedSeeds, "seeds that failed, whose steps are above");
        if (seeds.equals(QUICK_SEEDS) || last - first + 1 >= SEEDS_THAT_COVER) {
            assertEquals(List.of(), coverage.gaps(), "what never occurred");
        }
    }

    private void run(List<Trial> trials) throws Exception {
        inParallel(trials, Trial::create);
        for (int round = 0; round < ROUNDS && !stalled; round++) {
            if (round > 0) {
                PUKU.restart();
                inParallel(trials, Trial::afterRestart);
            }
            inParallel(trials, Trial::round);
        }
        inParallel(trials, Trial::drop);
        for (Trial trial : trials) {
            trial.close();
        }
    }

    private void inParallel(List<Trial> trials, Stage stage) throws InterruptedException {
        ExecutorService pool = Executors.newFixedThreadPool(GROUP);
        try {
            pool.invokeAll(trials.stream()
                    .<Callable<Object>>map(trial -> Executors.callable(() -> attempt(trial, stage)))
                    .toList());
        } finally {
            pool.shutdown();
        }
    }

    private void attempt(Trial trial, Stage stage) {
        if (stalled || failedSeeds.contains(trial.seed)) {
            return;
        }
        try {
            stage.run(trial);
        } catch (Throwable failure) { // The pool would swallow it.
            if (failure instanceof KuduException error && error.getStatus().isTimedOut()) {
                stalled = true;
            }
            failedSeeds.add(trial.seed);
            report(trial, failure);
        }
    }

    private static synchronized void report(Trial trial, Throwable failure) {
        System.out.printf("==== The steps of seed %d%n%s%n", trial.seed, trial.steps());
        System.out.printf("==== Seed %d failed: %s%n", trial.seed, failure.getMessage());
        if (!(failure instanceof org.opentest4j.AssertionFailedError)) {
            failure.printStackTrace(System.out);
        }
        System.out.printf("==== To replay it: make test-differential SEEDS=%d%n", trial.seed);
    }

    private static void takeName(LocalCluster cluster) throws Exception {
        Schema schema = new Schema(
                List.of(new ColumnSchemaBuilder("k", Type.INT8).key(true).build()));
        CreateTableOptions options =
                new CreateTableOptions().setRangePartitionColumns(List.of()).setNumReplicas(1);
        cluster.client().createTable(Alter.TAKEN_NAME, schema, options);
    }
}
