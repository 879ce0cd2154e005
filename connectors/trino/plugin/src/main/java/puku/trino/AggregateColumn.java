package puku.trino;

import static io.trino.spi.StandardErrorCode.NUMERIC_VALUE_OUT_OF_RANGE;
import static io.trino.spi.type.BigintType.BIGINT;
import static io.trino.spi.type.RealType.REAL;

import io.trino.spi.TrinoException;
import io.trino.spi.connector.AggregateFunction;
import io.trino.spi.connector.ColumnHandle;
import io.trino.spi.expression.Variable;
import io.trino.spi.type.DecimalType;
import io.trino.spi.type.Type;

import puku.client.Aggregate;

import java.math.BigDecimal;
import java.math.RoundingMode;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * An aggregate that the servers compute, with the result that Trino's would have.
 *
 * @param number tells it from an equal one in the same query
 * @param input its argument; or with a product, the column that makes that NULL
 */
public record AggregateColumn(
        int number,
        String function,
        Optional<PukuColumn> input,
        Optional<ProductColumn> product,
        Type type)
        implements ColumnHandle {
    static Optional<AggregateColumn> of(
            int number, AggregateFunction call, Map<String, ColumnHandle> inputs) {
        String function = call.getFunctionName();
        if (call.isDistinct()
                || call.getFilter().isPresent()
                || !call.getSortItems().isEmpty()
                || call.getArguments().size() > 1) {
            return Optional.empty();
        }
        Optional<ColumnHandle> argument = call.getArguments().stream()
                .findAny()
                .map(given -> given instanceof Variable name ? inputs.get(name.getName()) : null);
        if (argument.orElse(null) instanceof ProductColumn product) {
            return ofProduct(number, call, product);
        }
        Optional<PukuColumn> input =
                argument.filter(PukuColumn.class::isInstance).map(PukuColumn.class::cast);
        Type type = input.map(PukuColumn::type).orElse(null);
        boolean isKnown =
                switch (function) {
                    case "count", "min" -> true;
                    case "max" -> !Types.isReal(type); // Trino's passes over NaN.
                    case "sum", "avg" -> type == BIGINT
                            || Types.isReal(type)
                            || type instanceof DecimalType;
                    default -> false;
                };
        return isKnown && input.isPresent() != call.getArguments().isEmpty()
                ? Optional.of(new AggregateColumn(
                        number, function, input, Optional.empty(), call.getOutputType()))
                : Optional.empty();
    }

    /** Servers count by one column, so an average can have only one that may be NULL. */
    private static Optional<AggregateColumn> ofProduct(
            int number, AggregateFunction call, ProductColumn product) {
        String function = call.getFunctionName();
        List<PukuColumn> nullable =
                product.columns().stream().filter(PukuColumn::nullable).toList();
        return function.equals("sum") || (function.equals("avg") && nullable.size() <= 1)
                ? Optional.of(new AggregateColumn(
                        number,
                        function,
                        nullable.stream().findFirst(),
                        Optional.of(product),
                        call.getOutputType()))
                : Optional.empty();
    }

    /** What to ask of the servers. */
    List<Aggregate> parts() {
        Aggregate count =
                input.map(column -> Aggregate.count(column.schema())).orElse(Aggregate.count());
        if (function.equals("count")) {
            return List.of(count);
        } else if (product.isPresent()) {
            Aggregate sum = product.get().sum();
            return function.equals("sum") ? List.of(sum) : List.of(sum, count);
        }
        var column = input.get().schema();
        return switch (function) {
            case "min" -> List.of(Aggregate.min(column));
            case "max" -> List.of(Aggregate.max(column));
            case "sum" -> List.of(Aggregate.sum(column));
            default -> List.of(Aggregate.sum(column), count);
        };
    }

    /** A value of Cells, from the results of its parts, which start at that place in the row. */
    Object finish(Object[] row, int place) {
        boolean isAverage = function.equals("avg");
        if (row[place] == null || !(isAverage || function.equals("sum"))) {
            return row[place];
        }
        long divisor = isAverage ? (Long) row[place + 1] : 1;
        if (Types.isReal(type)) {
            double real = ((Number) row[place]).doubleValue() / divisor;
            return type == REAL ? (Object) (float) real : (Object) real;
        }
        BigDecimal exact = product.map(ProductColumn::multiplier)
                .orElse(BigDecimal.ONE)
                .multiply((BigDecimal) row[place]);
        if (type instanceof DecimalType decimal) {
            exact = exact.divide(
                    BigDecimal.valueOf(divisor), decimal.getScale(), RoundingMode.HALF_UP);
            if (exact.precision() <= decimal.getPrecision()) {
                return exact;
            }
        } else if (exact.toBigInteger().bitLength() < Long.SIZE) {
            return exact.longValue();
        }
        throw new TrinoException(
                NUMERIC_VALUE_OUT_OF_RANGE,
                "%s is %s, which overflows %s".formatted(this, exact, type.getDisplayName()));
    }

    @Override
    public String toString() {
        return function + "("
                + product.map(ProductColumn::toString)
                        .orElse(input.map(PukuColumn::name).orElse("*"))
                + ")";
    }
}
