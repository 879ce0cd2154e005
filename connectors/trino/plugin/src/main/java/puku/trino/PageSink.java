package puku.trino;

import static io.trino.spi.StandardErrorCode.CONSTRAINT_VIOLATION;

import io.airlift.slice.Slice;
import io.trino.spi.Page;
import io.trino.spi.TrinoException;
import io.trino.spi.block.Block;
import io.trino.spi.block.RowBlock;
import io.trino.spi.connector.ConnectorMergeSink;
import io.trino.spi.connector.ConnectorPageSink;
import io.trino.spi.type.IntegerType;
import io.trino.spi.type.TinyintType;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.Schema;
import org.apache.kudu.client.KuduTable;

import puku.client.PukuClient;
import puku.client.RowIds;
import puku.client.Writer;

import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;

/** Writes rows as they come, into the statement's transaction. */
final class PageSink implements ConnectorPageSink, ConnectorMergeSink {
    private final Insert insert;
    private final Map<Integer, List<Integer>> updated;
    private final Writer writer;
    private final RowIds rowIds;
    private final List<PukuColumn> key;
    /** A column that a new row needs, and that the statement leaves out. */
    private final Optional<ColumnSchema> lacking;
    /** In the table, of the page's columns and then of the hidden key, if there is one. */
    private final int[] places;

    PageSink(PukuClient client, Insert insert, Map<Integer, List<Integer>> updated) {
        KuduTable table = insert.open(client);
        Schema schema = table.getSchema();
        this.insert = insert;
        this.updated = updated;
        writer = client.writer(table, insert.transaction());
        rowIds = RowIds.isKeyOf(schema) ? new RowIds() : null;
        key = schema.getPrimaryKeyColumns().stream().map(PukuColumn::of).toList();
        lacking = Tables.visible(table).stream()
                .filter(column -> !column.isNullable() && column.getDefaultValue() == null)
                .filter(column -> insert.columns().stream()
                        .noneMatch(given -> given.name().equals(column.getName())))
                .findFirst();
        places = IntStream.concat(
                        insert.columns().stream()
                                .mapToInt(column -> schema.getColumnIndex(column.name())),
                        rowIds == null ? IntStream.empty() : IntStream.of(0))
                .toArray();
    }

    @Override
    public CompletableFuture<?> appendPage(Page page) {
        for (int row = 0; row < page.getPositionCount(); row++) {
            insert(page, row);
        }
        return NOT_BLOCKED;
    }

    /** After the table's columns come the operation, the number of its WHEN, and the key. */
    @Override
    public void storeMergedRows(Page page) {
        int columns = insert.columns().size();
        List<Block> keys = RowBlock.getRowFieldsFromBlock(page.getBlock(columns + 2));
        for (int row = 0; row < page.getPositionCount(); row++) {
            int operation = TinyintType.TINYINT.getByte(page.getBlock(columns), row);
            int when = IntegerType.INTEGER.getInt(page.getBlock(columns + 1), row);
            switch (operation) {
                case INSERT_OPERATION_NUMBER -> insert(page, row);
                case DELETE_OPERATION_NUMBER -> change(
                        Writer.Kind.DELETE_IF_PRESENT, page, keys, row, List.of());
                case UPDATE_OPERATION_NUMBER -> change(
                        Writer.Kind.UPDATE_IF_PRESENT, page, keys, row, updated.get(when));
                default -> throw new IllegalArgumentException("unknown operation " + operation);
            }
        }
    }

    @Override
    public CompletableFuture<Collection<Slice>> finish() {
        writer.flush();
        return CompletableFuture.completedFuture(List.of());
    }

    @Override
    public long getCompletedBytes() {
        return 0;
    }

    @Override
    public void abort() {}

    private void insert(Page page, int row) {
        if (lacking.isPresent()) {
            throw new TrinoException(
                    CONSTRAINT_VIOLATION,
                    "NULL value not allowed for NOT NULL column: "
                            + lacking.get().getName());
        }
        Object[] values = new Object[places.length];
        for (int i = 0; i < values.length; i++) {
            values[i] = i < insert.columns().size() ? cell(page, i, row) : rowIds.next();
        }
        writer.write(rowIds == null ? insert.kind() : Writer.Kind.INSERT, places, values);
    }

    private void change(Writer.Kind kind, Page page, List<Block> keys, int row, List<Integer> set) {
        int[] columns = new int[key.size() + set.size()];
        Object[] values = new Object[columns.length];
        int count = 0;
        for (; count < key.size(); count++) {
            columns[count] = count;
            values[count] = Types.toCell(key.get(count).type(), keys.get(count), row);
        }
        for (int channel : set) {
            Object value = cell(page, channel, row);
            if (places[channel] >= key.size()) {
                columns[count] = places[channel];
                values[count++] = value;
            } else if (!Objects.deepEquals(value, values[places[channel]])) {
                throw Errors.unsupported(
                        "could not update table \"%s\": column \"%s\" is in the primary key;"
                                + " delete the row, and insert it anew",
                        insert.table(), insert.columns().get(channel).name());
            }
        }
        if (count > key.size() || set.isEmpty()) {
            writer.write(kind, Arrays.copyOf(columns, count), values);
        }
    }

    private Object cell(Page page, int channel, int row) {
        return Types.toCell(insert.columns().get(channel).type(), page.getBlock(channel), row);
    }
}
