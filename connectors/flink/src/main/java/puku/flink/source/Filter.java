package puku.flink.source;

import org.apache.flink.table.data.TimestampData;
import org.apache.flink.table.expressions.CallExpression;
import org.apache.flink.table.expressions.FieldReferenceExpression;
import org.apache.flink.table.expressions.ResolvedExpression;
import org.apache.flink.table.expressions.ValueLiteralExpression;
import org.apache.flink.table.functions.BuiltInFunctionDefinitions;
import org.apache.flink.table.functions.FunctionDefinition;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.table.types.logical.LogicalTypeFamily;
import org.apache.flink.table.types.logical.LogicalTypeRoot;
import org.apache.flink.table.types.logical.utils.LogicalTypeChecks;
import org.apache.kudu.ColumnSchema;
import org.apache.kudu.client.KuduTable;

import puku.client.Cells;
import puku.client.Condition;
import puku.client.PukuException;
import puku.flink.Columns;
import puku.flink.Types;
import puku.flink.Values;

import java.io.Serializable;
import java.math.BigDecimal;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** A part of a WHERE that the servers can apply, in a form that travels with the job. */
final class Filter implements Serializable {
    private static final long serialVersionUID = 1;
    private static final int MAX_VALUES = 10_000;

    private enum Test {
        IS_NULL,
        IS_NOT_NULL,
        IN,
        BELOW,
        AT_MOST,
        AT_LEAST,
        ABOVE
    }

    private static final Map<FunctionDefinition, Test> TESTS = Map.of(
            BuiltInFunctionDefinitions.IS_NULL, Test.IS_NULL,
            BuiltInFunctionDefinitions.IS_NOT_NULL, Test.IS_NOT_NULL,
            BuiltInFunctionDefinitions.EQUALS, Test.IN,
            BuiltInFunctionDefinitions.LESS_THAN, Test.BELOW,
            BuiltInFunctionDefinitions.LESS_THAN_OR_EQUAL, Test.AT_MOST,
            BuiltInFunctionDefinitions.GREATER_THAN_OR_EQUAL, Test.AT_LEAST,
            BuiltInFunctionDefinitions.GREATER_THAN, Test.ABOVE);
    private static final Map<Test, Test> MIRRORED = Map.of(
            Test.IN, Test.IN,
            Test.BELOW, Test.ABOVE,
            Test.AT_MOST, Test.AT_LEAST,
            Test.AT_LEAST, Test.AT_MOST,
            Test.ABOVE, Test.BELOW);

    private final String column;
    private final Test test;
    private final Serializable[] values;

    private Filter(String column, Test test, Serializable... values) {
        this.column = column;
        this.test = test;
        this.values = values;
    }

    /** Null unless the servers would keep every row that Flink keeps. */
    static Filter of(ResolvedExpression expression, KuduTable table) {
        if (expression instanceof FieldReferenceExpression) {
            ColumnSchema column = column(expression, table);
            return column == null ? null : new Filter(column.getName(), Test.IN, true);
        } else if (!(expression instanceof CallExpression)) {
            return null;
        }
        FunctionDefinition function = ((CallExpression) expression).getFunctionDefinition();
        List<ResolvedExpression> operands = expression.getResolvedChildren();
        Test test = TESTS.get(function);
        if (function.equals(BuiltInFunctionDefinitions.OR)) {
            return union(operands, table);
        } else if (test == Test.IS_NULL || test == Test.IS_NOT_NULL) {
            ColumnSchema column = column(operands.get(0), table);
            return column == null ? null : new Filter(column.getName(), test);
        } else if (test == null) {
            return null;
        }
        return operands.get(0) instanceof ValueLiteralExpression
                ? comparison(operands.get(1), MIRRORED.get(test), operands.get(0), table)
                : comparison(operands.get(0), test, operands.get(1), table);
    }

    Condition toCondition(KuduTable table) {
        ColumnSchema found = Columns.find(table, column);
        switch (test) {
            case IS_NULL:
                return Condition.isNull(found);
            case IS_NOT_NULL:
                return Condition.isNotNull(found);
            case IN:
                return Condition.in(found, List.of(values));
            case BELOW:
            case AT_MOST:
                return Condition.range(found, null, false, values[0], test == Test.AT_MOST);
            default:
                return Condition.range(found, values[0], test == Test.AT_LEAST, null, false);
        }
    }

