package puku.differential;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.Schema;
import org.apache.kudu.Type;
import org.apache.kudu.client.PartialRow;

import puku.compat.Rows;
import puku.compat.Sample;

import java.math.BigDecimal;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.sql.Date;
import java.time.LocalDate;
import java.util.Arrays;
import java.util.List;
import java.util.function.IntFunction;
import java.util.stream.Stream;

/** Draws cells, in the form that Rows gives them. */
final class Values {
    private static final List<Double> ODD_NUMBERS =
            List.of(Double.NaN, -0.0, Double.NEGATIVE_INFINITY, Double.POSITIVE_INFINITY);

    private Values() {}

    /** Mostly limits and small numbers, so that rows, bounds and predicates meet. Never null. */
    static Object any(Dice dice, ColumnSchema column) {
        if (column.isAutoIncrementing()) {
            return (long) dice.between(0, 12);
        }
        if (dice.percent(45)) {
            return limit(dice, column);
        }
        return numbered(column, dice.percent(65) ? dice.between(-3, 3) : dice.nextLong());
    }

    /** A long run of cells for a column, in one of the shapes that encodings look for. */
    static IntFunction<Object> series(Dice dice, ColumnSchema column) {
        long base = dice.percent(50) ? 0 : dice.nextLong();
        int step = dice.between(1, 300);
        return switch (dice.nextInt(6)) {
            case 0 -> i -> numbered(column, base + (long) i * step);
            case 1 -> i -> numbered(column, base + i / step);
            case 2 -> i -> numbered(column, base + dice.nextInt(step));
            case 3 -> i -> dice.percent(1) ? limit(dice, column) : numbered(column, base);
            case 4 -> i -> dice.percent(1) ? limit(dice, column) : numbered(column, i);
            default -> i -> any(dice, column);
        };
    }

    static boolean isUnbounded(ColumnSchema column) {
        return column.getType() == Type.STRING || column.getType() == Type.BINARY;
    }

    static boolean isFloating(ColumnSchema column) {
        return column.getType() == Type.FLOAT || column.getType() == Type.DOUBLE;
    }

    static boolean isNaN(Object value) {
        return value instanceof Number number && Double.isNaN(number.doubleValue());
    }

    /** For a column that is unbounded. */
    static Object ofSize(ColumnSchema column, int bytes) {
        String text = "x".repeat(bytes);
        return column.getType() == Type.STRING ? text : binary(text);
    }

    static PartialRow partialRow(Schema schema, List<ColumnSchema> columns, List<Object> values) {
        PartialRow row = schema.newPartialRow();
        for (int i = 0; i < values.size(); i++) {
            row.addObject(columns.get(i).getName(), Rows.forClient(values.get(i)));
        }
        return row;
    }

    /** For a failure's report: printable, and short. */
    static String show(Object value) {
        if (value instanceof List<?> list) {
            return list.stream().map(Values::show).toList().toString();
        }
        Object plain = Rows.forClient(value);
        String text = plain instanceof byte[] bytes
                ? Arrays.toString(bytes)
                : plain == Rows.UNSET ? "_" : String.valueOf(plain).replace("\0", "\\0");
        return text.length() > 300 ? text.substring(0, 40) + "...(" + text.length() + ")" : text;
    }

    private static Object limit(Dice dice, ColumnSchema column) {
        if (isFloating(column) && dice.percent(40)) {
            return floating(column, dice.pick(ODD_NUMBERS));
        }
        if (column.getType() == Type.DECIMAL) {
            BigInteger most = decimalModulus(column).subtract(BigInteger.ONE);
            return decimal(column, dice.percent(50) ? most : most.negate());
        }
        Sample sample = Stream.of(Sample.values())
                .filter(each -> each.type == column.getType())
                .findFirst()
                .orElseThrow();
        return dice.pick(sample.values);
    }

    /** Different numbers give different cells, as far as the type has room. */
    private static Object numbered(ColumnSchema column, long number) {
        return switch (column.getType()) {
            case BOOL -> number % 2 != 0;
            case INT8 -> (byte) number;
            case INT16 -> (short) number;
            case INT32 -> (int) number;
            case INT64, UNIXTIME_MICROS -> number;
            case FLOAT, DOUBLE -> floating(column, number / 100.0);
            case DATE -> Date.valueOf(LocalDate.ofEpochDay(number % 100_000));
            case DECIMAL -> decimal(column, BigInteger.valueOf(number));
            case STRING -> "https://example.org/" + number;
            case VARCHAR -> Long.toString(number % 40_000, 36);
            case BINARY -> binary("\0" + Long.toHexString(number).replace('0', '\0'));
        };
    }

    private static Object floating(ColumnSchema column, double number) {
        if (column.getType() == Type.FLOAT) {
            return (float) number;
        }
        return number;
    }

    private static BigDecimal decimal(ColumnSchema column, BigInteger unscaled) {
        return new BigDecimal(
                unscaled.remainder(decimalModulus(column)),
                column.getTypeAttributes().getScale());
    }

    private static BigInteger decimalModulus(ColumnSchema column) {
        return BigInteger.TEN.pow(column.getTypeAttributes().getPrecision());
    }

    private static ByteBuffer binary(String text) {
        return ByteBuffer.wrap(text.getBytes(StandardCharsets.UTF_8));
    }
}
