package puku.client;

import static puku.client.PukuException.await;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.Common.ColumnPredicatePB;
import org.apache.kudu.Schema;
import org.apache.kudu.Type;
import org.apache.kudu.client.KuduClient;
import org.apache.kudu.client.KuduPredicate;
import org.apache.kudu.client.KuduScanner.KuduScannerBuilder;
import org.apache.kudu.client.KuduTable;
import org.apache.kudu.client.PartitionPruner;
import org.apache.kudu.shaded.com.google.protobuf.ByteString;
import org.apache.kudu.shaded.com.google.protobuf.InvalidProtocolBufferException;

import puku.client.PukuException.Code;
import puku.client.rpc.Method;
import puku.client.rpc.Router;
import puku.wire.Tserver.NewScan;
import puku.wire.Tserver.ScanRequest;
import puku.wire.Tserver.SplitKeyRangeReply;
import puku.wire.Tserver.SplitKeyRangeRequest;

import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;

/** Chooses a scan's time, and divides it into splits. */
final class Planner {
    private static final byte[] UNBOUNDED = {};

    private final KuduClient kudu;
    private final Router router;

    Planner(KuduClient kudu, Router router) {
        this.kudu = kudu;
        this.router = router;
    }

    /** Above the clock of every leader, and so above every write that was acknowledged. */
    long now(KuduTable table) {
        List<Long> clocks = new ArrayList<>();
        Calls.each(await(Tablet.list(router, table.getTableId())), this::readClock, clocks::add);
        long highest = clocks.isEmpty() ? 0 : Collections.max(clocks);
        return highest == 0 ? PukuClient.timestamp(Instant.now()) : highest + 1;
    }

    List<Split> plan(KuduTable table, Scan scan, long snapshot, long splitBytes) {
        List<Tablet> tablets = await(Tablet.list(router, table.getTableId()));
        Optional<KuduTable> layout =
                rangeColumns(table).isEmpty() ? Optional.of(table) : await(Tablet.reopen(table));
        List<Split> whole = new ArrayList<>();
        for (int branch = 0; branch < scan.branchCount(); branch++) {
            List<Condition> conditions = scan.branch(branch);
            for (Tablet tablet :
                    layout.map(known -> prune(known, tablets, conditions)).orElse(tablets)) {
                whole.add(new Split(
                        tablet.id, UNBOUNDED, UNBOUNDED, snapshot, branch, tablet.replicas));
            }
        }
        if (splitBytes == 0) {
            return whole;
        }
        List<Split> splits = new ArrayList<>();
        Calls.each(whole, split -> cut(split, splitBytes), splits::addAll);
        return splits;
    }

    /** Only a confirmed leader answers a scan, even one of no rows. A dropped tablet gives 0. */
    private CompletableFuture<Long> readClock(Tablet tablet) {
        ScanRequest request = ScanRequest.newBuilder()
                .setNewScan(NewScan.newBuilder()
                        .setTabletId(ByteString.copyFromUtf8(tablet.id))
                        .setLimit(0))
                .build();
        return router.toLeader(tablet.id, Method.SCAN, request).handle((reply, thrown) -> {
            if (thrown == null) {
                return reply.message().getPropagatedTimestamp();
            } else if (PukuException.of(thrown).code() == Code.NOT_FOUND) {
                return 0L;
            }
            throw PukuException.of(thrown);
        });
    }

    private List<Tablet> prune(KuduTable table, List<Tablet> tablets, List<Condition> conditions) {
        KuduScannerBuilder hints = kudu.newScannerBuilder(table);
        for (Condition condition : conditions) {
            String column = condition.predicate.getColumn().toStringUtf8();
            if (condition.matchesNothing()) {
                return List.of();
            } else if (canPruneBy(table, column)) {
                hints.addPredicate(toKudu(table, condition));
            }
        }
        PartitionPruner wanted = PartitionPruner.create(hints);
        List<Tablet> kept = new ArrayList<>();
        for (Tablet tablet : tablets) {
            if (tablet.start.length > 0) {
                wanted.removePartitionKeyRange(tablet.start);
            }
            if (wanted.hasMorePartitionKeyRanges() && tablet.endsAbove(wanted.nextPartitionKey())) {
                kept.add(tablet);
            }
        }
        return kept;
    }

    /**
     * kudu-client finds the end of a range by adding one to a decimal in place, and of a wide one
     * that keeps the high bytes: -1 becomes -256, and the tablet is missed.
     */
    private static boolean canPruneBy(KuduTable table, String name) {
        Schema schema = table.getSchema();
        ColumnSchema column = schema.getColumn(name);
        boolean isWide = column.getType() == Type.DECIMAL && column.getTypeSize() > Long.BYTES;
        return column.isKey()
                && !(isWide && rangeColumns(table).contains(schema.getColumnId(name)));
    }

    private static List<Integer> rangeColumns(KuduTable table) {
        return table.getPartitionSchema().getRangeSchema().getColumnIds();
    }

    private static KuduPredicate toKudu(KuduTable table, Condition condition) {
        try {
            return KuduPredicate.fromPB(
                    table.getSchema(),
                    ColumnPredicatePB.parseFrom(condition.predicate.toByteString()));
        } catch (InvalidProtocolBufferException impossible) {
            throw new IllegalStateException(impossible);
        }
    }

    /** Takes only the places to cut from the reply, so that no reply can make splits miss a key. */
    private CompletableFuture<List<Split>> cut(Split whole, long splitBytes) {
        SplitKeyRangeRequest request = SplitKeyRangeRequest.newBuilder()
                .setTabletId(ByteString.copyFromUtf8(whole.tablet()))
                .setTargetBytes(splitBytes)
                .build();
        return router.toLeader(whole.tablet(), Method.SPLIT_KEY_RANGE, request).thenApply(reply -> {
            List<Split> parts = new ArrayList<>();
            byte[] start = UNBOUNDED;
            for (SplitKeyRangeReply.Range range : reply.message().getRangesList()) {
                byte[] cut = range.getStartKey().toByteArray();
                if (Arrays.compareUnsigned(cut, start) > 0) {
                    parts.add(part(whole, start, cut));
                    start = cut;
                }
            }
            parts.add(part(whole, start, UNBOUNDED));
            return parts;
        });
    }

    private static Split part(Split whole, byte[] start, byte[] stop) {
        return new Split(
                whole.tablet(), start, stop, whole.snapshot(), whole.branch(), whole.replicas());
    }
}
