package puku.spark;

import org.apache.kudu.client.KuduTable;
import org.apache.spark.sql.connector.expressions.filter.Predicate;

import puku.client.Scan;
import puku.client.layout.Bounds;
import puku.client.layout.Partitioning;

import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;

/** What the servers test, which may let more rows pass than its predicates do. It is immutable. */
final class Filter implements Serializable {
    private static final long serialVersionUID = 1;

    /** Each alternative is a scan of its own, and those of several columns multiply. */
    private static final int MAX_BRANCHES = 16;

    /** Of the 100,000 values that a scan may list. */
    private static final int MAX_PARTS = 50_000;

    private final Shape shape;
    private final TreeMap<String, Domain> wanted;
    private final TreeMap<String, Domain> tested = new TreeMap<>();

    /** Lets every row pass. */
    Filter(Shape shape) {
        this(shape, Map.of());
    }

    private Filter(Shape shape, Map<String, Domain> wanted) {
        this.shape = shape;
        this.wanted = new TreeMap<>(wanted);
        int branches = MAX_BRANCHES;
        int parts = MAX_PARTS;
        for (Map.Entry<String, Domain> entry : this.wanted.entrySet()) {
            Field field = shape.find(entry.getKey()).orElseThrow();
            Domain testable = entry.getValue().testable(field);
            for (Domain domain : List.of(testable, testable.span())) {
                int needed = domain.conditions(field).size();
                if (!domain.covers(Domain.ALL)
                        && needed <= branches
                        && domain.parts() <= Math.max(1, parts)) {
                    tested.put(field.name, domain);
                    branches /= needed;
                    parts -= domain.parts();
                    break;
                }
            }
        }
    }

    Filter and(Predicate... predicates) {
        TreeMap<String, Domain> narrower = new TreeMap<>(wanted);
        for (Predicate predicate : predicates) {
            Verdict.of(predicate, shape)
                    .ifPresent(verdict ->
                            narrower.merge(verdict.field.name, verdict.whenTrue, Domain::and));
        }
        return new Filter(shape, narrower);
    }

    /** Lets pass at least the keys that these rows begin with. */
    Filter around(List<Object[]> rows) {
        TreeMap<String, Domain> narrower = new TreeMap<>(wanted);
        for (int i = 0; i < shape.key.size(); i++) {
            List<Object> values = new ArrayList<>();
            for (Object[] row : rows) {
                values.add(row[i]);
            }
            narrower.merge(shape.key.get(i).name, Domain.of(values), Domain::and);
        }
        return new Filter(shape, narrower);
    }

    /** Whether the servers test its column at all. */
    boolean uses(Predicate predicate) {
        return Verdict.of(predicate, shape)
                .filter(verdict -> tested.containsKey(verdict.field.name))
                .isPresent();
    }

    /** Whether it is true of every row that passes. */
    boolean ensures(Predicate predicate) {
        return Verdict.of(predicate, shape)
                .filter(verdict -> verdict.whenTrue.covers(
                        tested.getOrDefault(verdict.field.name, Domain.ALL)))
                .isPresent();
    }

    boolean passesAll() {
        return tested.isEmpty();
    }

    /** The same rows as spans of ranges, if it tests just the table's one range column. */
    Optional<List<Bounds>> spans(KuduTable table) {
        List<String> columns = Partitioning.names(Bounds.columnsOf(table));
        if (columns.size() != 1 || !tested.keySet().equals(Set.copyOf(columns))) {
            return Optional.empty();
        }
        return shape.find(columns.get(0)).map(field -> tested.get(field.name).spans(table, field));
    }

    /** With no column selected. */
    Scan scan() {
        Scan scan = new Scan(shape.name);
        for (Map.Entry<String, Domain> entry : tested.entrySet()) {
            scan = scan.whereAny(
                    entry.getValue().conditions(shape.find(entry.getKey()).orElseThrow()));
        }
        return scan;
    }
}
