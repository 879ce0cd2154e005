package puku.client.layout;

import static java.util.stream.Collectors.toList;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.Schema;
import org.apache.kudu.Type;
import org.apache.kudu.client.KuduTable;
import org.apache.kudu.client.PartialRow;
import org.apache.kudu.client.PartitionSchema;

import puku.client.Cells;
import puku.client.Hex;
import puku.client.PukuException;
import puku.client.PukuException.Code;

import java.math.BigDecimal;
import java.time.DateTimeException;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.ZoneOffset;
import java.time.temporal.ChronoUnit;
import java.util.List;
import java.util.Map;

/** A range partition, written LOWER..UPPER. The upper bound is exclusive, and either may be absent. */
public final class Bounds {
    private static final String MARK = "..";
    private static final Map<Type, String> SQL_NAMES = Map.of(
            Type.INT8, "tinyint",
            Type.INT16, "smallint",
            Type.INT32, "integer",
            Type.INT64, "bigint",
            Type.UNIXTIME_MICROS, "timestamp");

    private final PartialRow lower;
    private final PartialRow upper;

    Bounds(PartialRow lower, PartialRow upper) {
        this.lower = lower;
        this.upper = upper;
    }

    public static Bounds parse(String text, KuduTable table) {
        return parse(text, table.getSchema(), columnsOf(table));
    }

    /** Of a table with one range column. Each is a value of {@link Cells}, or null for none. */
    public static Bounds of(KuduTable table, Object lower, Object upper) {
        return new Bounds(rowOf(table, lower), rowOf(table, upper));
    }

    public PartialRow lower() {
        return lower;
    }

    public PartialRow upper() {
        return upper;
    }

    /** As the range's part of a partition key, and empty if there is no bound. */
    public byte[] lowerKey(KuduTable table) {
        return encode(lower, table);
    }

    public byte[] upperKey(KuduTable table) {
        byte[] key = encode(upper, table);
        if (key.length == 0 && !format(upper, columnsOf(table)).isEmpty()) {
            throw new PukuException(Code.INVALID, "no range ends at the empty string");
        }
        return key;
    }

    public static List<ColumnSchema> columnsOf(KuduTable table) {
        return Partitioning.columns(
                table, table.getPartitionSchema().getRangeSchema().getColumnIds());
    }

    static Bounds parse(String text, Schema schema, List<ColumnSchema> columns) {
        Words words = Words.parse(text, MARK);
        return new Bounds(parse(words.left, schema, columns), parse(words.right, schema, columns));
    }

    String format(List<ColumnSchema> columns) {
        return new Words(format(lower, columns), format(upper, columns)).format(MARK);
    }

    private static PartialRow rowOf(KuduTable table, Object value) {
        Schema schema = table.getSchema();
        PartialRow row = schema.newPartialRow();
        if (value != null) {
            Cells.set(row, schema.getColumnIndex(columnsOf(table).get(0).getName()), value);
        }
        return row;
    }

    private static byte[] encode(PartialRow bound, KuduTable table) {
        if (columnsOf(table).stream().noneMatch(column -> bound.isSet(column.getName()))) {
            return new byte[0];
        }
        return new PartitionSchema(
                        table.getPartitionSchema().getRangeSchema(), List.of(), table.getSchema())
                .encodePartitionKey(bound);
    }

    private static PartialRow parse(List<String> words, Schema schema, List<ColumnSchema> columns) {
        if (!words.isEmpty() && columns.isEmpty()) {
            throw new PukuException(
                    Code.INVALID,
                    "the bound " + words + " needs a range column, and there is none");
        } else if (!words.isEmpty() && words.size() != columns.size()) {
            throw new PukuException(
                    Code.INVALID,
                    "the bound " + words + " must have a value for each range column: "
                            + Partitioning.names(columns));
        }
        PartialRow row = schema.newPartialRow();
        for (int i = 0; i < words.size(); i++) {
            ColumnSchema column = columns.get(i);
            try {
                Cells.set(
                        row, schema.getColumnIndex(column.getName()), parse(words.get(i), column));
            } catch (IllegalArgumentException | DateTimeException | ArithmeticException e) {
                throw new PukuException(
                        Code.INVALID,
                        String.format(
                                "the bound '%s' of column \"%s\" is no %s",
                                words.get(i), column.getName(), typeName(column.getType())),
                        e);
            }
        }
        return row;
    }

    private static String typeName(Type type) {
        return SQL_NAMES.getOrDefault(type, type.getName());
    }

    private static Object parse(String word, ColumnSchema column) {
        switch (column.getType()) {
            case STRING:
            case VARCHAR:
                return word;
            case BINARY:
                return Hex.parse(word);
            case DECIMAL:
                return new BigDecimal(word);
            case DATE:
                return LocalDate.parse(word).toEpochDay();
            case UNIXTIME_MICROS:
                String time = word.replace(' ', 'T');
                Instant instant = LocalDateTime.parse(time.contains("T") ? time : time + "T00:00")
                        .toInstant(ZoneOffset.UTC);
                return Math.addExact(
                        Math.multiplyExact(instant.getEpochSecond(), 1_000_000),
                        instant.getNano() / 1000);
            default:
                return Long.parseLong(word);
        }
    }

    private static List<String> format(PartialRow row, List<ColumnSchema> columns) {
        return columns.stream()
                .takeWhile(column -> row.isSet(column.getName()))
                .map(column -> format(row, column))
                .collect(toList());
    }

    private static String format(PartialRow row, ColumnSchema column) {
        String name = column.getName();
        switch (column.getType()) {
            case BINARY:
                return Hex.format(row.getBinaryCopy(name));
            case DECIMAL:
                return row.getDecimal(name).toPlainString();
            case DATE:
                return row.getDate(name).toLocalDate().toString();
            case UNIXTIME_MICROS:
                Instant instant = Instant.EPOCH.plus(row.getLong(name), ChronoUnit.MICROS);
                return LocalDateTime.ofInstant(instant, ZoneOffset.UTC)
                        .toString()
                        .replace('T', ' ');
            default:
                return row.getObject(name).toString();
        }
    }
}
