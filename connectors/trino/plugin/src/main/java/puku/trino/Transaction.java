package puku.trino;

import io.trino.spi.connector.ConnectorSession;

import org.apache.kudu.client.KuduTable;

import puku.client.PukuClient;

/** Puku has no transactions. This is only what Trino's calls for one statement have in common. */
final class Transaction {
    private final PukuClient client;
    private String queryId;
    private Query query;
    private KuduTable unfinishedTable;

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

    synchronized void dropOnRollback(KuduTable table) {
        unfinishedTable = table;
    }

    synchronized void rollBack() {
        if (unfinishedTable != null) {
            client.catalog().discard(unfinishedTable);
        }
    }
}
