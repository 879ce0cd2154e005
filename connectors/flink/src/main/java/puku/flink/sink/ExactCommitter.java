package puku.flink.sink;

import org.apache.flink.api.connector.sink2.Committer;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

import puku.client.PukuClient;
import puku.client.PukuException;
import puku.client.PukuException.Code;
import puku.flink.Target;

import java.util.Collection;
import java.util.EnumSet;
import java.util.Set;

/**
 * Commits the transactions of an {@link ExactSink}. Any failure fails the task, since to put one off
 * would let a later one overtake it. The restart then begins with the same transactions.
 */
final class ExactCommitter implements Committer<Long> {
    private static final Logger LOG = LoggerFactory.getLogger(ExactCommitter.class);
    private static final Set<Code> FINAL = EnumSet.of(Code.ABORTED, Code.CONFLICT, Code.NOT_FOUND);

    private final String table;
    private final PukuClient client;
    private final boolean skipsLost;

    ExactCommitter(Target target, boolean skipsLost) {
        table = target.name();
        client = target.connect();
        this.skipsLost = skipsLost;
    }

    @Override
    public void commit(Collection<CommitRequest<Long>> requests) {
        requests.stream().map(CommitRequest::getCommittable).sorted().forEachOrdered(this::commit);
    }

    @Override
    public void close() {
        client.close();
    }

    private void commit(long id) {
        try {
            client.transactions().commit(id);
        } catch (PukuException e) {
            if (!FINAL.contains(e.code())) {
                throw e;
            }
            String loss = String.format(
                    "table \"%s\" %s rows that a checkpoint counts as written: %s",
                    table, e.code() == Code.NOT_FOUND ? "may lack" : "lacks", e.getMessage());
            if (!skipsLost) {
                throw new PukuException(
                        e.code(),
                        loss
                                + "; restore the job from an earlier point, or set 'sink.skip-lost-transactions' to go on without them",
                        e);
            }
            LOG.warn("{}", loss);
        }
    }
}
