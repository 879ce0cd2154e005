package puku.cdc;

import static org.junit.jupiter.api.Assertions.assertEquals;

import org.apache.flink.api.common.state.CheckpointListener;
import org.apache.flink.cdc.common.configuration.Configuration;
import org.apache.flink.cdc.common.event.Event;
import org.apache.flink.cdc.common.factories.FactoryHelper;
import org.apache.flink.cdc.common.pipeline.RouteMode;
import org.apache.flink.cdc.common.pipeline.SchemaChangeBehavior;
import org.apache.flink.cdc.common.route.RouteRule;
import org.apache.flink.cdc.common.sink.DataSink;
import org.apache.flink.cdc.common.sink.FlinkSinkProvider;
import org.apache.flink.cdc.runtime.operators.schema.regular.SchemaOperatorFactory;
import org.apache.flink.cdc.runtime.operators.sink.DataSinkWriterOperatorFactory;
import org.apache.flink.cdc.runtime.partitioning.EventPartitioner;
import org.apache.flink.cdc.runtime.partitioning.PartitioningEventKeySelector;
import org.apache.flink.cdc.runtime.partitioning.PostPartitionProcessor;
import org.apache.flink.cdc.runtime.partitioning.RegularPrePartitionOperator;
import org.apache.flink.cdc.runtime.typeutils.EventTypeInfo;
import org.apache.flink.cdc.runtime.typeutils.PartitioningEventTypeInfo;
import org.apache.flink.core.execution.JobClient;
import org.apache.flink.runtime.jobgraph.OperatorID;
import org.apache.flink.runtime.state.FunctionInitializationContext;
import org.apache.flink.runtime.state.FunctionSnapshotContext;
import org.apache.flink.streaming.api.checkpoint.CheckpointedFunction;
import org.apache.flink.streaming.api.connector.sink2.CommittableMessageTypeInfo;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.source.legacy.SourceFunction;
import org.apache.flink.streaming.api.graph.StreamGraphHasherV2;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

import puku.client.PukuClient;
import puku.testing.TestCluster;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Future;
import java.util.concurrent.Semaphore;

/**
 * The current Flink CDC's operators, chained as its composer does, on a real Flink job that fails
 * at its end and starts again from a checkpoint.
 */
@SuppressWarnings("deprecation") // Only the old kind of source can hold checkpoints off.
final class RuntimeTest {
    private static final int WRITERS = 2;
    private static final String SCHEMA_OPERATOR = "schema";
    private static final List<Script> SCRIPTS = List.of(
            Script.tour("tour"),
            new Script("swapped")
                    .put(1)
                    .rename(Map.of("a", "c"))
                    .put(2)
                    .put(3)
                    .rename(Map.of("b", "c", "c", "b"))
                    .put(4),
            new Script("reborn")
                    .put(1)
                    .put(2)
                    .dropTable()
                    .create("a", "b")
                    .put(3)
                    .drop("a")
                    .put(4),
            new Script("shard_1").put(1).widen("a").put(3).truncate().put(5),
            new Script("shard_2").put(2).add("c").put(4).drop("b").put(6),
            new Script("last"));
    /** How many events of each script precede the checkpoint. */
    private static final int[] CHECKPOINT = {1, 4, 2, 2, 1, 0};

    /** Flink CDC passes on neither a shard's truncation nor its drop of a column. */
    private static final Set<String> MERGED = Set.of(
            "id,a,b,c",
            "1,1,3,4",
            "2,1,3,4",
            "3,1099511627780,6,4",
            "4,6,8,5",
            "5,1099511627783,9,4",
            "6,10,,9");

    private static final CountDownLatch MAY_FAIL = new CountDownLatch(1);

    @Test
    @Timeout(120)
    void aRestartedJobEndsEqualToItsSource() throws Exception {
        try (TestCluster cluster = new TestCluster();
                PukuClient client = new PukuClient(cluster.masters())) {
            JobClient job = start(new PukuSinkFactory()
                    .createDataSink(new FactoryHelper.DefaultContext(
                            Configuration.fromMap(Map.of("masters", cluster.masters())),
                            new Configuration(),
                            getClass().getClassLoader())));
            Future<?> result = job.getJobExecutionResult();
            while (!result.isDone() && client.find("shop.last").isEmpty()) {
                Thread.sleep(100);
            }
            MAY_FAIL.countDown();
            result.get();
            SCRIPTS.stream()
                    .filter(script -> !script.table.getTableName().startsWith("shard"))
                    .forEach(script -> script.assertCopied(client, script.table.identifier()));
            assertEquals(
                    MERGED,
                    Set.of(cluster.puku("scan", "shop.merged", "--format", "csv")
                            .split("\n", 0)));
        }
    }

