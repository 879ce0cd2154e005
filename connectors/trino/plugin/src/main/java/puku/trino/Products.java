package puku.trino;

import static io.trino.spi.expression.StandardFunctions.ADD_FUNCTION_NAME;
import static io.trino.spi.expression.StandardFunctions.CAST_FUNCTION_NAME;
import static io.trino.spi.expression.StandardFunctions.MULTIPLY_FUNCTION_NAME;
import static io.trino.spi.expression.StandardFunctions.NEGATE_FUNCTION_NAME;
import static io.trino.spi.expression.StandardFunctions.SUBTRACT_FUNCTION_NAME;

import io.trino.spi.connector.ColumnHandle;
import io.trino.spi.expression.Call;
import io.trino.spi.expression.ConnectorExpression;
import io.trino.spi.expression.Constant;
import io.trino.spi.expression.FunctionName;
import io.trino.spi.expression.Variable;
import io.trino.spi.type.DecimalType;
import io.trino.spi.type.Type;

import puku.trino.ProductColumn.Factor;

import java.math.BigDecimal;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Stream;

/**
 * Recognizes decimal arithmetic that is a {@link ProductColumn}. A step that could round or
 * overflow is left to the engine, so no answer and no error changes.
 */
final class Products {
    private static final int MAX_FACTORS = 3;
    private static final BigDecimal MAX_DIGITS = BigDecimal.TEN.pow(18); // Two such fit a long.

    /** The value {@code multiplier * factors...}. Without factors it is a constant. */
    private record Product(BigDecimal multiplier, List<Factor> factors) {
        Product negated() {
            return new Product(multiplier.negate(), factors);
        }

        /** The multiplier, in units of what gives the product that type's scale. */
        BigDecimal coefficient(DecimalType type) {
            return multiplier.movePointRight(
                    type.getScale() - factors.stream().mapToInt(Factor::scale).sum());
        }
    }

    private Products() {}

    /** A cast alone stays with the engine, which can send a join's keys through it. */
    static Optional<ProductColumn> of(
            ConnectorExpression expression, Map<String, ColumnHandle> inputs) {
        if (!(expression instanceof Call call
                && !call.getFunctionName().equals(CAST_FUNCTION_NAME)
                && call.getType() instanceof DecimalType type)) {
            return Optional.empty();
        }
        return read(call, inputs)
                .filter(product -> !product.factors.isEmpty())
                .map(product -> new ProductColumn(
                        product.coefficient(type).longValueExact(), product.factors, type));
    }

    private static Optional<Product> read(
            ConnectorExpression expression, Map<String, ColumnHandle> inputs) {
        if (expression instanceof Variable variable) {
            return column(inputs.get(variable.getName()));
        } else if (!(expression.getType() instanceof DecimalType type)) {
            return Optional.empty();
        } else if (expression instanceof Constant constant
                && constant.getValue() instanceof Long digits) {
            return Optional.of(new Product(BigDecimal.valueOf(digits, type.getScale()), List.of()));
        } else if (expression instanceof Call call) {
            List<Product> arguments = call.getArguments().stream()
                    .flatMap(argument -> read(argument, inputs).stream())
                    .toList();
            if (arguments.size() == call.getArguments().size()) {
                return apply(call.getFunctionName(), arguments)
                        .filter(product -> fits(product, type));
            }
        }
        return Optional.empty();
    }

    private static Optional<Product> column(ColumnHandle handle) {
        if (handle instanceof ProductColumn product) {
            return Optional.of(new Product(product.multiplier(), product.factors()));
        } else if (handle instanceof PukuColumn column
                && (Types.isInteger(column.stored())
                        || (column.stored() instanceof DecimalType type && type.isShort()))) {
            Factor factor = new Factor(column.readAs(column.stored()), 0);
            return Optional.of(new Product(BigDecimal.ONE, List.of(factor)));
        }
        return Optional.empty();
    }

    private static Optional<Product> apply(FunctionName name, List<Product> arguments) {
        if (name.equals(CAST_FUNCTION_NAME)) {
            return Optional.of(arguments.getFirst());
        } else if (name.equals(NEGATE_FUNCTION_NAME)) {
            return Optional.of(arguments.getFirst().negated());
        } else if (name.equals(ADD_FUNCTION_NAME)) {
            return add(arguments.getFirst(), arguments.getLast());
        } else if (name.equals(SUBTRACT_FUNCTION_NAME)) {
            return add(arguments.getFirst(), arguments.getLast().negated());
        } else if (name.equals(MULTIPLY_FUNCTION_NAME)) {
            Product a = arguments.getFirst();
            Product b = arguments.getLast();
            return Optional.of(new Product(
                    a.multiplier.multiply(b.multiplier),
                    Stream.concat(a.factors.stream(), b.factors.stream()).toList()));
        }
        return Optional.empty();
    }

    /** Only a constant to a single column, or to its negative. */
    private static Optional<Product> add(Product a, Product b) {
        Product constant = a.factors.isEmpty() ? a : b;
        Product other = a.factors.isEmpty() ? b : a;
        if (!constant.factors.isEmpty()
                || other.factors.size() != 1
                || other.multiplier.abs().compareTo(BigDecimal.ONE) != 0) {
            return Optional.empty();
        }
        Factor factor = other.factors.getFirst();
        BigDecimal offset = constant.multiplier
                .multiply(other.multiplier)
                .movePointRight(factor.scale())
                .add(BigDecimal.valueOf(factor.offset()));
        if (!isSmallInteger(offset) || highestDigits(factor.column()).compareTo(MAX_DIGITS) > 0) {
            return Optional.empty();
        }
        Factor moved = new Factor(factor.column(), offset.longValueExact());
        return Optional.of(new Product(other.multiplier, List.of(moved)));
    }

    private static boolean fits(Product product, DecimalType type) {
        BigDecimal coefficient = product.coefficient(type);
        BigDecimal highest = coefficient.abs();
        for (Factor factor : product.factors) {
            highest = highest.multiply(highestDigits(factor.column())
                    .add(BigDecimal.valueOf(factor.offset()).abs()));
        }
        return product.factors.size() <= MAX_FACTORS
                && coefficient.signum() != 0
                && isSmallInteger(coefficient)
                && highest.compareTo(BigDecimal.TEN.pow(type.getPrecision())) < 0;
    }

    private static boolean isSmallInteger(BigDecimal number) {
        return number.stripTrailingZeros().scale() <= 0 && number.abs().compareTo(MAX_DIGITS) <= 0;
    }

    private static BigDecimal highestDigits(PukuColumn column) {
        Type stored = column.stored();
        return stored instanceof DecimalType type
                ? BigDecimal.TEN.pow(type.getPrecision()).subtract(BigDecimal.ONE)
                : BigDecimal.TWO.pow(Byte.SIZE * column.schema().getTypeSize() - 1);
    }
}
