package puku.differential;

import org.apache.kudu.Type;
import org.apache.kudu.client.AsyncKuduScanner.ReadMode;
import org.apache.kudu.client.AsyncKuduScanner.RowDataFormat;

import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Counts what the trials did, so that a generator that has gone blunt fails the test. */
final class Coverage {
    private final Map<String, Map<String, Integer>> counts = new TreeMap<>();

    Coverage() {
        expect("steps", (Object[]) Trial.Step.values());
        expect("tables with", (Object[]) Blueprint.Feature.values());
        expect("creates", Side.OK, "Invalid argument");
        expect("accepted writes", (Object[]) Batch.Kind.values());
        expect(
                "row outcomes",
                Side.OK,
                "Already present",
                "Not found",
                "Invalid argument",
                "Immutable");
        expect("alters", Side.OK, "Already present", "Not found", "Invalid argument");
        expect("accepted alters", (Object[]) Alter.Kind.values());
        expect("soft deletes", Side.OK);
        expect("recalls", Side.OK);
        expect("scans that found rows", (Object[]) Scan.Feature.values());
        expect("scans that found rows", (Object[]) ReadMode.values());
        expect("scans that found rows", (Object[]) RowDataFormat.values());
        expect("filters that found rows", (Object[]) Filter.Kind.values());
        expect(
                "filters that found rows",
                Stream.of(Type.values()).map(Type::name).toArray());
        expect("diff scans that found", "live rows", "deleted rows");
        expect("scans judged by", "Kudu and the model");
    }

    synchronized void count(String group, Object what) {
        add(group, what, 1);
    }

    synchronized List<String> gaps() {
        return counts.entrySet().stream()
                .flatMap(group -> group.getValue().entrySet().stream()
                        .filter(count -> count.getValue() == 0)
                        .map(count -> group.getKey() + " " + count.getKey()))
                .toList();
    }

    @Override
    public synchronized String toString() {
        return counts.entrySet().stream()
                .map(group -> group.getKey() + ": " + group.getValue())
                .collect(Collectors.joining("\n"));
    }

    private void expect(String group, Object... kinds) {
        Stream.of(kinds).forEach(kind -> add(group, kind, 0));
    }

    private void add(String group, Object what, int amount) {
        counts.computeIfAbsent(group, name -> new TreeMap<>())
                .merge(what.toString(), amount, Integer::sum);
    }
}
