package puku.cdc;

import org.apache.flink.cdc.common.event.Event;
import org.apache.flink.runtime.jobgraph.OperatorID;
import org.apache.flink.runtime.operators.coordination.OperatorCoordinator;
import org.apache.flink.runtime.operators.coordination.OperatorEvent;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.operators.CoordinatedOperatorFactory;
import org.apache.flink.streaming.api.operators.OneInputStreamOperatorFactory;
import org.apache.flink.streaming.api.operators.SimpleOperatorFactory;
import org.apache.flink.streaming.api.operators.StreamMap;
import org.apache.flink.util.FlinkException;

import java.util.concurrent.CompletableFuture;

/**
 * An operator that passes all on, and turns the restart of tasks into one of the whole job.
 *
 * <p>When a task fails, Flink takes the tasks back to a checkpoint but leaves the coordinators as
 * they are. Flink CDC's has the schemas. It would fit replayed rows to the newest ones by name,
 * which gives NULL or another column's value, and would keep the replayed changes to itself. No sink
 * can undo that. Only a coordinator's failure takes all coordinators back, so this has one.
 */
final class WholeRestart extends SimpleOperatorFactory<Event>
        implements OneInputStreamOperatorFactory<Event, Event>, CoordinatedOperatorFactory<Event> {
    private static final long serialVersionUID = 1;

    private WholeRestart() {
        super(new StreamMap<Event, Event>(event -> event));
    }

    static DataStream<Event> after(DataStream<Event> events) {
        return events.transform("Puku: restart as a whole", events.getType(), new WholeRestart())
                .uid("puku-whole-restart");
    }

    @Override
    public OperatorCoordinator.Provider getCoordinatorProvider(String name, OperatorID operator) {
        return new Provider(operator);
    }

    private static final class Provider implements OperatorCoordinator.Provider {
        private static final long serialVersionUID = 1;

        private final OperatorID operator;

        Provider(OperatorID operator) {
            this.operator = operator;
        }

        @Override
        public OperatorID getOperatorId() {
            return operator;
        }

        @Override
        public OperatorCoordinator create(OperatorCoordinator.Context context) {
            return new Coordinator(context);
        }
    }

    private static final class Coordinator implements OperatorCoordinator {
        private final Context context;

        Coordinator(Context context) {
            this.context = context;
        }

        /** Not called when the whole job restarts. Flink heeds only the first of several failures. */
        @Override
        public void subtaskReset(int subtask, long checkpoint) {
            context.failJob(new FlinkException(
                    "a task has failed, so the Puku sink restarts the whole job, which takes Flink"
                            + " CDC's schemas back to the checkpoint too; the cause is the failure"
                            + " before this one"));
        }

        @Override
        public void checkpointCoordinator(long checkpoint, CompletableFuture<byte[]> state) {
            state.complete(new byte[0]);
        }

        @Override
        public void start() {}

        @Override
        public void close() {}

        @Override
        public void handleEventFromOperator(int subtask, int attempt, OperatorEvent event) {}

        @Override
        public void notifyCheckpointComplete(long checkpoint) {}

        @Override
        public void resetToCheckpoint(long checkpoint, byte[] state) {}

        @Override
        public void executionAttemptFailed(int subtask, int attempt, Throwable cause) {}

        @Override
        public void executionAttemptReady(int subtask, int attempt, SubtaskGateway gateway) {}
    }
}
