package puku.compat;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.ColumnSchema.ColumnSchemaBuilder;
import org.apache.kudu.ColumnTypeAttributes;
import org.apache.kudu.Schema;
import org.apache.kudu.Type;
import org.apache.kudu.util.CharUtil;
import org.apache.kudu.util.DecimalUtil;

import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.sql.Date;
import java.util.List;
import java.util.Locale;
import java.util.function.Function;
import java.util.stream.Stream;

/** Every column type, with values that include its lowest and its highest. */
@SuppressWarnings("ImmutableEnumChecker") // Nothing changes the values.
public enum Sample {
    BOOL(Type.BOOL, null, false, true),
    INT8(Type.INT8, null, Byte.MIN_VALUE, (byte) -1, (byte) 0, (byte) 1, Byte.MAX_VALUE),
    INT16(Type.INT16, null, Short.MIN_VALUE, (short) -1, (short) 0, (short) 256, Short.MAX_VALUE),
    INT32(Type.INT32, null, Integer.MIN_VALUE, -1, 0, 65_536, Integer.MAX_VALUE),
    INT64(Type.INT64, null, Long.MIN_VALUE, -1L, 0L, 1L << 32, Long.MAX_VALUE),
    FLOAT(Type.FLOAT, null, -Float.MAX_VALUE, -1.5f, 0f, Float.MIN_VALUE, 0.1f, Float.MAX_VALUE),
    DOUBLE(Type.DOUBLE, null, -Double.MAX_VALUE, -1.5, 0d, Double.MIN_VALUE, 0.1, Double.MAX_VALUE),
    TIMESTAMP(
            Type.UNIXTIME_MICROS,
            null,
            Long.MIN_VALUE,
            -1L,
            0L,
            1_700_000_000_123_456L,
            Long.MAX_VALUE),
    DATE(
            Type.DATE,
            null,
            Date.valueOf("0001-01-01"),
            Date.valueOf("1969-12-31"),
            Date.valueOf("2024-02-29"),
            Date.valueOf("9999-12-31")),
    DECIMAL32(9, 2),
    DECIMAL64(18, 0),
    DECIMAL128(38, 10),
    STRING(Type.STRING, null, "", "\0", "a", "a\0b", "ab", "pūkū", "\uD83E\uDD8C"),
    VARCHAR(Type.VARCHAR, CharUtil.typeAttributes(4), "", "a", "abcd", "ūūūū"),
    BINARY(
            Type.BINARY,
            null,
            binary(),
            binary(0),
            binary(0, 0),
            binary(0, 1),
            binary(127),
            binary(255, 255));

    public final Type type;
    private final ColumnTypeAttributes attributes;
    public final List<Object> values; // Ascending.

    Sample(Type type, ColumnTypeAttributes attributes, Object... values) {
        this.type = type;
        this.attributes = attributes;
        this.values = List.of(values);
    }

    Sample(int precision, int scale) {
        this(
                Type.DECIMAL,
                DecimalUtil.typeAttributes(precision, scale),
                decimals(precision, scale));
    }

    /** An INT32 key named id, then a column of each type. */
    static Schema schema(Function<Sample, ColumnSchemaBuilder> column) {
        Stream<ColumnSchema> rest = Stream.of(values()).map(column).map(ColumnSchemaBuilder::build);
        return new Schema(
                Stream.concat(Stream.of(Rows.key("id", Type.INT32)), rest).toList());
    }

    static List<Object> row(int id, Function<Sample, Object> value) {
        return Stream.concat(Stream.of(id), Stream.of(values()).map(value)).toList();
    }

    String columnName() {
        return name().toLowerCase(Locale.ROOT);
    }

    ColumnSchemaBuilder column() {
        return new ColumnSchemaBuilder(columnName(), type).typeAttributes(attributes);
    }

    /** Goes round the values. */
    Object value(int index) {
        return values.get(index % values.size());
    }

    private static Object[] decimals(int precision, int scale) {
        BigDecimal most = new BigDecimal("9".repeat(precision)).movePointLeft(scale);
        return new Object[] {
            most.negate(),
            BigDecimal.valueOf(-1, scale),
            BigDecimal.valueOf(0, scale),
            BigDecimal.valueOf(12_345, scale),
            most
        };
    }

    private static ByteBuffer binary(int... values) {
        ByteBuffer buffer = ByteBuffer.allocate(values.length);
        for (int i = 0; i < values.length; i++) {
            buffer.put(i, (byte) values[i]);
        }
        return buffer;
    }
}
