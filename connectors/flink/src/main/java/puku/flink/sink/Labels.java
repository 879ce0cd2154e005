package puku.flink.sink;

import org.apache.flink.api.connector.sink2.WriterInitContext;

import puku.client.Transaction;
import puku.client.Transactions;

import java.util.UUID;

/**
 * The labels of one subtask's transactions: flink/JOB/SINK/SUBTASK/ATTEMPT/CHECKPOINT/RANDOM, with
 * the last checkpoint before each began. They show operators whose it is, have its outcome
 * remembered for longer, and tell a later attempt which ones nobody will commit.
 */
final class Labels {
    private final String prefix;
    private final int attempt;
    private long checkpoint;

    Labels(UUID sink, WriterInitContext init) {
        int subtask = init.getTaskInfo().getIndexOfThisSubtask();
        prefix = "flink/" + init.getJobInfo().getJobId() + "/" + sink + "/" + subtask + "/";
        attempt = init.getTaskInfo().getAttemptNumber();
        checkpoint = init.getRestoredCheckpointId().orElse(0);
    }

    /**
     * Call it first. Those that earlier attempts began after the restored checkpoint would last
     * until their timeout, and a tablet takes only so many.
     */
    void abortStrays(Transactions transactions) {
        if (attempt == 0) {
            return;
        }
        for (Transaction each : transactions.undecided(prefix)) {
            String[] parts =
                    each.label().orElseThrow().substring(prefix.length()).split("/", 3);
            if (Integer.parseInt(parts[0]) < attempt && Long.parseLong(parts[1]) >= checkpoint) {
                transactions.discard(each.id());
            }
        }
    }

    void pass(long checkpoint) {
        this.checkpoint = checkpoint;
    }

    String next() {
        return prefix + attempt + "/" + checkpoint + "/" + UUID.randomUUID();
    }
}
