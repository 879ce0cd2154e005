package puku.trino;

import io.trino.spi.TrinoException;
import io.trino.spi.connector.ColumnMetadata;
import io.trino.spi.connector.SchemaTableName;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.Schema;
import org.apache.kudu.client.KuduTable;

import puku.client.Catalog;
import puku.client.RowIds;

import java.util.Comparator;
import java.util.List;
import java.util.Optional;

/** A table's names and columns, as each side spells them. */
final class Tables {
    private Tables() {}

    static String toPuku(SchemaTableName name) {
        return Catalog.nameOf(name.getSchemaName(), name.getTableName());
    }

    static SchemaTableName toTrino(String name) {
        return new SchemaTableName(Catalog.schemaOf(name), Catalog.tableOf(name));
    }

    static ColumnSchema.ColumnSchemaBuilder toPuku(SchemaTableName table, ColumnMetadata column) {
        try {
            return Types.toPuku(column.getName(), column.getType())
                    .nullable(column.isNullable())
                    .comment(column.getComment().orElse(""));
        } catch (TrinoException e) {
            throw Errors.unsupported("%s in table %s", e.getMessage(), table);
        }
    }

    static ColumnMetadata toTrino(Schema schema, ColumnSchema column) {
        return ColumnMetadata.builder()
                .setName(column.getName())
                .setType(Types.toTrino(column))
                .setNullable(column.isNullable())
                .setComment(comment(column.getComment()))
                .setHidden(isHidden(schema, column))
                .build();
    }

    /** The engine's MERGE takes for granted that hidden ones come last. */
    static List<ColumnMetadata> columns(KuduTable table) {
        Schema schema = table.getSchema();
        return schema.getColumns().stream()
                .map(column -> toTrino(schema, column))
                .sorted(Comparator.comparing(ColumnMetadata::isHidden))
                .toList();
    }

    static List<ColumnSchema> visible(KuduTable table) {
        Schema schema = table.getSchema();
        return schema.getColumns().stream()
                .filter(column -> !isHidden(schema, column))
                .toList();
    }

    /** Puku does not tell an empty comment from none. */
    static Optional<String> comment(String text) {
        return Optional.ofNullable(text).filter(present -> !present.isEmpty());
    }

    /** Those that are filled in for whoever inserts. */
    private static boolean isHidden(Schema schema, ColumnSchema column) {
        return column.isAutoIncrementing() || (column.isKey() && RowIds.isKeyOf(schema));
    }
}
