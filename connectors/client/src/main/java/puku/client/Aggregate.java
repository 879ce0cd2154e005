package puku.client;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.ColumnSchema.ColumnSchemaBuilder;
import org.apache.kudu.Type;
import org.apache.kudu.util.DecimalUtil;

import puku.wire.AggregateOuterClass.AggregateRequest.Aggregate.Function;

import java.math.BigDecimal;
import java.math.BigInteger;
import java.util.List;

/**
 * A count, sum or extreme that the servers compute, under the rules of docs/aggregates.md. Results
 * are values of {@link Cells}, and null for no rows but in a count.
 */
public final class Aggregate {
    private static final BigDecimal WRAP = new BigDecimal(BigInteger.ONE.shiftLeft(128));

    final Function function;
    final List<ColumnSchema> operands;
    final List<Long> offsets;

    private Aggregate(Function function, ColumnSchema... operands) {
        this(function, List.of(operands), List.of());
    }

    private Aggregate(Function function, List<ColumnSchema> operands, List<Long> offsets) {
        this.function = function;
        this.operands = List.copyOf(operands);
        this.offsets = List.copyOf(offsets);
    }

    /** A Long. */
    public static Aggregate count() {
        return new Aggregate(Function.COUNT);
    }

    public static Aggregate count(ColumnSchema column) {
        return new Aggregate(Function.COUNT, column);
    }

    /** A Double for FLOAT and DOUBLE. Else an exact BigDecimal, which may not fit any type. */
    public static Aggregate sum(ColumnSchema column) {
        return new Aggregate(Function.SUM, column);
    }

    public static Aggregate sumOfProducts(ColumnSchema left, ColumnSchema right) {
        return new Aggregate(Function.SUM, left, right);
    }

    /**
     * Of up to three integers or decimals. Each first gets its offset added, which counts in units of
     * its last digit.
     */
    public static Aggregate sumOfProducts(List<ColumnSchema> operands, List<Long> offsets) {
        return offsets.stream().allMatch(offset -> offset == 0)
                ? new Aggregate(Function.SUM, operands, List.of())
                : new Aggregate(Function.OFFSET_SUM, operands, offsets);
    }

    public static Aggregate min(ColumnSchema column) {
        return new Aggregate(Function.MIN, column);
    }

    /** NaN is above all else. */
    public static Aggregate max(ColumnSchema column) {
        return new Aggregate(Function.MAX, column);
    }

    /** Its columns in a partial row. */
    List<ColumnSchema> partialColumns() {
        if (function == Function.COUNT) {
            return List.of(new ColumnSchemaBuilder("count", Type.INT64).build());
        } else if (!isSum()) {
            ColumnSchema operand = operands.get(0);
            return List.of(new ColumnSchemaBuilder("extreme", operand.getType())
                    .typeAttributes(operand.getTypeAttributes())
                    .nullable(true)
                    .build());
        } else if (!isExactSum()) {
            return List.of(
                    new ColumnSchemaBuilder("sum", Type.DOUBLE).nullable(true).build());
        }
        return List.of(
                new ColumnSchemaBuilder("low", Type.DECIMAL)
                        .typeAttributes(DecimalUtil.typeAttributes(38, scale()))
                        .nullable(true)
                        .build(),
                new ColumnSchemaBuilder("wraps", Type.INT64).build());
    }

    /** What a partial row says, from that column of it on. */
    Object partial(Batch batch, int column, int row) {
        Object value = batch.vector(column).get(row);
        if (value == null || !isExactSum()) {
            return value;
        }
        long wraps = batch.vector(column + 1).getLong(row);
        return ((BigDecimal) value).add(WRAP.multiply(BigDecimal.valueOf(wraps, scale())));
    }

    /** The result for no rows. */
    Object empty() {
        return function == Function.COUNT ? (Object) 0L : null;
    }

    Object merge(Object a, Object b) {
        if (a == null || b == null) {
            return a == null ? b : a;
        } else if (function == Function.COUNT) {
            return (Long) a + (Long) b;
        } else if (!isSum()) {
            return (compare(a, b) <= 0) == (function == Function.MIN) ? a : b;
        } else if (a instanceof Double) {
            return (Double) a + (Double) b;
        }
        return ((BigDecimal) a).add((BigDecimal) b);
    }

    private boolean isSum() {
        return function == Function.SUM || function == Function.OFFSET_SUM;
    }

    private boolean isExactSum() {
        return isSum() && operands.stream().noneMatch(Cells::isReal);
    }

    private int scale() {
        return operands.stream().mapToInt(Cells::scale).sum();
    }

    /** Here -0 is below 0, as it is on the servers. */
    private static int compare(Object a, Object b) {
        return a instanceof Float || a instanceof Double
                ? Double.compare(((Number) a).doubleValue(), ((Number) b).doubleValue())
                : Cells.compare(a, b);
    }
}
