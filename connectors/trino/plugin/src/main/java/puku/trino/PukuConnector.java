package puku.trino;

import io.trino.spi.connector.Connector;
import io.trino.spi.connector.ConnectorCapabilities;
import io.trino.spi.connector.ConnectorMetadata;
import io.trino.spi.connector.ConnectorPageSinkProvider;
import io.trino.spi.connector.ConnectorPageSourceProvider;
import io.trino.spi.connector.ConnectorSession;
import io.trino.spi.connector.ConnectorSplitManager;
import io.trino.spi.connector.ConnectorTransactionHandle;
import io.trino.spi.connector.TableProcedureMetadata;
import io.trino.spi.session.PropertyMetadata;
import io.trino.spi.transaction.IsolationLevel;

import puku.client.PukuClient;

import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** One catalog, on one node. */
final class PukuConnector implements Connector {
    private static final Duration KEEP_ALIVE = Duration.ofSeconds(10);

    public record TransactionHandle(String id) implements ConnectorTransactionHandle {}

    private final Config config;
    private final PukuClient client;
    private final Samples samples;
    private final Map<ConnectorTransactionHandle, Transaction> transactions =
            new ConcurrentHashMap<>();
    /** For calls that block, which the engine's own threads must not make. */
    private final ExecutorService executor = Executors.newVirtualThreadPerTaskExecutor();

    PukuConnector(Config config) {
        this.config = config;
        client = new PukuClient(
                config.masters(), config.credentials(), config.timeout(), KEEP_ALIVE);
        samples = new Samples(client);
    }

    @Override
    public ConnectorTransactionHandle beginTransaction(
            IsolationLevel isolation, boolean readOnly, boolean autoCommit) {
        IsolationLevel.checkConnectorSupports(IsolationLevel.READ_COMMITTED, isolation);
        TransactionHandle handle = new TransactionHandle(UUID.randomUUID().toString());
        transactions.put(handle, new Transaction(client));
        return handle;
    }

    /** A write has been committed by now, unless it was only explained. */
    @Override
    public void commit(ConnectorTransactionHandle handle) {
        transactions.remove(handle).end();
    }

    @Override
    public void rollback(ConnectorTransactionHandle handle) {
        transactions.remove(handle).end();
    }

    @Override
    public ConnectorMetadata getMetadata(
            ConnectorSession session, ConnectorTransactionHandle handle) {
        return Errors.translating(
                ConnectorMetadata.class,
                new PukuMetadata(client, transactions.get(handle), samples, config.lakeCatalog()));
    }

    @Override
    public ConnectorSplitManager getSplitManager() {
        return new SplitManager(client, transactions::get, executor);
    }

    @Override
    public ConnectorPageSourceProvider getPageSourceProvider() {
        return new PageSources(client, executor);
    }

    @Override
    public ConnectorPageSinkProvider getPageSinkProvider() {
        return Errors.translating(ConnectorPageSinkProvider.class, new PageSinks(client));
    }

    @Override
    public List<PropertyMetadata<?>> getSessionProperties() {
        return SessionProperties.ALL;
    }

    @Override
    public List<PropertyMetadata<?>> getTableProperties() {
        return TableProperties.ALL;
    }

    @Override
    public Set<TableProcedureMetadata> getTableProcedures() {
        return Procedure.ALL;
    }

    @Override
    public Set<ConnectorCapabilities> getCapabilities() {
        return Set.of(ConnectorCapabilities.NOT_NULL_COLUMN_CONSTRAINT);
    }

    @Override
    public void shutdown() {
        executor.shutdownNow();
        client.close();
    }
}
