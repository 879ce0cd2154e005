package puku.trino;

import static io.trino.spi.StandardErrorCode.TRANSACTION_ALREADY_ABORTED;

import static puku.client.Transaction.NONE;

import io.trino.spi.TrinoException;
import io.trino.spi.connector.ConnectorSession;

import org.apache.kudu.client.KuduTable;

import puku.client.PukuClient;
import puku.client.Terms;
import puku.trino.SessionProperties.Overwrites;

import java.util.function.LongConsumer;

/** One of Trino's. If it writes it has one statement, and that has one transaction of Puku's. */
final class Transaction {
    private final PukuClient client;
    private String queryId;
    private Query query;
    private KuduTable unfinishedTable;
    private long uncommitted = NONE;
    private boolean hasEnded;

    Transaction(PukuClient client) {
        this.client = client;
    }

    /** Each statement starts afresh, and so sees what was written before it. */
    synchronized Query query(ConnectorSession session) {
        if (!session.getQueryId().equals(queryId)) {
            queryId = session.getQueryId();
            query = new Query(client);
        }
        return query;
    }

    synchronized void dropUnlessCommitted(KuduTable table) {
        unfinishedTable = table;
    }

    /** Gives the id that the workers write under. */
    synchronized long begin(
            ConnectorSession session, KuduTable table, Terms terms, Overwrites overwrites) {
        if (hasEnded) { // Planning goes on for a while after a query is cancelled.
            throw new TrinoException(TRANSACTION_ALREADY_ABORTED, "The statement has ended");
        } else if (!SessionProperties.isAtomic(session)) {
            return NONE;
        }
        LongConsumer declare =
                switch (overwrites) {
                    case NOTHING -> id -> {};
                    case TABLE -> id -> client.transactions().overwrite(id, table);
                    case RANGES -> id -> client.transactions().overwriteWrittenRanges(id, table);
                };
        uncommitted = PukuClient.attempt(couldNotWrite(table.getName()), () -> client.transactions()
                .open(terms, declare, "set the session property atomic to false"));
        return uncommitted;
    }

    /** Holds no lock while it waits, so that a cancellation can abort it. */
    void commit(Insert insert) {
        if (insert.transaction() != NONE) {
            PukuClient.attempt(couldNotWrite(insert.table()), () -> client.transactions()
                    .commit(insert.transaction()));
        }
        synchronized (this) {
            uncommitted = NONE;
            unfinishedTable = null;
        }
    }

    /** Takes back whatever has not been committed. */
    synchronized void end() {
        hasEnded = true;
        if (uncommitted != NONE) {
            client.transactions().discard(uncommitted);
        }
        if (unfinishedTable != null) {
            client.catalog().discard(unfinishedTable);
        }
    }

    private static String couldNotWrite(String table) {
        return "could not write to table \"" + table + "\"";
    }
}
