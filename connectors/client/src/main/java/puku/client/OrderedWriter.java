package puku.client;

import static puku.client.PukuException.await;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.Schema;
import org.apache.kudu.client.KuduTable;
import org.apache.kudu.client.PartialRow;
import org.apache.kudu.client.PartitionSchema;
import org.apache.kudu.shaded.com.google.protobuf.ByteString;

import puku.client.PukuException.Code;
import puku.client.rpc.Failures;
import puku.client.rpc.Method;
import puku.client.rpc.Router;
import puku.wire.Table;
import puku.wire.Tserver.WriteReply;
import puku.wire.Tserver.WriteRequest;

import java.io.ByteArrayOutputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.TreeMap;
import java.util.concurrent.CompletableFuture;

/**
 * Upserts and deletes for a table with merge.order-by. kudu-client cuts a delete down to its key,
 * which would make it unconditional, so this encodes the rows itself, as model/row_ops.h describes.
 * A batch may arrive twice, which changes nothing. Otherwise it behaves as {@link Writer} does.
 *
 * <p>Threads: one at a time.
 */
public final class OrderedWriter {
    /** The setting that names the column. */
    public static final String ORDER_BY = "merge.order-by";

    private static final int BATCH_ROWS = 8192;
    private static final int BATCH_BYTES = 4 << 20;
    private static final int DELETE_IGNORE = 12;
    private static final Map<Writer.Kind, Integer> OP_TYPES = Map.of(
            Writer.Kind.UPSERT, 5,
            Writer.Kind.DELETE_IF_PRESENT, DELETE_IGNORE,
            Writer.Kind.UPSERT_MUTABLE, 13);
    private static final Method<WriteReply> WRITE = new Method<>(
            "kudu.tserver.TabletServerService",
            "Write",
            WriteReply.parser(),
            reply -> Failures.of(reply.getError()));

    private static final class Row {
        final int type;
        final PartialRow checked;
        /** Encoded, for each column of the table, and null where that is NULL or not set. */
        final byte[][] cells;

        Row(int type, PartialRow checked, byte[][] cells) {
            this.type = type;
            this.checked = checked;
            this.cells = cells;
        }
    }

    private final Router router;
    private final KuduTable table;
    private final long transaction;
    private final Schema schema;
    private final ByteString wireSchema;
    private final NavigableMap<byte[], Tablet> tablets = new TreeMap<>(Arrays::compareUnsigned);
    private PartitionSchema partitioning;
    private List<Row> filling = new ArrayList<>();
    private int fillingBytes;
    private PukuException failure;

    public OrderedWriter(PukuClient client, KuduTable table) {
        this(client, table, Transaction.NONE);
    }

    /** Its rows belong to the transaction with that id. */
    public OrderedWriter(PukuClient client, KuduTable table, long transaction) {
        this.transaction = transaction;
        this.router = client.router();
        this.table = table;
        schema = table.getSchema();
        partitioning = table.getPartitionSchema();
        Table.Schema.Builder wire = Table.Schema.newBuilder();
        for (ColumnSchema column : schema.getColumns()) {
            wire.addColumns(Scan.toWire(column).setIsKey(column.isKey()));
        }
        wireSchema = wire.build().toByteString();
    }

    /** The kind is an upsert, or DELETE_IF_PRESENT with the key and the order column. */
    public void write(Writer.Kind kind, int[] columns, Object[] values) {
        if (!OP_TYPES.containsKey(kind)) {
            throw new IllegalArgumentException(kind + " is not safe to send twice");
        }
        guard(() -> {
            PartialRow checked = schema.newPartialRow();
            byte[][] cells = new byte[schema.getColumnCount()][];
            for (int i = 0; i < columns.length; i++) {
                fillingBytes += Cells.set(checked, columns[i], values[i]);
                if (values[i] != null) {
                    cells[columns[i]] =
                            Cells.encode(schema.getColumnByIndex(columns[i]), values[i]);
                }
            }
            filling.add(new Row(OP_TYPES.get(kind), checked, cells));
        });
        if (filling.size() == BATCH_ROWS || fillingBytes >= BATCH_BYTES) {
            flush();
        }
    }