    private static JobClient start(DataSink sink) throws Exception {
        StreamExecutionEnvironment flink = StreamExecutionEnvironment.createLocalEnvironment(
                WRITERS,
                org.apache.flink.configuration.Configuration.fromMap(Map.of(
                        "rest.bind-address", "127.0.0.1",
                        "jobmanager.bind-host", "127.0.0.1",
                        "execution.checkpointing.interval", "200ms",
                        "restart-strategy.type", "fixed-delay",
                        "restart-strategy.fixed-delay.attempts", "2")));
        OperatorID schemas =
                new OperatorID(StreamGraphHasherV2.generateUserSpecifiedHash(SCHEMA_OPERATOR));
        // The coordinator awaits as many writers as its operator has subtasks, so it needs them
        // all.
        DataStream<Event> events = flink.addSource(new Source(), new EventTypeInfo())
                .global()
                .transform(
                        "schema",
                        new EventTypeInfo(),
                        new SchemaOperatorFactory(
                                sink.getMetadataApplier(),
                                new ArrayList<>(
                                        List.of(new RouteRule("shop.shard_\\.*", "shop.merged"))),
                                RouteMode.ALL_MATCH,
                                Duration.ofMinutes(1),
                                SchemaChangeBehavior.EVOLVE,
                                "UTC"))
                .uid(SCHEMA_OPERATOR)
                .transform(
                        "partition",
                        new PartitioningEventTypeInfo(),
                        new RegularPrePartitionOperator(
                                schemas,
                                WRITERS,
                                sink.getDataChangeEventHashFunctionProvider(WRITERS)))
                .partitionCustom(new EventPartitioner(), new PartitioningEventKeySelector())
                .map(new PostPartitionProcessor(), new EventTypeInfo());
        EventSink writers = (EventSink) ((FlinkSinkProvider) sink.getEventSinkProvider()).getSink();
        writers.addPreWriteTopology(events)
                .transform(
                        "write",
                        CommittableMessageTypeInfo.noOutput(),
                        new DataSinkWriterOperatorFactory<>(writers, false, schemas));
        return flink.executeAsync();
    }

    private static final class Source
            implements SourceFunction<Event>, CheckpointedFunction, CheckpointListener {
        private static final long serialVersionUID = 1;

        private final Semaphore checkpoints = new Semaphore(0);
        private boolean isFailing;

        @Override
        public void run(SourceContext<Event> out) throws InterruptedException {
            boolean isRestored = MAY_FAIL.getCount() == 0;
            for (int i = 0; i < SCRIPTS.size(); i++) {
                Script script = SCRIPTS.get(i);
                List<Event> before = script.events.subList(0, CHECKPOINT[i]);
                send(
                        out,
                        isRestored && !before.isEmpty()
                                ? List.of(script.announcement(before.size()))
                                : before);
            }
            if (!isRestored) {
                checkpoints.drainPermits();
                checkpoints.acquire(3); // The last began after those events.
            }
            synchronized (out.getCheckpointLock()) {
                for (int i = 0; i < SCRIPTS.size(); i++) {
                    List<Event> events = SCRIPTS.get(i).events;
                    send(out, events.subList(CHECKPOINT[i], events.size()));
                }
                if (!isRestored) {
                    MAY_FAIL.await();
                    isFailing = true;
                    throw new IllegalStateException("the planned failure");
                }
            }
        }

        private static void send(SourceContext<Event> out, List<Event> events) {
            synchronized (out.getCheckpointLock()) {
                events.forEach(out::collect);
            }
        }

        /** One that has waited for the lock would get in before the failure is noticed. */
        @Override
        public void snapshotState(FunctionSnapshotContext context) {
            if (isFailing) {
                throw new IllegalStateException("the planned failure");
            }
        }

        @Override
        public void initializeState(FunctionInitializationContext context) {}

        @Override
        public void notifyCheckpointComplete(long checkpoint) {
            checkpoints.release();
        }

        @Override
        public void cancel() {}
    }
}
