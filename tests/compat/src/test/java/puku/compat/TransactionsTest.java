package puku.compat;

import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import static puku.compat.Rows.assertSameRows;
import static puku.compat.Rows.hashed;
import static puku.compat.Rows.key;
import static puku.compat.Rows.nullable;
import static puku.compat.Rows.row;
import static puku.compat.Rows.with;

import org.apache.kudu.Schema;
import org.apache.kudu.Type;
import org.apache.kudu.client.AsyncKuduScanner.ReadMode;
import org.apache.kudu.client.KuduClient;
import org.apache.kudu.client.KuduException;
import org.apache.kudu.client.KuduSession;
import org.apache.kudu.client.KuduTable;
import org.apache.kudu.client.KuduTransaction;
import org.apache.kudu.client.Operation;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

import java.util.List;

/** Kudu's transactions, with the updates and deletes that Kudu itself refuses in one. */
@Tag("not-kudu")
class TransactionsTest {
    @RegisterExtension
    static final LocalCluster CLUSTER = new LocalCluster();

    private static final List<List<Object>> BEFORE = List.of(row(1, "a"), row(2, "b"), row(3, "c"));

    private final KuduClient client = CLUSTER.client();

    @Test
    void everyKindOfWriteAppearsAtTheCommit() throws Exception {
        KuduTable table = filled("kinds");
        try (KuduTransaction transaction = client.newTransaction()) {
            KuduSession session = transaction.newKuduSession();
            write(session, table.newUpsert(), 1, "upserted");
            write(session, table.newUpdate(), 2, "updated");
            write(session, table.newDelete(), 3);
            write(session, table.newInsert(), 4, "inserted");
            assertTrue(session.apply(with(table.newInsert(), row(4, "twice")))
                    .getRowError()
                    .getErrorStatus()
                    .isAlreadyPresent());
            assertSameRows(BEFORE, Rows.scan(client.newScannerBuilder(table)), "while open");
            transaction.commit();
        }
        long commit = client.getLastPropagatedTimestamp();
        assertSameRows(BEFORE, snapshot(table, commit), "at the commit");
        assertSameRows(
                List.of(row(1, "upserted"), row(2, "updated"), row(4, "inserted")),
                snapshot(table, commit + 1),
                "just after it");
    }

    @Test
    void theFirstToCommitWinsWhole() throws Exception {
        KuduTable table = filled("contested");
        try (KuduTransaction loser = client.newTransaction();
                KuduTransaction winner = client.newTransaction()) {
            KuduSession losing = loser.newKuduSession();
            for (int id = 1; id <= 8; id++) {
                write(losing, table.newUpsert(), id, "lost");
            }
            write(winner.newKuduSession(), table.newUpdate(), 2, "won");
            winner.commit();
            assertTrue(
                    assertThrows(KuduException.class, loser::commit).getStatus().isAborted());

            String late = losing.apply(with(table.newUpsert(), row(9, "late")))
                    .getRowError()
                    .toString();
            assertTrue(late.contains("not open"), late);
        }
        assertSameRows(
                List.of(row(1, "a"), row(2, "won"), row(3, "c")),
                Rows.scan(client.newScannerBuilder(table)),
                "afterwards");
    }

    private KuduTable filled(String name) throws KuduException {
        Schema schema = new Schema(List.of(key("id", Type.INT32), nullable("note", Type.STRING)));
        KuduTable table = client.createTable(name, schema, hashed("id", 4));
        Rows.write(
                client,
                BEFORE.stream().map(each -> with(table.newInsert(), each)).toList());
        return table;
    }

    private static void write(KuduSession session, Operation operation, Object... values)
            throws KuduException {
        assertFalse(session.apply(with(operation, row(values))).hasRowError());
    }

    private List<List<Object>> snapshot(KuduTable table, long timestamp) throws KuduException {
        return Rows.scan(client.newScannerBuilder(table)
                .readMode(ReadMode.READ_AT_SNAPSHOT)
                .snapshotTimestampRaw(timestamp));
    }
}
