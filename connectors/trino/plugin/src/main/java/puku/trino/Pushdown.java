package puku.trino;

import io.trino.spi.connector.Assignment;
import io.trino.spi.connector.ColumnHandle;
import io.trino.spi.connector.ConnectorTableHandle;
import io.trino.spi.connector.Constraint;
import io.trino.spi.connector.ConstraintApplicationResult;
import io.trino.spi.connector.ProjectionApplicationResult;
import io.trino.spi.connector.SortItem;
import io.trino.spi.expression.Call;
import io.trino.spi.expression.ConnectorExpression;
import io.trino.spi.expression.Constant;
import io.trino.spi.expression.StandardFunctions;
import io.trino.spi.expression.Variable;
import io.trino.spi.predicate.Domain;
import io.trino.spi.predicate.TupleDomain;
import io.trino.spi.type.BigintType;

import org.apache.kudu.ColumnSchema;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** The optimizer's offers of work. Each is declined if taking it would change nothing. */
final class Pushdown {
    private Pushdown() {}

    static Optional<ConstraintApplicationResult<ConnectorTableHandle>> filter(
            PukuTable table, Constraint constraint) {
        if (!table.givesAllRows() || constraint.getSummary().isNone()) {
            return Optional.empty();
        }
        TupleDomain<PukuColumn> enforced = table.enforced();
        TupleDomain<PukuColumn> hints = table.hints();
        Map<ColumnHandle, Domain> left = new HashMap<>();
        for (var entry : constraint.getSummary().getDomains().orElseThrow().entrySet()) {
            TupleDomain<PukuColumn> one = Filters.onStoredColumns(
                    TupleDomain.withColumnDomains(Map.of(entry.getKey(), entry.getValue())));
            if (entry.getKey() instanceof PukuColumn
                    && Filters.canEnforce(enforced.intersect(one))) {
                enforced = enforced.intersect(one);
            } else {
                hints = hints.intersect(one);
                left.put(entry.getKey(), entry.getValue());
            }
        }
        PukuTable filtered = table.withFilter(enforced, hints);
        if (filtered.equals(table)) {
            return Optional.empty();
        }
        return Optional.of(new ConstraintApplicationResult<>(
                filtered, TupleDomain.withColumnDomains(left), constraint.getExpression(), false));
    }

    /** Takes columns, products of them, and the casts to a wider integer that Trino puts inside every sum. */
    static Optional<ProjectionApplicationResult<ConnectorTableHandle>> projection(
            PukuTable table,
            List<ConnectorExpression> projections,
            Map<String, ColumnHandle> inputs) {
        if (table.groupBy().isPresent()) {
            return Optional.empty();
        }
        Map<ColumnHandle, Assignment> outputs = new LinkedHashMap<>();
        List<ConnectorExpression> rewritten = new ArrayList<>();
        for (ConnectorExpression projection : projections) {
            rewritten.add(rewrite(projection, inputs, outputs));
        }
        PukuTable projected = table.withColumns(outputs.keySet().stream()
                .filter(PukuColumn.class::isInstance)
                .map(PukuColumn.class::cast)
                .sorted(Comparator.comparing(column -> column.name() + column.type()))
                .toList());
        boolean hasNewProduct = outputs.keySet().stream()
                .anyMatch(
                        column -> column instanceof ProductColumn && !inputs.containsValue(column));
        if (rewritten.contains(null) || (projected.equals(table) && !hasNewProduct)) {
            return Optional.empty();
        }
        return Optional.of(new ProjectionApplicationResult<>(
                projected, rewritten, List.copyOf(outputs.values()), false));
    }

    /** Splits give their rows in the order of the key, so their first hold the table's first. */
    static boolean followsKey(
            PukuTable table,
            List<ColumnSchema> key,
            List<SortItem> order,
            Map<String, ColumnHandle> inputs) {
        Iterator<ColumnSchema> varying = key.stream()
                .filter(column -> !isFixed(table, PukuColumn.of(column)))
                .iterator();
        for (SortItem item : order) {
            if (!(inputs.get(item.getName()) instanceof PukuColumn column)) {
                return false;
            } else if (isFixed(table, column) || !varying.hasNext()) {
                continue;
            } else if (!item.getSortOrder().isAscending()
                    || !varying.next().getName().equals(column.name())) {
                return false;
            }
        }
        return true;
    }

    static Optional<PukuTable> limit(PukuTable table, long rows) {
        return table.groupBy().isEmpty() && rows < table.limit().orElse(Long.MAX_VALUE)
                ? Optional.of(table.withLimit(rows))
                : Optional.empty();
    }

    private static boolean isFixed(PukuTable table, PukuColumn column) {
        Domain domain = table.enforced().getDomains().orElse(Map.of()).get(column);
        return domain != null && domain.isSingleValue();
    }

    /** Null for an expression of a kind that is not known here. */
    private static ConnectorExpression rewrite(
            ConnectorExpression expression,
            Map<String, ColumnHandle> inputs,
            Map<ColumnHandle, Assignment> outputs) {
        ColumnHandle column = expression instanceof Variable variable
                ? inputs.get(variable.getName())
                : Products.of(expression, inputs)
                        .map(ColumnHandle.class::cast)
                        .orElseGet(() -> widened(expression, inputs));
        if (column != null) {
            Assignment output = outputs.computeIfAbsent(
                    column, key -> new Assignment("c" + outputs.size(), key, expression.getType()));
            return new Variable(output.getVariable(), output.getType());
        } else if (expression instanceof Call call) {
            List<ConnectorExpression> arguments = new ArrayList<>();
            call.getArguments()
                    .forEach(argument -> arguments.add(rewrite(argument, inputs, outputs)));
            return arguments.contains(null)
                    ? null
                    : new Call(call.getType(), call.getFunctionName(), arguments);
        }
        return expression instanceof Constant ? expression : null;
    }

    private static PukuColumn widened(
            ConnectorExpression expression, Map<String, ColumnHandle> inputs) {
        if (expression instanceof Call cast
                && cast.getFunctionName().equals(StandardFunctions.CAST_FUNCTION_NAME)
                && cast.getType() == BigintType.BIGINT
                && cast.getArguments().getFirst() instanceof Variable variable
                && inputs.get(variable.getName()) instanceof PukuColumn column
                && Types.isInteger(column.type())) {
            return column.readAs(cast.getType());
        }
        return null;
    }
}
