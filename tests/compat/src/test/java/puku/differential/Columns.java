package puku.differential;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.ColumnSchema.ColumnSchemaBuilder;
import org.apache.kudu.ColumnSchema.CompressionAlgorithm;
import org.apache.kudu.Schema;
import org.apache.kudu.Type;
import org.apache.kudu.util.CharUtil;
import org.apache.kudu.util.DecimalUtil;

import puku.compat.Rows;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;

/** Draws columns and schemas. */
final class Columns {
    /** Few, so that a name that was dropped comes back. A diff scan has a use for one of them. */
    static final List<String> NAMES =
            List.of("a b c d e f g h i j k l m n o p A pūkū is_deleted".split(" "));

    static final List<CompressionAlgorithm> COMPRESSIONS = Stream.of(CompressionAlgorithm.values())
            .filter(each -> each != CompressionAlgorithm.UNKNOWN)
            .toList();

    private static final List<Type> KEY_TYPES = Stream.of(Type.values())
            .filter(type -> type != Type.BOOL && type != Type.FLOAT && type != Type.DOUBLE)
            .toList();

    /** The least and the most for each of the three widths. */
    private static final List<Integer> PRECISIONS = List.of(1, 9, 10, 18, 19, 38);

    private Columns() {}

    static Schema schema(Dice dice) {
        int keys = dice.between(1, 3);
        int others = dice.percent(15) ? dice.between(8, 14) : dice.between(0, 6);
        boolean unique = dice.percent(80);
        List<ColumnSchema> columns = new ArrayList<>();
        for (String name : dice.some(NAMES, keys + others)) {
            columns.add(columns.size() < keys ? key(dice, name, unique) : value(dice, name, 30));
        }
        return new Schema(columns);
    }

    /** One that existing rows can take: it is nullable or has a default. */
    static ColumnSchema addition(Dice dice, String name) {
        ColumnSchema column = value(dice, name, 60);
        return new ColumnSchemaBuilder(column)
                .nullable(column.isNullable() || column.getDefaultValue() == null)
                .build();
    }

    static List<String> names(Schema schema, List<Integer> ids) {
        return ids.stream()
                .map(id -> schema.getColumnByIndex(schema.getColumnIndex(id)).getName())
                .toList();
    }

    /** All that a client can learn of a column. */
    static List<Object> describe(ColumnSchema column) {
        return Arrays.asList(
                column.toString(),
                column.isKey() ? "key" : "",
                column.isKeyUnique() ? "unique" : "",
                column.isAutoIncrementing() ? "auto-incrementing" : "",
                column.isNullable() ? "nullable" : "",
                column.isImmutable() ? "immutable" : "",
                Values.show(column.getDefaultValue()),
                column.getEncoding(),
                column.getCompressionAlgorithm(),
                column.getDesiredBlockSize(),
                column.getComment());
    }

    private static ColumnSchema key(Dice dice, String name, boolean unique) {
        ColumnSchemaBuilder column =
                typed(dice, name, dice.percent(20) ? Type.INT8 : dice.pick(KEY_TYPES), 10);
        return (unique ? column.key(true) : column.nonUniqueKey(true)).build();
    }

    private static ColumnSchema value(Dice dice, String name, int defaultPercent) {
        return typed(dice, name, dice.pick(Type.values()), defaultPercent)
                .nullable(dice.percent(60))
                .immutable(dice.percent(12))
                .build();
    }

    private static ColumnSchemaBuilder typed(
            Dice dice, String name, Type type, int defaultPercent) {
        ColumnSchemaBuilder column = new ColumnSchemaBuilder(name, type);
        if (type == Type.DECIMAL) {
            int precision = dice.pick(PRECISIONS);
            column.typeAttributes(
                    DecimalUtil.typeAttributes(precision, dice.between(0, precision)));
        } else if (type == Type.VARCHAR) {
            column.typeAttributes(CharUtil.typeAttributes(dice.pick(List.of(4, 65_535))));
        }
        if (dice.percent(defaultPercent)) {
            column.defaultValue(Rows.forClient(Values.any(dice, column.build())));
        }
        if (dice.percent(15)) {
            column.comment("of " + name).compressionAlgorithm(dice.pick(COMPRESSIONS));
        }
        return column;
    }
}
