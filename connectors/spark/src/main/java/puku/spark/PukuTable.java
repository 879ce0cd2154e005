package puku.spark;

import org.apache.kudu.client.KuduTable;
import org.apache.spark.sql.connector.catalog.CatalogV2Util;
import org.apache.spark.sql.connector.catalog.Column;
import org.apache.spark.sql.connector.catalog.MetadataColumn;
import org.apache.spark.sql.connector.catalog.SupportsMetadataColumns;
import org.apache.spark.sql.connector.catalog.SupportsRead;
import org.apache.spark.sql.connector.catalog.SupportsRowLevelOperations;
import org.apache.spark.sql.connector.catalog.SupportsWrite;
import org.apache.spark.sql.connector.catalog.TableCapability;
import org.apache.spark.sql.connector.catalog.TruncatableTable;
import org.apache.spark.sql.connector.expressions.Transform;
import org.apache.spark.sql.connector.read.ScanBuilder;
import org.apache.spark.sql.connector.write.LogicalWriteInfo;
import org.apache.spark.sql.connector.write.RowLevelOperationBuilder;
import org.apache.spark.sql.connector.write.RowLevelOperationInfo;
import org.apache.spark.sql.connector.write.WriteBuilder;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

import puku.client.Alter;
import puku.client.Terms;

import java.util.Map;
import java.util.OptionalLong;
import java.util.Set;
import java.util.stream.Stream;

/** A table's definition as of its loading. Its rows are those of each statement's own time. */
class PukuTable
        implements SupportsRead,
                SupportsWrite,
                SupportsRowLevelOperations,
                SupportsMetadataColumns,
                TruncatableTable {
    /** A hidden copy of the whole row, by which an update tells what it has changed. */
    static final String ROW_COLUMN = "_puku_row";

    final Shape shape;
    final KuduTable table;
    private final OptionalLong asOf;
    private final Column[] columns;
    private final StructType schema;
    private Map<String, String> properties;

    PukuTable(KuduTable table, Options options, OptionalLong asOf) {
        this.table = table;
        this.asOf = asOf;
        shape = new Shape(table, options);
        columns = shape.columns.stream()
                .map(field -> Types.toColumn(table.getSchema().getColumn(field.name), options))
                .toArray(Column[]::new);
        schema = CatalogV2Util.v2ColumnsToStructType(columns);
    }

    @Override
    public String name() {
        return shape.name;
    }

    @Override
    public Column[] columns() {
        return columns.clone();
    }

    @Override
    @SuppressWarnings("deprecation") // Spark 3.5 has it abstract.
    public StructType schema() {
        return schema;
    }

    @Override
    public MetadataColumn[] metadataColumns() {
        StructType row = new StructType(
                shape.columns.stream().map(Field::toStructField).toArray(StructField[]::new));
        return Stream.concat(
                        shape.hidden().stream().map(Field::toStructField),
                        Stream.of(DataTypes.createStructField(ROW_COLUMN, row, true)))
                .map(Hidden::new)
                .toArray(MetadataColumn[]::new);
    }

    @Override
    public Transform[] partitioning() {
        return Definition.partitionsOf(table);
    }

    @Override
    public synchronized Map<String, String> properties() {
        if (properties == null) {
            properties = Definition.propertiesOf(table, shape);
        }
        return properties;
    }

    @Override
    public Set<TableCapability> capabilities() {
        return Set.of(
                TableCapability.BATCH_READ,
                TableCapability.BATCH_WRITE,
                TableCapability.TRUNCATE,
                TableCapability.OVERWRITE_BY_FILTER,
                TableCapability.OVERWRITE_DYNAMIC,
                TableCapability.STREAMING_WRITE);
    }

    @Override
    public ScanBuilder newScanBuilder(CaseInsensitiveStringMap read) {
        return new Pushdown(table, shape, asOf, shape.options.splitBytes(read));
    }

    @Override
    public WriteBuilder newWriteBuilder(LogicalWriteInfo info) {
        return new Insert(shape, info);
    }

    @Override
    public RowLevelOperationBuilder newRowLevelOperationBuilder(RowLevelOperationInfo info) {
        return () -> new RowChange(this, info.command());
    }

    /** Also DELETE with no WHERE. Puku's own truncation reaches the tablets one by one. */
    @Override
    public boolean truncateTable() {
        KuduTable present = shape.open();
        if (shape.options.isAtomic(CaseInsensitiveStringMap.empty())) {
            shape.commit(shape.begin(
                    Terms.blind(), id -> shape.client().transactions().overwrite(id, present)));
        } else {
            shape.client().alter(present.getName(), new Alter().truncate());
        }
        return true;
    }

    /** Spark finds a table's cached rows, to use or to refresh them, by this. */
    @Override
    public final boolean equals(Object other) {
        if (!(other instanceof PukuTable)) {
            return false;
        }
        PukuTable that = (PukuTable) other;
        return shape.id.equals(that.shape.id)
                && shape.name.equals(that.shape.name)
                && schema.equals(that.schema)
                && asOf.equals(that.asOf);
    }

    @Override
    public final int hashCode() {
        return shape.id.hashCode();
    }

    private static final class Hidden implements MetadataColumn {
        private final StructField field;

        Hidden(StructField field) {
            this.field = field;
        }

        @Override
        public String name() {
            return field.name();
        }

        @Override
        public DataType dataType() {
            return field.dataType();
        }

        @Override
        public boolean isNullable() {
            return field.nullable();
        }
    }
}
