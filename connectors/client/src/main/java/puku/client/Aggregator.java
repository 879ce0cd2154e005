package puku.client;

import static java.util.concurrent.CompletableFuture.completedFuture;

import org.apache.kudu.ColumnSchema;

import puku.client.PukuException.Code;
import puku.client.rpc.Method;
import puku.client.rpc.Router;
import puku.wire.AggregateOuterClass.AggregateRequest;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicLong;

/**
 * Has each split aggregated, and merges the partial rows. Those of a split are held back until all
 * have come, so one whose scanner is lost can start again, and no row counts twice.
 */
final class Aggregator {
    private static final int MAX_GROUPS = 1_000_000;
    private static final long MAX_HELD_BYTES = 256 << 20;

    private final Router router;
    private final Scan scan;
    private final int groupColumns;
    private final List<Aggregate> aggregates;
    private final List<AggregateRequest.Aggregate> requested = new ArrayList<>();
    private final List<ColumnSchema> partialColumns;
    private final List<Integer> places = new ArrayList<>(); // Of aggregates, in a partial row.
    private final Map<List<Object>, Object[]> groups = new LinkedHashMap<>();
    private final AtomicLong heldBytes = new AtomicLong();
    private volatile boolean isOver;

    /** The scan's columns are those to group by. */
    Aggregator(Router router, Scan scan, List<Aggregate> aggregates) {
        this.router = router;
        this.aggregates = aggregates;
        groupColumns = scan.columns.size();
        partialColumns = new ArrayList<>(scan.columns);
        List<ColumnSchema> projection = new ArrayList<>(scan.columns);
        for (Aggregate aggregate : aggregates) {
            AggregateRequest.Aggregate.Builder wire = AggregateRequest.Aggregate.newBuilder()
                    .setFunction(aggregate.function)
                    .addAllOffsets(aggregate.offsets);
            aggregate.operands.forEach(operand -> wire.addOperands(place(projection, operand)));
            int twin = requested.indexOf(wire.build());
            if (twin < 0) {
                places.add(partialColumns.size());
                partialColumns.addAll(aggregate.partialColumns());
            } else {
                places.add(places.get(twin));
            }
            requested.add(wire.build());
        }
        this.scan = scan.select(projection);
    }

    List<Object[]> run(List<Split> splits) {
        if (groupColumns == 0) {
            groups.put(List.of(), newGroup());
        }
        try {
            Calls.each(splits, split -> read(split, 0), batches -> batches.forEach(this::merge));
        } finally {
            isOver = true;
        }
        return new ArrayList<>(groups.values());
    }

    private static int place(List<ColumnSchema> projection, ColumnSchema column) {
        for (int i = 0; i < projection.size(); i++) {
            if (projection.get(i).getName().equals(column.getName())) {
                return i;
            }
        }
        projection.add(column);
        return projection.size() - 1;
    }

    CompletableFuture<Cursor> open(Split split) {
        AggregateRequest.Builder request = AggregateRequest.newBuilder()
                .setScan(scan.toWire(split))
                .setGroupColumns(groupColumns);
        requested.stream().distinct().forEach(request::addAggregates);
        return Cursor.open(router, split.tablet(), Method.AGGREGATE, request.build());
    }

    Batch batchOf(Cursor cursor) {
        return Batch.read(partialColumns, cursor.reply.message().getColumns(), cursor.reply);
    }

    /** A partial row as it came, in the form of a result. */
    Object[] unmerged(Batch batch, int row) {
        Object[] values = new Object[groupColumns + aggregates.size()];
        for (int i = 0; i < groupColumns; i++) {
            values[i] = batch.vector(i).get(row);
        }
        for (int i = 0; i < aggregates.size(); i++) {
            values[groupColumns + i] = aggregates.get(i).partial(batch, places.get(i), row);
        }
        return values;
    }

    private CompletableFuture<List<Batch>> read(Split split, int reopens) {
        List<Batch> held = new ArrayList<>();
        return open(split)
                .thenCompose(first -> Calls.after(drain(first, held), (drained, failure) -> {
                    if (failure == null) {
                        return completedFuture(held);
                    } else if (!Cursor.isLost(failure) || reopens == Cursor.MAX_REOPENS) {
                        throw failure;
                    }
                    held.forEach(batch -> heldBytes.addAndGet(-batch.bytes()));
                    return read(split, reopens + 1);
                }));
    }

    private CompletableFuture<Void> drain(Cursor cursor, List<Batch> held) {
        Batch batch = batchOf(cursor);
        if (batch != null) {
            held.add(batch);
        }
        if (isOver || heldBytes.addAndGet(batch == null ? 0 : batch.bytes()) > MAX_HELD_BYTES) {
            cursor.close();
            return CompletableFuture.failedFuture(tooManyGroups());
        }
        return cursor.hasMore()
                ? cursor.advance().thenCompose(next -> drain(next, held))
                : completedFuture(null);
    }

    private void merge(Batch batch) {
        heldBytes.addAndGet(-batch.bytes());
        for (int row = 0; row < batch.rows(); row++) {
            Object[] group = find(batch, row);
            for (int i = 0; i < aggregates.size(); i++) {
                Aggregate aggregate = aggregates.get(i);
                Object partial = aggregate.partial(batch, places.get(i), row);
                group[groupColumns + i] = aggregate.merge(group[groupColumns + i], partial);
            }
        }
    }

    /** Servers give one form of NaN and of zero, so equal groups have equal values. */
    private Object[] find(Batch batch, int row) {
        Object[] fresh = newGroup();
        List<Object> key = new ArrayList<>(groupColumns);
        for (int i = 0; i < groupColumns; i++) {
            fresh[i] = batch.vector(i).get(row);
            key.add(fresh[i] instanceof byte[] ? ByteBuffer.wrap((byte[]) fresh[i]) : fresh[i]);
        }
        Object[] known = groups.putIfAbsent(key, fresh);
        if (groups.size() > MAX_GROUPS) {
            throw tooManyGroups();
        }
        return known == null ? fresh : known;
    }

    private Object[] newGroup() {
        Object[] group = new Object[groupColumns + aggregates.size()];
        for (int i = 0; i < aggregates.size(); i++) {
            group[groupColumns + i] = aggregates.get(i).empty();
        }
        return group;
    }

    private static PukuException tooManyGroups() {
        return new PukuException(Code.INVALID, "it has too many groups to merge in one place");
    }
}
