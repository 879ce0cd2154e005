package puku.differential;

import static org.junit.jupiter.api.Assertions.fail;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.IntFunction;

/** Compares answers, and fails with the first difference. */
final class Answers {
    private Answers() {}

    static void assertSame(List<?> expected, List<?> actual, IntFunction<String> what) {
        for (int i = 0; i < Math.max(expected.size(), actual.size()); i++) {
            Object want = i < expected.size() ? expected.get(i) : "nothing";
            Object got = i < actual.size() ? actual.get(i) : "nothing";
            if (!Objects.equals(want, got)) {
                fail(String.format(
                        "%s%n  expected (of %d) %s%n  but got  (of %d) %s",
                        what.apply(i),
                        expected.size(),
                        Values.show(want),
                        actual.size(),
                        Values.show(got)));
            }
        }
    }

    /** An unordered scan may return its rows in any order, and under a limit any of them. */
    static void assertAnswers(
            String store, Scan scan, List<List<Object>> matching, List<List<Object>> actual) {
        int count = Math.min(scan.limit, matching.size());
        if (scan.has(Scan.Feature.ORDERED)) {
            assertSame(
                    defined(scan, matching.subList(0, count)),
                    defined(scan, actual),
                    i -> store + " differs from the model in row " + i);
            return;
        }
        Map<List<Object>, Integer> left = new HashMap<>();
        matching.forEach(row -> left.merge(row, 1, Integer::sum));
        for (List<Object> row : actual) {
            if (left.merge(row, -1, Integer::sum) < 0) {
                fail(store + " returned a row that the model does not: " + Values.show(row));
            }
        }
        if (actual.size() != count) {
            List<Object> missing = matching.stream()
                    .filter(row -> left.get(row) > 0)
                    .findFirst()
                    .orElse(null);
            fail(String.format(
                    "%s returned %d rows, the model %d, such as %s",
                    store, actual.size(), count, Values.show(missing)));
        }
    }

    static boolean isDeleted(List<Object> change) {
        return (Boolean) change.get(change.size() - 1);
    }

    /** Of a row that a diff scan reports as deleted, only the key means anything. */
    private static List<List<Object>> defined(Scan scan, List<List<Object>> rows) {
        if (!scan.has(Scan.Feature.DIFF)) {
            return rows;
        }
        List<List<Object>> masked = new ArrayList<>();
        for (List<Object> row : rows) {
            List<Object> cells = new ArrayList<>(row);
            for (int i = 0; i < scan.columns.size() && isDeleted(row); i++) {
                cells.set(i, scan.columns.get(i).isKey() ? cells.get(i) : null);
            }
            masked.add(cells);
        }
        return masked;
    }
}
