package puku.flink.catalog;

import static java.util.stream.Collectors.toList;

import org.apache.flink.table.catalog.CatalogBaseTable;
import org.apache.flink.table.catalog.CatalogDatabase;
import org.apache.flink.table.catalog.CatalogDatabaseImpl;
import org.apache.flink.table.catalog.ObjectPath;
import org.apache.flink.table.catalog.ResolvedCatalogTable;
import org.apache.flink.table.catalog.TableChange;
import org.apache.flink.table.catalog.exceptions.CatalogException;
import org.apache.flink.table.catalog.exceptions.DatabaseAlreadyExistException;
import org.apache.flink.table.catalog.exceptions.DatabaseNotEmptyException;
import org.apache.flink.table.catalog.exceptions.DatabaseNotExistException;
import org.apache.flink.table.catalog.exceptions.ProcedureNotExistException;
import org.apache.flink.table.catalog.exceptions.TableAlreadyExistException;
import org.apache.flink.table.catalog.exceptions.TableNotExistException;
import org.apache.flink.table.catalog.stats.CatalogTableStatistics;
import org.apache.flink.table.factories.FactoryUtil;
import org.apache.flink.table.procedures.Procedure;
import org.apache.kudu.client.AlterTableOptions;
import org.apache.kudu.client.KuduTable;
import org.apache.kudu.client.KuduTableStatistics;

import puku.client.Catalog;
import puku.client.Credentials;
import puku.client.PukuClient;
import puku.client.PukuException;
import puku.client.PukuException.Code;
import puku.flink.Options;
import puku.flink.Target;

import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** A cluster's tables. A database is a schema of {@link Catalog}, as in every other engine. */
final class PukuCatalog extends TablesOnly {
    private static final String ADD_RANGE = "add_range";
    private static final String DROP_RANGE = "drop_range";

    private final String defaultDatabase;
    private final String masters;
    private final Credentials credentials;
    private final Duration timeout;
    private PukuClient client;

    PukuCatalog(
            String name,
            String defaultDatabase,
            String masters,
            Credentials credentials,
            Duration timeout) {
        super(name);
        this.defaultDatabase = defaultDatabase;
        this.masters = masters;
        this.credentials = credentials;
        this.timeout = timeout;
    }

    @Override
    public void open() {
        if (client == null) {
            client = Target.connect(masters, credentials, timeout);
        }
    }

    @Override
    public void close() {
        if (client != null) {
            client.close();
            client = null;
        }
    }

    // Databases

    @Override
    public String getDefaultDatabase() {
        return defaultDatabase;
    }

    @Override
    public List<String> listDatabases() {
        return new ArrayList<>(client.catalog().schemas());
    }

    @Override
    public boolean databaseExists(String database) {
        return client.catalog().schemas().contains(database);
    }

    @Override
    public CatalogDatabase getDatabase(String database) throws DatabaseNotExistException {
        require(database);
        return new CatalogDatabaseImpl(Map.of(), null);
    }

    @Override
    public void createDatabase(String database, CatalogDatabase details, boolean lenient)
            throws DatabaseAlreadyExistException {
        if (!details.getProperties().isEmpty()) {
            throw lacks("properties of databases");
        }
        boolean isNew =
                !databaseExists(database) && isFirst(() -> client.catalog().createSchema(database));
        if (!isNew && !lenient) {
            throw new DatabaseAlreadyExistException(name, database);
        }
    }

    @Override
    public void dropDatabase(String database, boolean lenient, boolean cascade)
            throws DatabaseNotExistException, DatabaseNotEmptyException {
        if (database.equals(Catalog.DEFAULT_SCHEMA)) {
            throw new CatalogException("the database \"default\" cannot be dropped");
        } else if (!lenient) {
            require(database);
        }
        List<String> tables = tablesOf(database);
        if (!tables.isEmpty() && !cascade) {
            throw new DatabaseNotEmptyException(name, database);
        }
        tables.forEach(client::drop);
        client.catalog().dropSchema(database);
    }

    // Tables

    @Override
    public List<String> listTables(String database) throws DatabaseNotExistException {
        require(database);
        return tablesOf(database).stream().map(Catalog::tableOf).collect(toList());
    }

    @Override
    public boolean tableExists(ObjectPath path) {
        return find(path).isPresent();
    }

