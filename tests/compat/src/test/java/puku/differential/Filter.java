package puku.differential;

import static org.apache.kudu.client.KuduPredicate.ComparisonOp.EQUAL;
import static org.apache.kudu.client.KuduPredicate.ComparisonOp.GREATER_EQUAL;
import static org.apache.kudu.client.KuduPredicate.ComparisonOp.LESS;
import static org.apache.kudu.client.KuduPredicate.ComparisonOp.LESS_EQUAL;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.client.KuduPredicate;
import org.apache.kudu.client.KuduPredicate.ComparisonOp;
import org.apache.kudu.client.WirePredicate;

import puku.compat.Rows;

import java.util.ArrayList;
import java.util.List;
import java.util.function.Predicate;
import java.util.function.Supplier;
import java.util.stream.Stream;

/** A predicate twice over: as the client sends it, and as a test of one cell. */
record Filter(
        Kind kind,
        ColumnSchema column,
        List<Object> operands,
        KuduPredicate predicate,
        Predicate<Object> passes) {

    enum Kind {
        LESS,
        LESS_EQUAL,
        EQUAL,
        GREATER_EQUAL,
        GREATER,
        IN_LIST,
        IS_NULL,
        IS_NOT_NULL,
        BLOOM
    }

    /** Its position among the scan's predicates tells it from the others. */
    static Filter draw(
            Dice dice, Kind kind, int position, ColumnSchema column, Supplier<Object> operand) {
        return switch (kind) {
            case IS_NULL -> new Filter(
                    kind,
                    column,
                    List.of(),
                    KuduPredicate.newIsNullPredicate(column),
                    cell -> cell == null);
            case IS_NOT_NULL -> new Filter(
                    kind,
                    column,
                    List.of(),
                    KuduPredicate.newIsNotNullPredicate(column),
                    cell -> cell != null);
            case IN_LIST -> inList(
                    column, Stream.generate(operand).limit(dice.between(1, 12)).toList());
            case BLOOM -> bloom(dice, position, column, operand);
            default -> comparison(kind, column, operand.get());
        };
    }

    @Override
    public String toString() {
        return column.getName() + " " + kind + " " + Values.show(operands);
    }

    private static Filter comparison(Kind kind, ColumnSchema column, Object operand) {
        ComparisonOp op = ComparisonOp.valueOf(kind.name());
        // The client sends these two as IS NOT NULL, which NaN passes.
        boolean all = operand instanceof Number number
                && ((op == LESS_EQUAL && number.doubleValue() == Double.POSITIVE_INFINITY)
                        || (op == GREATER_EQUAL
                                && number.doubleValue() == Double.NEGATIVE_INFINITY));
        return new Filter(
                kind,
                column,
                List.of(operand),
                KuduPredicate.newComparisonPredicate(column, op, Rows.forClient(operand)),
                cell -> cell != null && (all || holds(cell, op, operand)));
    }

    private static Filter inList(ColumnSchema column, List<Object> operands) {
        return new Filter(
                Kind.IN_LIST,
                column,
                operands,
                KuduPredicate.newInListPredicate(
                        column, operands.stream().map(Rows::forClient).toList()),
                cell -> cell != null
                        && operands.stream().anyMatch(each -> holds(cell, EQUAL, each)));
    }

    /** Its operands are the two bounds, each of which may be null, and then the members. */
    private static Filter bloom(
            Dice dice, int position, ColumnSchema column, Supplier<Object> operand) {
        List<Object> members =
                Stream.generate(operand).limit(dice.between(0, 20)).toList();
        Bloom bloom = new Bloom(dice, column, members);
        Object lower = dice.percent(25) ? operand.get() : null;
        Object upper = dice.percent(25) ? operand.get() : null;
        List<Object> operands = new ArrayList<>(members);
        operands.add(0, upper);
        operands.add(0, lower);
        return new Filter(
                Kind.BLOOM,
                column,
                operands,
                new WirePredicate(position, bloom.predicate(lower, upper)),
                cell -> cell != null
                        && bloom.mayHold(cell)
                        && (lower == null || holds(cell, GREATER_EQUAL, lower))
                        && (upper == null || holds(cell, LESS, upper)));
    }

    /** As IEEE 754 has it: the two zeros are equal, and NaN is in no relation to anything. */
    private static boolean holds(Object cell, ComparisonOp op, Object operand) {
        if (Values.isNaN(cell) || Values.isNaN(operand)) {
            return false;
        }
        int order = cell instanceof Float || cell instanceof Double
                ? Double.compare(
                        ((Number) cell).doubleValue() + 0.0, ((Number) operand).doubleValue() + 0.0)
                : Rows.compare(cell, operand);
        return switch (op) {
            case LESS -> order < 0;
            case LESS_EQUAL -> order <= 0;
            case EQUAL -> order == 0;
            case GREATER_EQUAL -> order >= 0;
            case GREATER -> order > 0;
        };
    }
}
