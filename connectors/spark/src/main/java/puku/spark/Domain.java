package puku.spark;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.client.KuduTable;

import puku.client.Cells;
import puku.client.Condition;
import puku.client.layout.Bounds;

import java.io.Serializable;
import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.NavigableSet;
import java.util.TreeSet;
import java.util.function.BinaryOperator;

/**
 * A set of one column's values, in Spark's order: NaN is the highest and equals itself, and -0
 * equals 0. It is immutable.
 *
 * <p>The cuts ascend. Values are outside up to the first, inside up to the second, and so on.
 */
final class Domain implements Serializable {
    private static final long serialVersionUID = 1;
    private static final Cut BOTTOM = new Cut(null, false);
    private static final Cut TOP = new Cut(null, true);

    static final Domain NONE = new Domain(List.of(), false);
    static final Domain NULL = new Domain(List.of(), true);
    static final Domain NOT_NULL = new Domain(List.of(BOTTOM, TOP), false);
    static final Domain ALL = NOT_NULL.or(NULL);

    private final ArrayList<Cut> cuts;
    private final boolean hasNull;

    private Domain(List<Cut> cuts, boolean hasNull) {
        this.cuts = new ArrayList<>(cuts);
        this.hasNull = hasNull;
    }

    static Domain of(Collection<Object> values) {
        NavigableSet<Object> distinct = new TreeSet<>(Cells::compare);
        distinct.addAll(values);
        List<Cut> cuts = new ArrayList<>();
        for (Object value : distinct) {
            cuts.add(new Cut(value, false));
            cuts.add(Cut.above(value));
        }
        return new Domain(cuts, false);
    }

    static Domain below(Object value, boolean withIt) {
        return new Domain(
                List.of(BOTTOM, withIt ? Cut.above(value) : new Cut(value, false)), false);
    }

    Domain and(Domain other) {
        return combine(other, Boolean::logicalAnd);
    }

    Domain or(Domain other) {
        return combine(other, Boolean::logicalOr);
    }

    Domain without(Domain other) {
        return combine(other, (mine, theirs) -> mine && !theirs);
    }

    /** From the lowest value to the highest. */
    Domain span() {
        return cuts.isEmpty()
                ? this
                : new Domain(List.of(cuts.get(0), cuts.get(cuts.size() - 1)), hasNull);
    }

    /** The least set around this one that the servers can test for: no comparison finds NaN. */
    Domain testable(Field field) {
        boolean hasNaN =
                field.isReal() && !cuts.isEmpty() && cuts.get(cuts.size() - 1).value == null;
        return hasNaN ? or(NOT_NULL) : this;
    }

    boolean covers(Domain other) {
        Domain rest = other.without(this);
        return rest.cuts.isEmpty() && !rest.hasNull;
    }

    /** How many values and ranges it is made of. */
    int parts() {
        return cuts.size() / 2;
    }

    /** Of a testable domain. They are disjoint, and there is at least one. */
    List<Condition> conditions(Field field) {
        ColumnSchema column = field.column();
        List<Condition> conditions = new ArrayList<>();
        List<Object> points = new ArrayList<>();
        for (int i = 0; i < cuts.size(); i += 2) {
            Cut low = cuts.get(i);
            Cut high = cuts.get(i + 1);
            if (low.value == null && high.value == null) {
                conditions.add(Condition.isNotNull(column));
            } else if (low.value != null
                    && high.value != null
                    && Cells.compare(low.value, high.value) == 0) {
                points.add(low.value);
            } else {
                Object upper = isNaN(high.value) ? null : high.value;
                conditions.add(
                        Condition.range(column, low.value, !low.isAbove, upper, high.isAbove));
            }
        }
        if (hasNull && field.isNullable) {
            conditions.add(Condition.isNull(column));
        }
        if (!points.isEmpty() || conditions.isEmpty()) {
            conditions.add(Condition.in(column, points));
        }
        return conditions;
    }

    /** Of the table's one range column. INVALID if that cannot hold one of the bounds. */
    List<Bounds> spans(KuduTable table, Field field) {
        List<Bounds> spans = new ArrayList<>();
        for (int i = 0; i < cuts.size(); i += 2) {
            spans.add(Bounds.of(table, cuts.get(i).next(field), cuts.get(i + 1).next(field)));
        }
        return spans;
    }

    private Domain combine(Domain other, BinaryOperator<Boolean> isInside) {
        List<Cut> merged = new ArrayList<>();
        int mine = 0;
        int theirs = 0;
        while (mine < cuts.size() || theirs < other.cuts.size()) {
            int order;
            if (mine == cuts.size() || theirs == other.cuts.size()) {
                order = mine == cuts.size() ? 1 : -1;
            } else {
                order = cuts.get(mine).compare(other.cuts.get(theirs));
            }
            Cut cut = order <= 0 ? cuts.get(mine) : other.cuts.get(theirs);
            mine += order <= 0 ? 1 : 0;
            theirs += order >= 0 ? 1 : 0;
            if (isInside.apply(mine % 2 == 1, theirs % 2 == 1) != (merged.size() % 2 == 1)) {
                merged.add(cut);
            }
        }
        return new Domain(merged, isInside.apply(hasNull, other.hasNull));
    }

    private static boolean isNaN(Object value) {
        return (value instanceof Float || value instanceof Double)
                && Double.isNaN(((Number) value).doubleValue());
    }

    /** Just below or above a value, or without one, below or above them all. */
    private static final class Cut implements Serializable {
        private static final long serialVersionUID = 1;

        final Object value;
        final boolean isAbove;

        Cut(Object value, boolean isAbove) {
            this.value = value;
            this.isAbove = isAbove;
        }

        static Cut above(Object value) {
            return isNaN(value) ? TOP : new Cut(value, true);
        }

        /** Of a key column: the least value above the cut, or null at either end. */
        Object next(Field field) {
            if (value == null || !isAbove) {
                return value;
            } else if (value instanceof byte[]) {
                return Arrays.copyOf((byte[]) value, ((byte[]) value).length + 1);
            } else if (value instanceof BigDecimal) {
                return ((BigDecimal) value).add(BigDecimal.valueOf(1, field.scale));
            } else if ((Long) value == Long.MAX_VALUE) {
                throw Errors.invalid("no bound is above %s", value);
            }
            return (Long) value + 1;
        }

        int compare(Cut other) {
            int order = value == null || other.value == null
                    ? Integer.compare(end(), other.end())
                    : Cells.compare(value, other.value);
            return order != 0 ? order : Boolean.compare(isAbove, other.isAbove);
        }

        private int end() {
            if (value != null) {
                return 0;
            }
            return isAbove ? 1 : -1;
        }
    }
}
