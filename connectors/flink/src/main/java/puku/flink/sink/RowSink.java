package puku.flink.sink;

import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.api.connector.sink2.WriterInitContext;
import org.apache.flink.table.api.ValidationException;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.types.logical.RowType;
import org.apache.kudu.client.KuduTable;

import puku.client.PukuClient;
import puku.client.Transaction;
import puku.flink.Columns;
import puku.flink.Target;
import puku.flink.Types;

import java.util.List;
import java.util.function.BiFunction;

/** What each subtask of an INSERT is to write. */
final class RowSink implements Sink<RowData> {
    private static final long serialVersionUID = 1;

    final Target target;
    final RowType type;
    final boolean ignoresDeletes;
    final long flushIntervalMs;
    /** The table's order column, if deletes were planned to have it. Otherwise null. */
    final String orderBy;

    private final String[] written;

    RowSink(
            Target target,
            RowType type,
            List<String> written,
            String orderBy,
            boolean ignoresDeletes,
            long flushIntervalMs) {
        this.target = target;
        this.type = type;
        this.written = written.toArray(new String[0]);
        this.orderBy = orderBy;
        this.ignoresDeletes = ignoresDeletes;
        this.flushIntervalMs = flushIntervalMs;
    }

    List<String> written() {
        return List.of(written);
    }

    void check(KuduTable table) {
        for (String name : written) {
            Types.checkWritable(
                    target.name(),
                    Columns.find(table, name),
                    type.getTypeAt(type.getFieldIndex(name)));
        }
        for (String name : Columns.key(table)) {
            if (!written().contains(name)) {
                throw new ValidationException(String.format(
                        "a write to table \"%s\" needs its key column \"%s\"",
                        target.name(), name));
            }
        }
    }

    @Override
    public SinkWriter<RowData> createWriter(WriterInitContext context) {
        return open(
                (client, table) -> new RowWriter(this, client, table, Transaction.NONE, context));
    }

    /** The writer owns the client. */
    <W> W open(BiFunction<PukuClient, KuduTable, W> writer) {
        PukuClient client = target.connect();
        try {
            KuduTable table = client.open(target.name());
            check(table);
            return writer.apply(client, table);
        } catch (RuntimeException e) {
            client.close();
            throw e;
        }
    }
}
