package puku.trino;

import io.trino.spi.Page;
import io.trino.spi.block.Block;
import io.trino.spi.block.RowBlock;
import io.trino.spi.connector.ColumnHandle;
import io.trino.spi.connector.ConnectorPageSource;
import io.trino.spi.connector.MemoryContext;
import io.trino.spi.connector.SourcePage;

import puku.client.Batch;
import puku.client.PukuClient;
import puku.client.PukuException;
import puku.client.Scan;
import puku.client.Scanner;
import puku.client.Split;
import puku.client.Vector;

import java.util.List;
import java.util.OptionalLong;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;
import java.util.stream.Stream;

/** One split's rows. It never waits: the engine has other work until a reply has come. */
final class RowSource implements ConnectorPageSource {
    private static final int PAGE_ROWS = 8192; // So that a page stays in the CPU's cache.

    private final List<ColumnHandle> columns;
    private final List<String> fetched;
    private final MemoryContext memory;
    private final Scanner scanner;
    private CompletableFuture<Batch> pending;
    private int rowsTaken;
    private long completedRows;
    private long completedBytes;
    private boolean isFinished;

    RowSource(
            PukuClient client,
            Scan scan,
            Split split,
            List<ColumnHandle> columns,
            MemoryContext memory) {
        List<PukuColumn> stored = columns.stream()
                .flatMap(column -> switch (column) {
                    case KeyColumn key -> key.parts().stream();
                    case ProductColumn product -> product.columns().stream();
                    default -> Stream.of((PukuColumn) column);
                })
                .map(column -> column.readAs(column.stored()))
                .distinct()
                .toList();
        this.columns = columns;
        this.memory = memory;
        fetched = stored.stream().map(PukuColumn::name).toList();
        scanner =
                client.read(scan.select(stored.stream().map(PukuColumn::schema).toList()), split);
        pending = scanner.nextAsync();
    }

    @Override
    public CompletableFuture<?> isBlocked() {
        return pending.isDone() ? NOT_BLOCKED : pending.handle((batch, thrown) -> null);
    }

    @Override
    public SourcePage getNextSourcePage() {
        if (isFinished || !pending.isDone()) {
            return null;
        }
        Batch batch = Errors.translating(() -> PukuException.await(pending));
        if (batch == null) {
            close();
            return null;
        }
        int first = rowsTaken;
        int rows = columns.isEmpty() ? batch.rows() : Math.min(batch.rows() - first, PAGE_ROWS);
        if (first == 0) {
            completedBytes += batch.bytes();
            memory.setBytes(2 * batch.bytes()); // The next one is on its way.
        }
        completedRows += rows;
        rowsTaken += rows;
        if (rowsTaken == batch.rows()) {
            rowsTaken = 0;
            pending = scanner.nextAsync();
        }
        return SourcePage.create(new Page(rows, decode(columns, batch, first, rows)));
    }

    @Override
    public boolean isFinished() {
        return isFinished;
    }

    @Override
    public long getCompletedBytes() {
        return completedBytes;
    }

    @Override
    public OptionalLong getCompletedPositions() {
        return OptionalLong.of(completedRows);
    }

    @Override
    public long getReadTimeNanos() {
        return 0;
    }

    @Override
    public void close() {
        if (!isFinished) {
            isFinished = true;
            scanner.close();
        }
    }

    private Block[] decode(List<? extends ColumnHandle> wanted, Batch batch, int first, int rows) {
        Function<PukuColumn, Vector> vectors =
                column -> batch.vector(fetched.indexOf(column.name()));
        Block[] blocks = new Block[wanted.size()];
        for (int i = 0; i < blocks.length; i++) {
            if (wanted.get(i) instanceof KeyColumn key) {
                blocks[i] = RowBlock.fromFieldBlocks(rows, decode(key.parts(), batch, first, rows));
            } else if (wanted.get(i) instanceof ProductColumn product) {
                blocks[i] = product.compute(vectors, first, rows);
            } else {
                PukuColumn column = (PukuColumn) wanted.get(i);
                blocks[i] = Blocks.decode(column.type(), vectors.apply(column), first, rows);
            }
        }
        return blocks;
    }
}
