package puku.client;

import org.apache.kudu.client.KuduTable;
import org.apache.kudu.client.PartitionSchema;
import org.apache.kudu.shaded.com.google.protobuf.ByteString;

import puku.client.PukuException.Code;
import puku.client.rpc.Method;
import puku.client.rpc.Router;
import puku.wire.MasterOuterClass.GetTableLocationsReply;
import puku.wire.MasterOuterClass.GetTableLocationsRequest;
import puku.wire.MasterOuterClass.TableRef;
import puku.wire.MasterOuterClass.TabletLocation;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;

/** A tablet, and the partition keys that it holds. An empty key is no bound. */
final class Tablet {
    private static final int MAX_TABLETS = 10_000;

    final String id;
    final byte[] start;
    final byte[] end;
    final List<String> replicas;

    private Tablet(TabletLocation location, List<String> replicas) {
        id = location.getTabletId().toStringUtf8();
        start = location.getPartition().getStart().toByteArray();
        end = location.getPartition().getEnd().toByteArray();
        this.replicas = replicas;
    }

    /** Asks the master each time: kudu-client's cache may lack a range that was just added. */
    static CompletableFuture<List<Tablet>> list(Router router, String tableId) {
        GetTableLocationsRequest request = GetTableLocationsRequest.newBuilder()
                .setTable(TableRef.newBuilder().setId(ByteString.copyFromUtf8(tableId)))
                .setLimit(MAX_TABLETS)
                .setSharedServers(true)
                .build();
        return router.toMaster(Method.GET_TABLE_LOCATIONS, request).thenApply(reply -> {
            GetTableLocationsReply found = reply.message();
            List<Tablet> tablets = new ArrayList<>();
            for (TabletLocation location : found.getTabletsList()) {
                tablets.add(new Tablet(location, router.learn(location, found.getServersList())));
            }
            return tablets;
        });
    }

    /** How the table is partitioned now. If it has been renamed, this can only give what it knew. */
    static CompletableFuture<PartitionSchema> partitioning(KuduTable table) {
        return reopen(table).thenApply(fresh -> fresh.orElse(table).getPartitionSchema());
    }

    /**
     * A range that was added since the table was opened may have hashes of its own. Empty if the
     * table no longer has its name.
     */
    static CompletableFuture<Optional<KuduTable>> reopen(KuduTable table) {
        CompletableFuture<Optional<KuduTable>> result = new CompletableFuture<>();
        table.getAsyncClient()
                .openTable(table.getName())
                .addCallbacks(
                        fresh -> result.complete(
                                fresh.getTableId().equals(table.getTableId())
                                        ? Optional.of(fresh)
                                        : Optional.empty()),
                        (Exception e) -> PukuException.of(e).code() == Code.NOT_FOUND
                                ? result.complete(Optional.empty())
                                : result.completeExceptionally(e));
        return result;
    }

    boolean endsAbove(byte[] key) {
        return end.length == 0 || Arrays.compareUnsigned(key, end) < 0;
    }
}
