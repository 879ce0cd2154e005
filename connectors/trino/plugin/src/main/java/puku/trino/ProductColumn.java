package puku.trino;

import io.trino.spi.block.Block;
import io.trino.spi.block.Int128ArrayBlock;
import io.trino.spi.block.LongArrayBlock;
import io.trino.spi.connector.ColumnHandle;
import io.trino.spi.type.DecimalType;
import io.trino.spi.type.Type;

import puku.client.Aggregate;
import puku.client.Vector;

import java.math.BigDecimal;
import java.util.List;
import java.util.Optional;
import java.util.function.Function;
import java.util.stream.Collectors;

/**
 * A decimal whose digits are {@code coefficient * (a + offset) * (b + offset)...}, of the digits of
 * columns. {@link Products} makes only such as always fit their type. Servers can sum it, but Trino
 * offers an expression before it says what for, so it can be computed row by row too.
 */
public record ProductColumn(long coefficient, List<Factor> factors, Type type)
        implements ColumnHandle {
    public record Factor(PukuColumn column, long offset) {
        int scale() {
            return column.stored() instanceof DecimalType decimal ? decimal.getScale() : 0;
        }

        @Override
        public String toString() {
            return offset == 0
                    ? column.name()
                    : "(%s + %s)".formatted(column, BigDecimal.valueOf(offset, scale()));
        }
    }

    /** By which the product of the factors' values is multiplied. */
    BigDecimal multiplier() {
        int scales = factors.stream().mapToInt(Factor::scale).sum();
        return BigDecimal.valueOf(coefficient, ((DecimalType) type).getScale() - scales);
    }

    List<PukuColumn> columns() {
        return factors.stream().map(Factor::column).distinct().toList();
    }

    /** Without the multiplier. */
    Aggregate sum() {
        return Aggregate.sumOfProducts(
                factors.stream().map(factor -> factor.column.schema()).toList(),
                factors.stream().map(Factor::offset).toList());
    }

    /** Multiplies modulo 2^128, which is exact since the result fits. */
    Block compute(Function<PukuColumn, Vector> vectors, int first, int rows) {
        long[] halves = new long[2 * rows];
        for (int row = 0; row < rows; row++) {
            halves[2 * row] = coefficient >> 63;
            halves[2 * row + 1] = coefficient;
        }
        Optional<long[]> valid = Optional.empty();
        for (Factor factor : factors) {
            Vector vector = vectors.apply(factor.column);
            for (int row = 0; row < rows; row++) {
                long by = vector.getLong(first + row) + factor.offset;
                long high = halves[2 * row];
                long low = halves[2 * row + 1];
                halves[2 * row] = high * by + low * (by >> 63) + Math.unsignedMultiplyHigh(low, by);
                halves[2 * row + 1] = low * by;
            }
            valid = both(valid, Blocks.validity(vector, first, rows));
        }
        if (!((DecimalType) type).isShort()) {
            return new Int128ArrayBlock(rows, valid, halves);
        }
        long[] lows = new long[rows];
        for (int row = 0; row < rows; row++) {
            lows[row] = halves[2 * row + 1];
        }
        return new LongArrayBlock(rows, valid, lows);
    }

    @Override
    public String toString() {
        return factors.stream()
                .map(Factor::toString)
                .collect(Collectors.joining(
                        " * ", coefficient == 1 ? "" : multiplier() + " * ", ""));
    }

    private static Optional<long[]> both(Optional<long[]> a, Optional<long[]> b) {
        if (a.isPresent() && b.isPresent()) {
            for (int i = 0; i < a.get().length; i++) {
                a.get()[i] &= b.get()[i];
            }
        }
        return a.or(() -> b);
    }
}
