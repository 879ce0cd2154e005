package puku.trino;

import static io.trino.spi.StandardErrorCode.INVALID_PROCEDURE_ARGUMENT;
import static io.trino.spi.connector.TableProcedureExecutionMode.coordinatorOnly;
import static io.trino.spi.session.PropertyMetadata.stringProperty;

import io.trino.spi.TrinoException;
import io.trino.spi.connector.ConnectorTableExecuteHandle;
import io.trino.spi.connector.TableProcedureMetadata;
import io.trino.spi.session.PropertyMetadata;

import org.apache.kudu.client.AlterTableOptions;
import org.apache.kudu.client.KuduTable;

import puku.client.PukuClient;
import puku.client.layout.Bounds;
import puku.wire.Lake.LakeRequest.Work;

import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** A call of ALTER TABLE ... EXECUTE. */
public record Procedure(String table, String name, Optional<String> bounds)
        implements ConnectorTableExecuteHandle {
    private static final String ADD_RANGE = "ADD_RANGE";
    private static final String DROP_RANGE = "DROP_RANGE";
    private static final Map<String, Work> LAKE_WORK = Map.of(
            "SYNC_LAKE", Work.SYNC,
            "COMPACT_LAKE", Work.COMPACT,
            "CLUSTER_LAKE", Work.CLUSTER,
            "CLEAN_LAKE", Work.CLEAN);
    private static final PropertyMetadata<String> BOUNDS =
            stringProperty("bounds", "The range, as 'lower..upper'", null, false);

    static final Set<TableProcedureMetadata> ALL = Stream.concat(
                    Stream.of(ADD_RANGE, DROP_RANGE), LAKE_WORK.keySet().stream())
            .map(name -> new TableProcedureMetadata(
                    name,
                    coordinatorOnly(),
                    LAKE_WORK.containsKey(name) ? List.of() : List.of(BOUNDS)))
            .collect(Collectors.toUnmodifiableSet());

    static Procedure of(PukuTable table, String name, Map<String, Object> arguments) {
        return new Procedure(
                table.name(), name, Optional.ofNullable((String) arguments.get(BOUNDS.getName())));
    }

    void run(PukuClient client) {
        if (LAKE_WORK.containsKey(name)) {
            client.lake(table, LAKE_WORK.get(name));
            return;
        }
        String text = bounds.orElseThrow(() -> new TrinoException(
                INVALID_PROCEDURE_ARGUMENT, name + " needs bounds => 'lower..upper'"));
        KuduTable opened = client.open(table);
        Bounds range = PukuClient.attempt(
                "could not alter table \"" + table + "\"", () -> Bounds.parse(text, opened));
        client.alter(
                table,
                name.equals(ADD_RANGE)
                        ? new AlterTableOptions().addRangePartition(range.lower(), range.upper())
                        : new AlterTableOptions().dropRangePartition(range.lower(), range.upper()));
    }
}
