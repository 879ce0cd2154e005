package puku.trino;

import static io.trino.spi.StandardErrorCode.TRANSACTION_CONFLICT;

import io.trino.spi.TrinoException;
import io.trino.spi.connector.ConnectorInsertTableHandle;
import io.trino.spi.connector.ConnectorOutputTableHandle;

import org.apache.kudu.client.KuduTable;

import puku.client.PukuClient;
import puku.client.Writer;

import java.util.List;

/**
 * Where new rows go, and the columns that they come with.
 *
 * @param transaction the id of Puku's, or {@link puku.client.Transaction#NONE}
 */
public record Insert(
        String table, String tableId, List<PukuColumn> columns, Writer.Kind kind, long transaction)
        implements ConnectorInsertTableHandle, ConnectorOutputTableHandle {
    /** Fails unless it is still the table that the statement was planned for. */
    KuduTable open(PukuClient client) {
        KuduTable opened = client.open(table);
        if (!opened.getTableId().equals(tableId)) {
            throw conflict("was replaced");
        }
        for (PukuColumn column : columns) {
            if (!opened.getSchema().hasColumn(column.name())) {
                throw conflict("lost its column \"" + column.name() + "\"");
            }
        }
        return opened;
    }

    private TrinoException conflict(String event) {
        return new TrinoException(
                TRANSACTION_CONFLICT,
                "table \"%s\" %s during the statement".formatted(table, event));
    }
}
