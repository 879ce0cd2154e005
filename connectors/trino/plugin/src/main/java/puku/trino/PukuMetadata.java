package puku.trino;

import static io.trino.spi.StandardErrorCode.SCHEMA_NOT_EMPTY;

import io.airlift.slice.Slice;
import io.trino.spi.TrinoException;
import io.trino.spi.connector.AggregateFunction;
import io.trino.spi.connector.AggregationApplicationResult;
import io.trino.spi.connector.CatalogSchemaTableName;
import io.trino.spi.connector.ColumnHandle;
import io.trino.spi.connector.ColumnMetadata;
import io.trino.spi.connector.ColumnPosition;
import io.trino.spi.connector.ConnectorAccessControl;
import io.trino.spi.connector.ConnectorInsertTableHandle;
import io.trino.spi.connector.ConnectorMergeTableHandle;
import io.trino.spi.connector.ConnectorMetadata;
import io.trino.spi.connector.ConnectorOutputMetadata;
import io.trino.spi.connector.ConnectorOutputTableHandle;
import io.trino.spi.connector.ConnectorSession;
import io.trino.spi.connector.ConnectorTableExecuteHandle;
import io.trino.spi.connector.ConnectorTableHandle;
import io.trino.spi.connector.ConnectorTableLayout;
import io.trino.spi.connector.ConnectorTableMetadata;
import io.trino.spi.connector.ConnectorTableSchema;
import io.trino.spi.connector.ConnectorTableVersion;
import io.trino.spi.connector.Constraint;
import io.trino.spi.connector.ConstraintApplicationResult;
import io.trino.spi.connector.LimitApplicationResult;
import io.trino.spi.connector.ProjectionApplicationResult;
import io.trino.spi.connector.RelationColumnsMetadata;
import io.trino.spi.connector.RelationCommentMetadata;
import io.trino.spi.connector.RetryMode;
import io.trino.spi.connector.RowChangeParadigm;
import io.trino.spi.connector.SaveMode;
import io.trino.spi.connector.SchemaNotFoundException;
import io.trino.spi.connector.SchemaTableName;
import io.trino.spi.connector.SortItem;
import io.trino.spi.connector.TopNApplicationResult;
import io.trino.spi.expression.ConnectorExpression;
import io.trino.spi.security.TrinoPrincipal;
import io.trino.spi.statistics.ComputedStatistics;
import io.trino.spi.statistics.TableStatistics;
import io.trino.spi.type.Type;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.Schema;
import org.apache.kudu.client.AlterTableOptions;
import org.apache.kudu.client.CreateTableOptions;
import org.apache.kudu.client.KuduTable;

import puku.client.Alter;
import puku.client.Catalog;
import puku.client.PukuClient;
import puku.client.RowIds;
import puku.client.Terms;
import puku.client.Writer;
import puku.trino.SessionProperties.Overwrites;

import java.util.Collection;
import java.util.HashMap;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.BiFunction;
import java.util.function.UnaryOperator;
import java.util.stream.Collectors;

/** The coordinator's side of every statement. Its neighbours hold whatever takes some thought. */
final class PukuMetadata implements ConnectorMetadata {
    private static final String LAKE_SUFFIX = "$lake";
    private static final String LAKE_NAMESPACE = "puku";

    private final PukuClient client;
    private final Transaction transaction;
    private final Samples samples;
    private final String lakeCatalog;

    PukuMetadata(PukuClient client, Transaction transaction, Samples samples, String lakeCatalog) {
        this.client = client;
        this.transaction = transaction;
        this.samples = samples;
        this.lakeCatalog = lakeCatalog;
    }

    // Schemas

    @Override
    public List<String> listSchemaNames(ConnectorSession session) {
        return client.catalog().schemas().stream()
                .map(name -> name.toLowerCase(Locale.ENGLISH))
                .distinct()
                .toList();
    }

    @Override
    public void createSchema(
            ConnectorSession session,
            String name,
            Map<String, Object> properties,
            TrinoPrincipal owner) {
        client.catalog().createSchema(name);
    }

    @Override
    public void dropSchema(ConnectorSession session, String name, boolean cascade) {
        if (name.equals(Catalog.DEFAULT_SCHEMA)) {
            throw Errors.unsupported("The schema %s cannot be dropped", name);
        }
        List<String> tables = tablesIn(Optional.of(name));
        if (!cascade && !tables.isEmpty()) {
            throw new TrinoException(
                    SCHEMA_NOT_EMPTY, "Cannot drop non-empty schema '" + name + "'");
        }
        tables.forEach(client::drop);
        client.catalog().schemas().stream()
                .filter(name::equalsIgnoreCase)
                .forEach(client.catalog()::dropSchema);
    }

