package puku.bench;

import static org.apache.kudu.client.KuduPredicate.ComparisonOp.EQUAL;
import static org.apache.kudu.client.KuduPredicate.ComparisonOp.GREATER_EQUAL;
import static org.apache.kudu.client.KuduPredicate.ComparisonOp.LESS;
import static org.apache.kudu.client.KuduPredicate.ComparisonOp.LESS_EQUAL;

import org.apache.kudu.client.KuduClient;
import org.apache.kudu.client.KuduException;
import org.apache.kudu.client.KuduPredicate;
import org.apache.kudu.client.KuduPredicate.ComparisonOp;
import org.apache.kudu.client.KuduScanner.KuduScannerBuilder;
import org.apache.kudu.client.KuduTable;
import org.apache.kudu.client.RowResult;

import java.math.BigDecimal;
import java.sql.Date;
import java.time.LocalDate;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/** The reads of lineitem. */
record Queries(KuduClient client, KuduTable table) {
    private static final LocalDate Q6_FROM = LocalDate.of(1994, 1, 1);
    private static final LocalDate Q6_UNTIL = LocalDate.of(1995, 1, 1);

    String q6() throws KuduException {
        KuduScannerBuilder scan = select("extendedprice", "discount", "quantity")
                .addPredicate(where("shipdate", GREATER_EQUAL, Date.valueOf(Q6_FROM)))
                .addPredicate(where("shipdate", LESS, Date.valueOf(Q6_UNTIL)))
                .addPredicate(where("discount", GREATER_EQUAL, BigDecimal.valueOf(5, 2)))
                .addPredicate(where("discount", LESS_EQUAL, BigDecimal.valueOf(7, 2)))
                .addPredicate(where("quantity", LESS, BigDecimal.valueOf(2400, 2)));
        long[] revenue = {0};
        long rows =
                Tables.scan(scan, row -> revenue[0] += Tables.cents(row, 0) * Tables.cents(row, 1));
        return q6Answer(rows, revenue[0]);
    }

    static boolean q6Takes(Item item) {
        return item.discount() >= 5
                && item.discount() <= 7
                && item.quantity() < 2400
                && item.shipDate() >= Q6_FROM.toEpochDay()
                && item.shipDate() < Q6_UNTIL.toEpochDay();
    }

    /** What {@link #q6} should give. */
    static String q6Of(Contents contents) {
        long rows = 0;
        long revenue = 0;
        for (int row = 0; row < contents.rows(); row++) {
            Item item = contents.values(row);
            if (q6Takes(item)) {
                rows++;
                revenue += item.price() * item.discount();
            }
        }
        return q6Answer(rows, revenue);
    }

    KuduScannerBuilder q1Scan() {
        return select(
                        "returnflag",
                        "linestatus",
                        "quantity",
                        "extendedprice",
                        "discount",
                        "tax",
                        "shipdate")
                .addPredicate(where("shipdate", LESS_EQUAL, Date.valueOf("1998-09-02")));
    }

    String q1() throws KuduException {
        long[][] groups = new long[128 * 128][];
        long rows = Tables.scan(q1Scan(), row -> {
            int group = row.getString(0).charAt(0) * 128 + row.getString(1).charAt(0);
            if (groups[group] == null) {
                groups[group] = new long[2];
            }
            groups[group][0] += Tables.cents(row, 2);
            groups[group][1] += Tables.cents(row, 3)
                    * (100 - Tables.cents(row, 4))
                    * (100 + Tables.cents(row, 5));
        });
        Map<String, String> sums = new TreeMap<>();
        for (int i = 0; i < groups.length; i++) {
            if (groups[i] != null) {
                sums.put(
                        "" + (char) (i / 128) + (char) (i % 128),
                        groups[i][0] + " " + groups[i][1]);
            }
        }
        return rows + " rows, " + sums;
    }

    /** Whole rows, each tablet's in key order. */
    KuduScannerBuilder orderedScan() {
        return client.newScannerBuilder(table).setFaultTolerant(true);
    }

    /** The answer depends on the order. */
    String ordered() throws KuduException {
        long[] hash = {0};
        long rows = Tables.scan(
                orderedScan(),
                row -> hash[0] =
                        Tables.mix(hash[0] + row.getLong(0) * 8 + row.getInt(1)) + row.getLong(2));
        return Tables.checksum(rows, hash[0]);
    }

    String count() throws KuduException {
        return Tables.drain(select("linenumber"));
    }

    RowResult lookUp(Item key) throws KuduException {
        return Tables.onlyRow(client.newScannerBuilder(table)
                .addPredicate(where("orderkey", EQUAL, key.orderKey()))
                .addPredicate(where("linenumber", EQUAL, key.lineNumber())));
    }

    private static String q6Answer(long rows, long revenue) {
        return rows + " rows, revenue " + BigDecimal.valueOf(revenue, 4);
    }

    private KuduScannerBuilder select(String... columns) {
        return client.newScannerBuilder(table).setProjectedColumnNames(List.of(columns));
    }

    private KuduPredicate where(String column, ComparisonOp op, Object value) {
        return KuduPredicate.newComparisonPredicate(table.getSchema().getColumn(column), op, value);
    }
}