    /** The planner writes IN as an OR of equalities. */
    private static Filter union(List<ResolvedExpression> alternatives, KuduTable table) {
        List<Serializable> values = new ArrayList<>();
        String column = null;
        for (ResolvedExpression alternative : alternatives) {
            Filter one = of(alternative, table);
            if (one == null
                    || one.test != Test.IN
                    || (column != null && !column.equals(one.column))) {
                return null;
            }
            column = one.column;
            values.addAll(List.of(one.values));
        }
        return values.size() > MAX_VALUES
                ? null
                : new Filter(column, Test.IN, values.toArray(new Serializable[0]));
    }

    private static Filter comparison(
            ResolvedExpression field, Test test, ResolvedExpression literal, KuduTable table) {
        ColumnSchema column = column(field, table);
        if (column == null || !(literal instanceof ValueLiteralExpression)) {
            return null;
        }
        LogicalType type = field.getOutputDataType().getLogicalType();
        Serializable cell = cell(column, type, (ValueLiteralExpression) literal);
        if (cell == null || !fits(column, cell)) {
            return null;
        } else if (test != Test.IN
                && cell instanceof Double
                && literal.getOutputDataType().getLogicalType().is(LogicalTypeRoot.DECIMAL)) {
            // Against a decimal, Flink has NaN above everything and -0 below 0.
            return test == Test.BELOW || test == Test.AT_MOST
                    ? new Filter(column.getName(), Test.AT_MOST, cell)
                    : null;
        }
        return new Filter(column.getName(), test, cell);
    }

    /** Null for anything else, such as metadata. */
    private static ColumnSchema column(ResolvedExpression field, KuduTable table) {
        String name = field instanceof FieldReferenceExpression
                ? ((FieldReferenceExpression) field).getName()
                : null;
        return name != null && table.getSchema().hasColumn(name)
                ? table.getSchema().getColumn(name)
                : null;
    }

    /** Null where Flink would round either side before it compares them. */
    private static Serializable cell(
            ColumnSchema column, LogicalType type, ValueLiteralExpression literal) {
        LogicalType given = literal.getOutputDataType().getLogicalType();
        switch (column.getType()) {
            case BOOL:
                return literal.getValueAs(Boolean.class).orElse(null);
            case INT8:
            case INT16:
            case INT32:
            case INT64:
                return given.is(LogicalTypeFamily.INTEGER_NUMERIC)
                        ? literal.getValueAs(Number.class)
                                .map(Number::longValue)
                                .orElse(null)
                        : null;
            case DECIMAL:
                return given.is(LogicalTypeFamily.EXACT_NUMERIC)
                        ? literal.getValueAs(Number.class)
                                .map(number -> new BigDecimal(number.toString()))
                                .orElse(null)
                        : null;
            case DOUBLE:
                return literal.getValueAs(Number.class)
                        .filter(number -> !(number instanceof Float))
                        .map(Number::doubleValue)
                        .filter(Double::isFinite)
                        .orElse(null);
            case DATE:
                return given.is(LogicalTypeRoot.DATE)
                        ? literal.getValueAs(LocalDate.class)
                                .map(LocalDate::toEpochDay)
                                .orElse(null)
                        : null;
            case UNIXTIME_MICROS:
                return type.is(LogicalTypeRoot.TIMESTAMP_WITHOUT_TIME_ZONE)
                                && given.is(LogicalTypeRoot.TIMESTAMP_WITHOUT_TIME_ZONE)
                                && LogicalTypeChecks.getPrecision(type) >= Types.TIMESTAMP_DIGITS
                        ? literal.getValueAs(LocalDateTime.class)
                                .map(Filter::micros)
                                .orElse(null)
                        : null;
            case STRING:
            case VARCHAR:
                return literal.getValueAs(String.class).orElse(null);
            case BINARY:
                return literal.getValueAs(byte[].class).orElse(null);
            default:
                return null;
        }
    }

    private static Long micros(LocalDateTime time) {
        TimestampData data = TimestampData.fromLocalDateTime(time);
        return data.getNanoOfMillisecond() % 1000 == 0 ? (Long) Values.toCell(data) : null;
    }

    private static boolean fits(ColumnSchema column, Object cell) {
        try {
            Cells.encode(column, cell);
            return true;
        } catch (PukuException e) {
            return false;
        }
    }
}