    // Finding tables

    @Override
    public List<SchemaTableName> listTables(ConnectorSession session, Optional<String> schema) {
        return tablesIn(schema).stream().map(Tables::toTrino).distinct().toList();
    }

    @Override
    public Iterator<RelationColumnsMetadata> streamRelationColumns(
            ConnectorSession session,
            Optional<String> schema,
            UnaryOperator<Set<SchemaTableName>> filter) {
        return describe(
                schema,
                filter,
                (name, table) -> RelationColumnsMetadata.forTable(name, Tables.columns(table)));
    }

    @Override
    public Iterator<RelationCommentMetadata> streamRelationComments(
            ConnectorSession session,
            Optional<String> schema,
            UnaryOperator<Set<SchemaTableName>> filter) {
        return describe(
                schema,
                filter,
                (name, table) -> RelationCommentMetadata.forRelation(
                        name, Tables.comment(table.getComment())));
    }

    @Override
    public ConnectorTableHandle getTableHandle(
            ConnectorSession session,
            SchemaTableName name,
            Optional<ConnectorTableVersion> start,
            Optional<ConnectorTableVersion> end) {
        if (start.isPresent()) {
            throw Errors.unsupported("Puku's tables are read at one time, and not from a start");
        }
        Query query = transaction.query(session);
        query.mention(name);
        return query.find(name)
                .map(table ->
                        PukuTable.whole(name, table.getName(), Versions.snapshot(session, end)))
                .orElse(null);
    }

    @Override
    public Optional<CatalogSchemaTableName> redirectTable(
            ConnectorSession session, SchemaTableName name) {
        String table = name.getTableName();
        if (!table.endsWith(LAKE_SUFFIX) || table.equals(LAKE_SUFFIX)) {
            return Optional.empty();
        }
        return client.catalog()
                .find(
                        name.getSchemaName(),
                        table.substring(0, table.length() - LAKE_SUFFIX.length()))
                .map(source -> {
                    if (!"iceberg".equals(source.getExtraConfig().get("lake.format"))) {
                        throw Errors.unsupported(
                                "table \"%s\" has no Iceberg copy: set lake_format = 'iceberg'",
                                source.getName());
                    }
                    return new CatalogSchemaTableName(
                            lakeCatalog, LAKE_NAMESPACE, source.getName());
                });
    }

    @Override
    public SchemaTableName getTableName(ConnectorSession session, ConnectorTableHandle handle) {
        return ((PukuTable) handle).schemaTable();
    }

    @Override
    public ConnectorTableSchema getTableSchema(
            ConnectorSession session, ConnectorTableHandle handle) {
        return new ConnectorTableMetadata(
                        getTableName(session, handle), Tables.columns(open(session, handle)))
                .getTableSchema();
    }

    @Override
    public ConnectorTableMetadata getTableMetadata(
            ConnectorSession session, ConnectorTableHandle handle) {
        KuduTable table = open(session, handle);
        return new ConnectorTableMetadata(
                getTableName(session, handle),
                Tables.columns(table),
                TableProperties.of(table),
                Tables.comment(table.getComment()));
    }

    @Override
    public Map<String, ColumnHandle> getColumnHandles(
            ConnectorSession session, ConnectorTableHandle handle) {
        Map<String, ColumnHandle> handles = new LinkedHashMap<>();
        for (ColumnSchema column : open(session, handle).getSchema().getColumns()) {
            ColumnHandle twin = handles.put(
                    column.getName().toLowerCase(Locale.ENGLISH), PukuColumn.of(column));
            if (twin != null) {
                throw Errors.unsupported(
                        "the columns \"%s\" and \"%s\" of table \"%s\" differ only in case",
                        twin, column.getName(), name(handle));
            }
        }
        return handles;
    }

    @Override
    public ColumnMetadata getColumnMetadata(
            ConnectorSession session, ConnectorTableHandle handle, ColumnHandle column) {
        if (column instanceof KeyColumn key) {
            return new ColumnMetadata("$key", key.rowType());
        } else if (column instanceof AggregateColumn aggregate) {
            return new ColumnMetadata(aggregate.toString(), aggregate.type());
        } else if (column instanceof ProductColumn product) {
            return new ColumnMetadata(product.toString(), product.type());
        }
        Schema schema = open(session, handle).getSchema();
        return Tables.toTrino(schema, schema.getColumn(name(column)));
    }