    @Override
    public CatalogBaseTable getTable(ObjectPath path) throws TableNotExistException {
        KuduTable table = open(path);
        Map<String, String> location = new HashMap<>();
        location.put(FactoryUtil.CONNECTOR.key(), Options.CONNECTOR);
        location.put(Options.MASTERS.key(), masters);
        location.put(Options.TABLE.key(), table.getName());
        location.compute(Options.CA.key(), (key, none) -> credentials.ca);
        location.compute(Options.TOKEN_FILE.key(), (key, none) -> credentials.tokenFile);
        if (!timeout.equals(Options.TIMEOUT.defaultValue())) {
            location.put(Options.TIMEOUT.key(), timeout.toMillis() + " ms");
        }
        return Description.of(table, location);
    }

    @Override
    public void createTable(ObjectPath path, CatalogBaseTable table, boolean lenient)
            throws TableAlreadyExistException, DatabaseNotExistException {
        if (!(table instanceof ResolvedCatalogTable)) {
            throw lacks("views: make them TEMPORARY");
        }
        require(path.getDatabaseName());
        Definition definition = new Definition(
                Catalog.nameOf(path.getDatabaseName(), path.getObjectName()),
                masters,
                (ResolvedCatalogTable) table);
        boolean isNew = !tableExists(path) && isFirst(() -> definition.create(client));
        if (!isNew && !lenient) {
            throw new TableAlreadyExistException(name, path);
        }
    }

    @Override
    public void alterTable(
            ObjectPath path, CatalogBaseTable altered, List<TableChange> changes, boolean lenient)
            throws TableNotExistException {
        if (!lenient || tableExists(path)) {
            new Alteration(open(path), changes).run(client);
        }
    }

    @Override
    public void renameTable(ObjectPath path, String newName, boolean lenient)
            throws TableNotExistException, TableAlreadyExistException {
        if (lenient && !tableExists(path)) {
            return;
        }
        String from = open(path).getName();
        String to = Catalog.nameOf(path.getDatabaseName(), newName);
        if (!isFirst(() -> client.alter(from, new AlterTableOptions().renameTable(to)))) {
            throw new TableAlreadyExistException(
                    name, new ObjectPath(path.getDatabaseName(), newName));
        }
    }

    @Override
    public void dropTable(ObjectPath path, boolean lenient) throws TableNotExistException {
        if (!lenient || tableExists(path)) {
            client.drop(open(path).getName());
        }
    }

    /** No rows may only mean that none has been reported yet. */
    @Override
    public CatalogTableStatistics getTableStatistics(ObjectPath path)
            throws TableNotExistException {
        KuduTableStatistics statistics = client.statistics(open(path).getName());
        return statistics.getLiveRowCount() > 0
                ? new CatalogTableStatistics(
                        statistics.getLiveRowCount(), -1, statistics.getOnDiskSize(), -1)
                : CatalogTableStatistics.UNKNOWN;
    }

    // Procedures

    @Override
    public List<String> listProcedures(String database) {
        return List.of(ADD_RANGE, DROP_RANGE);
    }

    @Override
    public Procedure getProcedure(ObjectPath path) throws ProcedureNotExistException {
        if (!listProcedures(path.getDatabaseName()).contains(path.getObjectName())) {
            throw new ProcedureNotExistException(name, path);
        }
        return new RangeProcedure(
                client, path.getDatabaseName(), path.getObjectName().equals(ADD_RANGE));
    }

    private void require(String database) throws DatabaseNotExistException {
        if (!databaseExists(database)) {
            throw new DatabaseNotExistException(name, database);
        }
    }

    private List<String> tablesOf(String database) {
        return client.catalog().tables().stream()
                .filter(table -> Catalog.schemaOf(table).equals(database))
                .collect(toList());
    }

    private Optional<KuduTable> find(ObjectPath path) {
        return client.catalog().find(path.getDatabaseName(), path.getObjectName());
    }

    private KuduTable open(ObjectPath path) throws TableNotExistException {
        return find(path).orElseThrow(() -> new TableNotExistException(name, path));
    }

    /** False if the name that it takes has been taken. */
    private static boolean isFirst(Runnable claim) {
        try {
            claim.run();
            return true;
        } catch (PukuException e) {
            if (e.code() != Code.EXISTS) {
                throw e;
            }
            return false;
        }
    }
}