    /** Returns once every row so far is durable. */
    public void flush() {
        guard(() -> {
            List<Row> homeless = send(filling);
            if (!homeless.isEmpty()) {
                tablets.clear();
                await(Tablet.list(router, table.getTableId()))
                        .forEach(tablet -> tablets.put(tablet.start, tablet));
                partitioning = await(Tablet.partitioning(table));
                homeless = send(homeless);
            }
            for (Row row : homeless) {
                if (row.type != DELETE_IGNORE) {
                    throw Writer.noRange(table, key(row));
                }
            }
            filling = new ArrayList<>();
            fillingBytes = 0;
        });
    }

    private void guard(Runnable step) {
        try {
            if (failure == null) {
                step.run();
                return;
            }
        } catch (RuntimeException e) {
            failure = PukuException.of(e)
                    .within("could not write to table \"" + table.getName() + "\"");
        }
        throw failure;
    }

    /** Gives the rows whose tablet is unknown or gone. Those of one key stay together, in order. */
    private List<Row> send(List<Row> rows) {
        List<Row> homeless = new ArrayList<>();
        Map<String, List<Row>> byTablet = new HashMap<>();
        for (Row row : rows) {
            byte[] partitionKey = partitioning.encodePartitionKey(row.checked);
            Map.Entry<byte[], Tablet> holder = tablets.floorEntry(partitionKey);
            if (holder != null && holder.getValue().endsAbove(partitionKey)) {
                byTablet.computeIfAbsent(holder.getValue().id, id -> new ArrayList<>())
                        .add(row);
            } else {
                homeless.add(row);
            }
        }
        Calls.each(
                new ArrayList<>(byTablet.keySet()),
                tablet -> send(tablet, byTablet.get(tablet)),
                homeless::addAll);
        return homeless;
    }

    private CompletableFuture<List<Row>> send(String tablet, List<Row> rows) {
        WriteRequest.Builder request = WriteRequest.newBuilder()
                .setTabletId(ByteString.copyFromUtf8(tablet))
                .setSchema(wireSchema)
                .setOps(encode(rows));
        if (transaction != Transaction.NONE) {
            request.setTransactionId(transaction);
        }
        return router.toLeader(tablet, WRITE, request.build()).handle((reply, thrown) -> {
            if (thrown != null) {
                if (PukuException.of(thrown).code() == Code.NOT_FOUND) {
                    return rows;
                }
                throw PukuException.of(thrown);
            } else if (reply.message().getRowErrorsCount() > 0) {
                WriteReply.RowError error = reply.message().getRowErrors(0);
                throw Failures.of(error.getStatus()).within(key(rows.get(error.getRow())));
            }
            return List.of();
        });
    }

    private Table.RowOps encode(List<Row> rows) {
        ByteArrayOutputStream records = new ByteArrayOutputStream();
        ByteArrayOutputStream indirect = new ByteArrayOutputStream();
        for (Row row : rows) {
            BitSet set = new BitSet();
            BitSet nulls = new BitSet();
            for (int i = 0; i < row.cells.length; i++) {
                set.set(i, row.checked.isSet(i));
                nulls.set(i, set.get(i) && row.cells[i] == null);
            }
            int bitmapBytes = (row.cells.length + 7) / Byte.SIZE;
            records.write(row.type);
            records.writeBytes(Arrays.copyOf(set.toByteArray(), bitmapBytes));
            if (schema.hasNullableColumns()) {
                records.writeBytes(Arrays.copyOf(nulls.toByteArray(), bitmapBytes));
            }
            for (int i = 0; i < row.cells.length; i++) {
                byte[] cell = row.cells[i];
                if (cell != null && Cells.isVariable(schema.getColumnByIndex(i))) {
                    records.writeBytes(ByteBuffer.allocate(2 * Long.BYTES)
                            .order(ByteOrder.LITTLE_ENDIAN)
                            .putLong(indirect.size())
                            .putLong(cell.length)
                            .array());
                    indirect.writeBytes(cell);
                } else if (cell != null) {
                    records.writeBytes(cell);
                }
            }
        }
        return Table.RowOps.newBuilder()
                .setRows(ByteString.copyFrom(records.toByteArray()))
                .setIndirect(ByteString.copyFrom(indirect.toByteArray()))
                .build();
    }

    private static String key(Row row) {
        return "the key " + row.checked.stringifyRowKey();
    }
}