    @Override
    public TableStatistics getTableStatistics(
            ConnectorSession session, ConnectorTableHandle handle) {
        return Statistics.estimate(samples, transaction.query(session), (PukuTable) handle);
    }

    // Pushdown

    @Override
    public Optional<ConstraintApplicationResult<ConnectorTableHandle>> applyFilter(
            ConnectorSession session, ConnectorTableHandle handle, Constraint constraint) {
        return Pushdown.filter((PukuTable) handle, constraint);
    }

    @Override
    public Optional<ProjectionApplicationResult<ConnectorTableHandle>> applyProjection(
            ConnectorSession session,
            ConnectorTableHandle handle,
            List<ConnectorExpression> projections,
            Map<String, ColumnHandle> inputs) {
        return Pushdown.projection((PukuTable) handle, projections, inputs);
    }

    @Override
    public Optional<LimitApplicationResult<ConnectorTableHandle>> applyLimit(
            ConnectorSession session, ConnectorTableHandle handle, long rows) {
        return Pushdown.limit((PukuTable) handle, rows)
                .map(limited -> new LimitApplicationResult<>(limited, false, false));
    }

    @Override
    public Optional<TopNApplicationResult<ConnectorTableHandle>> applyTopN(
            ConnectorSession session,
            ConnectorTableHandle handle,
            long rows,
            List<SortItem> order,
            Map<String, ColumnHandle> inputs) {
        PukuTable table = (PukuTable) handle;
        List<ColumnSchema> key = open(session, table).getSchema().getPrimaryKeyColumns();
        return Pushdown.limit(table, rows)
                .filter(limited -> Pushdown.followsKey(table, key, order, inputs))
                .map(limited -> new TopNApplicationResult<>(limited, false, false));
    }

    @Override
    public Optional<AggregationApplicationResult<ConnectorTableHandle>> applyAggregation(
            ConnectorSession session,
            ConnectorTableHandle handle,
            List<AggregateFunction> calls,
            Map<String, ColumnHandle> inputs,
            List<List<ColumnHandle>> groupingSets) {
        if (!SessionProperties.pushesAggregates(session)) {
            return Optional.empty();
        }
        return Aggregation.accept(
                (PukuTable) handle, calls, inputs, groupingSets, grouped -> getTableStatistics(
                                session, grouped)
                        .getRowCount()
                        .getValue());
    }

    // Definitions

    @Override
    public Optional<Type> getSupportedType(
            ConnectorSession session, Map<String, Object> properties, Type type) {
        return Types.substitute(type);
    }

    @Override
    public void createTable(ConnectorSession session, ConnectorTableMetadata table, SaveMode mode) {
        if (mode != SaveMode.IGNORE
                || transaction.query(session).find(table.getTable()).isEmpty()) {
            create(session, table, mode == SaveMode.REPLACE);
        }
    }

    @Override
    public void dropTable(ConnectorSession session, ConnectorTableHandle handle) {
        client.drop(name(handle));
    }

    @Override
    public void truncateTable(ConnectorSession session, ConnectorTableHandle handle) {
        samples.forget(open(session, handle).getTableId());
        client.alter(name(handle), new Alter().truncate());
    }

    @Override
    public void renameTable(
            ConnectorSession session, ConnectorTableHandle handle, SchemaTableName name) {
        checkSchemaExists(session, name);
        client.alter(name(handle), new AlterTableOptions().renameTable(Tables.toPuku(name)));
    }

    @Override
    public void setTableProperties(
            ConnectorSession session,
            ConnectorTableHandle handle,
            Map<String, Optional<Object>> properties) {
        client.alter(name(handle), TableProperties.changes(properties));
    }

    @Override
    public void setTableComment(
            ConnectorSession session, ConnectorTableHandle handle, Optional<String> comment) {
        client.alter(name(handle), new AlterTableOptions().setComment(comment.orElse("")));
    }

    @Override
    public void setColumnComment(
            ConnectorSession session,
            ConnectorTableHandle handle,
            ColumnHandle column,
            Optional<String> comment) {
        client.alter(
                name(handle),
                new AlterTableOptions().changeComment(name(column), comment.orElse("")));
    }

    @Override
    public void addColumn(
            ConnectorSession session,
            ConnectorTableHandle handle,
            ColumnMetadata column,
            ColumnPosition position) {
        if (position instanceof ColumnPosition.First) {
            throw Errors.unsupported(
                    "This connector does not support adding columns with FIRST clause");
        } else if (position instanceof ColumnPosition.After) {
            throw Errors.unsupported(
                    "This connector does not support adding columns with AFTER clause");
        } else if (!column.isNullable()) {
            throw Errors.unsupported("This connector does not support adding not null columns");
        }
        SchemaTableName table = ((PukuTable) handle).schemaTable();
        client.alter(
                name(handle), new Alter().addColumn(Tables.toPuku(table, column).build(), null));
    }

