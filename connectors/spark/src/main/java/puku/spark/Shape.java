package puku.spark;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.Schema;
import org.apache.kudu.client.KuduTable;
import org.apache.spark.sql.connector.expressions.Expression;
import org.apache.spark.sql.connector.expressions.NamedReference;

import puku.client.OrderedWriter;
import puku.client.PukuClient;
import puku.client.RowIds;
import puku.client.Terms;

import java.io.Serializable;
import java.util.ArrayList;
import java.util.Optional;
import java.util.function.LongConsumer;
import java.util.stream.Stream;

/** A table as a plan saw it. It travels to the executors. */
final class Shape implements Serializable {
    private static final long serialVersionUID = 1;

    /** Where a new row's key comes from. */
    enum Keying {
        /** From the row's own columns. */
        DECLARED,
        /** From the connector, for the hidden column of {@link RowIds}. */
        ROW_IDS,
        /** From the row, and from a hidden column in which its tablet counts. */
        COUNTED
    }

    final Options options;
    final String name;
    final String id;
    final Keying keying;
    final boolean ignoresStaleWrites;

    /** With the hidden column. */
    final ArrayList<Field> key = new ArrayList<>();

    /** Without it. */
    final ArrayList<Field> columns = new ArrayList<>();

    Shape(KuduTable table, Options options) {
        Schema schema = table.getSchema();
        this.options = options;
        name = table.getName();
        id = table.getTableId();
        ignoresStaleWrites = table.getExtraConfig().containsKey(OrderedWriter.ORDER_BY);
        if (RowIds.isKeyOf(schema)) {
            keying = Keying.ROW_IDS;
        } else {
            keying = schema.hasAutoIncrementingColumn() ? Keying.COUNTED : Keying.DECLARED;
        }
        for (ColumnSchema column : schema.getColumns()) {
            Field field = new Field(column, options);
            if (column.isKey()) {
                key.add(field);
            }
            if (keying == Keying.DECLARED
                    || !column.isKey()
                    || key.size() < schema.getPrimaryKeyColumnCount()) {
                columns.add(field);
            }
        }
    }

    PukuClient client() {
        return options.client();
    }

    /** Never another table that has taken its name. */
    KuduTable open() {
        KuduTable table = client().open(name);
        if (!table.getTableId().equals(id)) {
            throw Errors.invalid("table \"%s\" was replaced while a statement was using it", name);
        }
        return table;
    }

    /** Gives a transaction's id, once the work has declared what it overwrites. */
    long begin(Terms terms, LongConsumer declare) {
        return PukuClient.attempt(Errors.couldNot("write to", name), () -> client().transactions()
                .open(terms, declare, "set the option atomic to false"));
    }

    void commit(long transaction) {
        PukuClient.attempt(Errors.couldNot("write to", name), () -> client().transactions()
                .commit(transaction));
    }

    KeyCoder coder() {
        return new KeyCoder(Field.columns(key));
    }

    /** The last of the key, unless that is declared. */
    Optional<Field> hidden() {
        return keying == Keying.DECLARED ? Optional.empty() : Optional.of(key.get(key.size() - 1));
    }

    Optional<Field> find(String column) {
        return Stream.concat(columns.stream(), hidden().stream())
                .filter(field -> field.name.equals(column))
                .findFirst();
    }

    /** Empty for any expression but a plain column. */
    Optional<Field> find(Expression expression) {
        if (!(expression instanceof NamedReference)) {
            return Optional.empty();
        }
        String[] path = ((NamedReference) expression).fieldNames();
        return path.length == 1 ? find(path[0]) : Optional.empty();
    }
}
