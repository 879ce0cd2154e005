package puku.cdc;

import static java.util.stream.Collectors.toList;

import org.apache.flink.cdc.common.data.RecordData;
import org.apache.flink.cdc.common.event.DataChangeEvent;
import org.apache.flink.cdc.common.event.OperationType;
import org.apache.flink.cdc.common.event.TableId;
import org.apache.flink.cdc.common.function.HashFunction;
import org.apache.flink.cdc.common.function.HashFunctionProvider;
import org.apache.flink.cdc.common.schema.Schema;

import java.util.Arrays;
import java.util.List;
import java.util.function.Function;

/**
 * Chooses the writer of a row, so that one writer gets all changes of a key. Flink CDC's own choice
 * would not do: it hashes a binary key by its address.
 *
 * <p>A schema's key keeps the old name of a renamed column, so that is left out. The choice may
 * change with the schema, since every writer is flushed in between.
 */
final class Distribution implements HashFunctionProvider<DataChangeEvent> {
    private static final long serialVersionUID = 1;

    private final boolean isByKey;

    Distribution(boolean isByKey) {
        this.isByKey = isByKey;
    }

    @Override
    public HashFunction<DataChangeEvent> getHashFunction(TableId table, Schema schema) {
        List<Function<RecordData, Object>> key = !isByKey
                ? List.of()
                : schema.primaryKeys().stream()
                        .filter(schema.getColumnNames()::contains)
                        .map(name -> Values.reader(schema, name))
                        .collect(toList());
        int seed = String.valueOf(table).hashCode();
        return event -> {
            RecordData row = event.op() == OperationType.DELETE ? event.before() : event.after();
            int hash = 31 * seed + Arrays.deepHashCode(Values.read(key, row));
            return (hash * 0x9e3779b9) >>> 8; // Its lowest bits are poor.
        };
    }
}