    @Override
    public void dropColumn(
            ConnectorSession session, ConnectorTableHandle handle, ColumnHandle column) {
        client.alter(name(handle), new Alter().dropColumn(name(column)));
    }

    @Override
    public void renameColumn(
            ConnectorSession session,
            ConnectorTableHandle handle,
            ColumnHandle column,
            String name) {
        client.alter(name(handle), new Alter().renameColumn(name(column), name));
    }

    @Override
    public void setColumnType(
            ConnectorSession session, ConnectorTableHandle handle, ColumnHandle column, Type type) {
        client.alter(
                name(handle), new Alter().widen(Types.toPuku(name(column), type).build()));
    }

    @Override
    public void dropNotNullConstraint(
            ConnectorSession session, ConnectorTableHandle handle, ColumnHandle column) {
        client.alter(name(handle), new Alter().makeNullable(name(column)));
    }

    @Override
    public Optional<ConnectorTableExecuteHandle> getTableHandleForExecute(
            ConnectorSession session,
            ConnectorAccessControl access,
            ConnectorTableHandle handle,
            String procedure,
            Map<String, Object> arguments,
            RetryMode retries) {
        return Optional.of(Procedure.of((PukuTable) handle, procedure, arguments));
    }

    @Override
    public Map<String, Long> executeTableExecute(
            ConnectorSession session, ConnectorTableExecuteHandle handle) {
        ((Procedure) handle).run(client);
        return Map.of();
    }

    // Writing

    @Override
    public ConnectorOutputTableHandle beginCreateTable(
            ConnectorSession session,
            ConnectorTableMetadata definition,
            Optional<ConnectorTableLayout> layout,
            RetryMode retries,
            boolean replace) {
        checkNoRetries(retries);
        KuduTable table = create(session, definition, replace);
        transaction.dropUnlessCommitted(table);
        return new Insert(
                table.getName(),
                table.getTableId(),
                Tables.visible(table).stream().map(PukuColumn::of).toList(),
                SessionProperties.insertKind(session),
                transaction.begin(
                        session, table, Terms.snapshot(client.now(table)), Overwrites.NOTHING));
    }

    @Override
    public Optional<ConnectorOutputMetadata> finishCreateTable(
            ConnectorSession session,
            ConnectorOutputTableHandle handle,
            Collection<Slice> fragments,
            Collection<ComputedStatistics> statistics) {
        commit((Insert) handle);
        return Optional.empty();
    }

    /** They take Puku's defaults, and in a row that is present stay as they are. */
    @Override
    public boolean supportsMissingColumnsOnInsert() {
        return true;
    }

    @Override
    public ConnectorInsertTableHandle beginInsert(
            ConnectorSession session,
            ConnectorTableHandle handle,
            List<ColumnHandle> columns,
            RetryMode retries) {
        checkNoRetries(retries);
        Query query = transaction.query(session);
        KuduTable table = open(session, handle);
        Writer.Kind kind = SessionProperties.insertKind(session);
        Overwrites overwrites = SessionProperties.overwrites(session);
        boolean reads = query.readsTarget((PukuTable) handle)
                || (overwrites == Overwrites.NOTHING && needsPresentRows(table, kind));
        Terms terms = reads ? Terms.snapshot(query.snapshot()) : Terms.blind();
        return new Insert(
                table.getName(),
                table.getTableId(),
                columns.stream().map(PukuColumn.class::cast).toList(),
                kind,
                transaction.begin(session, table, terms, overwrites));
    }

    @Override
    public Optional<ConnectorOutputMetadata> finishInsert(
            ConnectorSession session,
            ConnectorInsertTableHandle handle,
            List<ConnectorTableHandle> sources,
            Collection<Slice> fragments,
            Collection<ComputedStatistics> statistics) {
        commit((Insert) handle);
        return Optional.empty();
    }

    @Override
    public RowChangeParadigm getRowChangeParadigm(
            ConnectorSession session, ConnectorTableHandle handle) {
        return RowChangeParadigm.CHANGE_ONLY_UPDATED_COLUMNS;
    }

