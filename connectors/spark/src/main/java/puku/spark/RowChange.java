package puku.spark;

import org.apache.spark.sql.connector.expressions.Expressions;
import org.apache.spark.sql.connector.expressions.NamedReference;
import org.apache.spark.sql.connector.read.ScanBuilder;
import org.apache.spark.sql.connector.write.DeltaWrite;
import org.apache.spark.sql.connector.write.DeltaWriteBuilder;
import org.apache.spark.sql.connector.write.LogicalWriteInfo;
import org.apache.spark.sql.connector.write.SupportsDelta;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

/** DELETE, UPDATE or MERGE, which Spark turns into operations on single rows. */
final class RowChange implements SupportsDelta {
    private final PukuTable table;
    private final Command command;

    RowChange(PukuTable table, Command command) {
        this.table = table;
        this.command = command;
    }

    @Override
    public Command command() {
        return command;
    }

    @Override
    public NamedReference[] rowId() {
        return table.shape.key.stream().map(Field::reference).toArray(NamedReference[]::new);
    }

    @Override
    public NamedReference[] requiredMetadataAttributes() {
        return command == Command.DELETE
                ? new NamedReference[0]
                : new NamedReference[] {Expressions.column(PukuTable.ROW_COLUMN)};
    }

    /** Then each half reaches the task for its own key, and {@link ChangeTask} pairs them. */
    @Override
    public boolean representUpdateAsDeleteAndInsert() {
        return table.shape.keying == Shape.Keying.DECLARED && !table.shape.ignoresStaleWrites;
    }

    @Override
    public ScanBuilder newScanBuilder(CaseInsensitiveStringMap options) {
        return table.newScanBuilder(options);
    }

    @Override
    public DeltaWriteBuilder newWriteBuilder(LogicalWriteInfo info) {
        return new DeltaWriteBuilder() {
            @Override
            public DeltaWrite build() {
                Shape shape = table.shape;
                Intent intent = new Intent(
                        shape,
                        Job.Kind.valueOf(command.name()),
                        new Filter(shape),
                        shape.options.isAtomic(info.options()));
                return new PukuWrite(intent, info.queryId());
            }
        };
    }
}