    @Override
    public ColumnHandle getMergeRowIdColumnHandle(
            ConnectorSession session, ConnectorTableHandle handle) {
        Schema schema = open(session, handle).getSchema();
        return new KeyColumn(
                schema.getPrimaryKeyColumns().stream().map(PukuColumn::of).toList());
    }

    @Override
    public ConnectorMergeTableHandle beginMerge(
            ConnectorSession session,
            ConnectorTableHandle handle,
            Map<Integer, Collection<ColumnHandle>> updatedByCase,
            RetryMode retries) {
        checkNoRetries(retries);
        KuduTable table = open(session, handle);
        List<PukuColumn> columns =
                Tables.visible(table).stream().map(PukuColumn::of).toList();
        Map<Integer, List<Integer>> updated = new HashMap<>();
        updatedByCase.forEach((when, set) -> updated.put(
                when,
                set.stream().map(PukuColumn.class::cast).map(columns::indexOf).toList()));
        if (updated.values().stream().anyMatch(places -> places.contains(-1))) {
            throw Errors.unsupported(
                    "The hidden key of table \"%s\" cannot be updated", table.getName());
        }
        Terms terms = Terms.snapshot(transaction.query(session).snapshot());
        long id = transaction.begin(session, table, terms, Overwrites.NOTHING);
        // Rows come in any order, so one written over another could yet be deleted in its place.
        Insert strict =
                new Insert(table.getName(), table.getTableId(), columns, Writer.Kind.INSERT, id);
        return new Merge((PukuTable) handle, strict, updated);
    }

    @Override
    public void finishMerge(
            ConnectorSession session,
            ConnectorMergeTableHandle handle,
            List<ConnectorTableHandle> sources,
            Collection<Slice> fragments,
            Collection<ComputedStatistics> statistics) {
        commit(((Merge) handle).insert());
    }

    private List<String> tablesIn(Optional<String> schema) {
        return client.catalog().tables().stream()
                .filter(name ->
                        schema.isEmpty() || schema.get().equalsIgnoreCase(Catalog.schemaOf(name)))
                .toList();
    }

    /** Passes over tables that are dropped meanwhile. */
    private <T> Iterator<T> describe(
            Optional<String> schema,
            UnaryOperator<Set<SchemaTableName>> filter,
            BiFunction<SchemaTableName, KuduTable, T> description) {
        Map<SchemaTableName, String> names = tablesIn(schema).stream()
                .collect(Collectors.toMap(Tables::toTrino, name -> name, (first, alike) -> first));
        return filter.apply(names.keySet()).stream()
                .flatMap(
                        name -> client
                                .find(names.get(name))
                                .map(table -> description.apply(name, table))
                                .stream())
                .toList()
                .iterator();
    }

    private KuduTable create(
            ConnectorSession session, ConnectorTableMetadata table, boolean replace) {
        if (replace) {
            throw Errors.unsupported("This connector does not support replacing tables");
        }
        checkSchemaExists(session, table.getTable());
        String name = Tables.toPuku(table.getTable());
        String context = "could not create table \"" + name + "\"";
        Schema schema = TableProperties.schema(table);
        CreateTableOptions options = TableProperties.options(
                table, schema, () -> PukuClient.attempt(context, client.kudu()::listTabletServers)
                        .getTabletServersCount());
        return client.create(name, schema, options.setOwner(session.getUser()));
    }

    private void checkSchemaExists(ConnectorSession session, SchemaTableName table) {
        if (!listSchemaNames(session).contains(table.getSchemaName())) {
            throw new SchemaNotFoundException(table.getSchemaName());
        }
    }

    private KuduTable open(ConnectorSession session, ConnectorTableHandle handle) {
        return transaction.query(session).table((PukuTable) handle);
    }

    private void commit(Insert insert) {
        transaction.commit(insert);
        samples.forget(insert.tableId());
    }

    /** Whether a row can fail for what the table holds, so that it cannot be written blindly. */
    private static boolean needsPresentRows(KuduTable table, Writer.Kind kind) {
        Schema schema = table.getSchema();
        return kind == Writer.Kind.INSERT
                || RowIds.isKeyOf(schema)
                || schema.hasAutoIncrementingColumn()
                || schema.hasImmutableColumns();
    }

    /** A task that ran twice would write its rows twice. */
    private static void checkNoRetries(RetryMode retries) {
        if (retries != RetryMode.NO_RETRIES) {
            throw Errors.unsupported("This connector does not support query retries");
        }
    }

    private static String name(ConnectorTableHandle handle) {
        return ((PukuTable) handle).name();
    }

    private static String name(ColumnHandle column) {
        return ((PukuColumn) column).name();
    }
}
