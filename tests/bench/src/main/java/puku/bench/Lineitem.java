package puku.bench;

import static org.apache.kudu.client.KuduPredicate.ComparisonOp.GREATER_EQUAL;
import static org.apache.kudu.client.KuduPredicate.ComparisonOp.LESS;
import static org.apache.kudu.client.KuduPredicate.ComparisonOp.LESS_EQUAL;

import io.trino.tpch.LineItem;
import io.trino.tpch.LineItemGenerator;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.ColumnSchema.ColumnSchemaBuilder;
import org.apache.kudu.ColumnSchema.CompressionAlgorithm;
import org.apache.kudu.Type;
import org.apache.kudu.client.KuduClient;
import org.apache.kudu.client.KuduException;
import org.apache.kudu.client.KuduPredicate;
import org.apache.kudu.client.KuduPredicate.ComparisonOp;
import org.apache.kudu.client.KuduScanner.KuduScannerBuilder;
import org.apache.kudu.client.KuduTable;
import org.apache.kudu.client.Operation;
import org.apache.kudu.client.PartialRow;
import org.apache.kudu.client.RowResult;
import org.apache.kudu.util.DateUtil;
import org.apache.kudu.util.DecimalUtil;

import java.math.BigDecimal;
import java.sql.Date;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.TreeMap;
import java.util.concurrent.Callable;

/** TPC-H's lineitem table: a load, random upserts, and the scans of queries 6 and 1. */
final class Lineitem {
    private static final List<ColumnSchema> COLUMNS = List.of(
            new ColumnSchemaBuilder("orderkey", Type.INT64).key(true).build(),
            new ColumnSchemaBuilder("linenumber", Type.INT32).key(true).build(),
            column("partkey", Type.INT64),
            column("suppkey", Type.INT64),
            decimal("quantity"),
            decimal("extendedprice"),
            decimal("discount"),
            decimal("tax"),
            column("returnflag", Type.STRING),
            column("linestatus", Type.STRING),
            column("shipdate", Type.DATE),
            column("commitdate", Type.DATE),
            column("receiptdate", Type.DATE),
            column("shipinstruct", Type.STRING),
            column("shipmode", Type.STRING),
            new ColumnSchemaBuilder("comment", Type.STRING)
                    .compressionAlgorithm(CompressionAlgorithm.LZ4)
                    .build());

    private final KuduClient client;
    private final KuduTable table;
    private final List<LineItem> items = new ArrayList<>();

    Lineitem(KuduClient client, double scale) throws KuduException {
        this.client = client;
        table = Tables.create(client, "lineitem", COLUMNS);
        new LineItemGenerator(scale, 1, 1).forEach(items::add);
    }

    Map<String, Callable<String>> steps() {
        return Map.of(
                "load", this::load,
                "upsert", this::upsert,
                "q6", this::q6,
                "q1", this::q1,
                "checksum", () -> Tables.checksum(client, table));
    }

    private String load() throws KuduException {
        return Tables.write(
                client, items.size(), i -> fill(table.newInsert(), items.get(i), items.get(i)));
    }

    /** Half of the rows each take all the values of some other row, so that each one changes. */
    private String upsert() throws KuduException {
        SplittableRandom random = new SplittableRandom(1);
        int rows = items.size();
        int[] targets = Tables.sample(random, rows / 2, rows);
        return Tables.write(client, targets.length, i -> {
            int other = (targets[i] + random.nextInt(1, rows)) % rows;
            return fill(table.newUpsert(), items.get(targets[i]), items.get(other));
        });
    }

    private String q6() throws KuduException {
        KuduScannerBuilder scan = select("extendedprice", "discount", "quantity")
                .addPredicate(where("shipdate", GREATER_EQUAL, Date.valueOf("1994-01-01")))
                .addPredicate(where("shipdate", LESS, Date.valueOf("1995-01-01")))
                .addPredicate(where("discount", GREATER_EQUAL, cents(5)))
                .addPredicate(where("discount", LESS_EQUAL, cents(7)))
                .addPredicate(where("quantity", LESS, cents(2400)));
        long[] revenue = {0};
        long rows = Tables.scan(scan, row -> revenue[0] += cents(row, 0) * cents(row, 1));
        return rows + " rows, revenue " + BigDecimal.valueOf(revenue[0], 4);
    }

    private String q1() throws KuduException {
        KuduScannerBuilder scan = select(
                        "returnflag",
                        "linestatus",
                        "quantity",
                        "extendedprice",
                        "discount",
                        "tax",
                        "shipdate")
                .addPredicate(where("shipdate", LESS_EQUAL, Date.valueOf("1998-09-02")));
        Map<String, long[]> groups = new TreeMap<>();
        long rows = Tables.scan(scan, row -> {
            String group = row.getString(0) + row.getString(1);
            long[] sums = groups.computeIfAbsent(group, unused -> new long[2]);
            sums[0] += cents(row, 2);
            sums[1] += cents(row, 3) * (100 - cents(row, 4)) * (100 + cents(row, 5));
        });
        StringBuilder answer = new StringBuilder(rows + " rows");
        groups.forEach(
                (group, sums) -> answer.append(", " + group + " " + sums[0] + " " + sums[1]));
        return answer.toString();
    }

    private static Operation fill(Operation operation, LineItem key, LineItem values) {
        PartialRow row = operation.getRow();
        row.addLong(0, key.getOrderKey());
        row.addInt(1, key.getLineNumber());
        row.addLong(2, values.getPartKey());
        row.addLong(3, values.getSupplierKey());
        row.addDecimal(4, cents(values.getQuantity() * 100));
        row.addDecimal(5, cents(values.getExtendedPriceInCents()));
        row.addDecimal(6, cents(values.getDiscountPercent()));
        row.addDecimal(7, cents(values.getTaxPercent()));
        row.addString(8, values.getReturnFlag());
        row.addString(9, values.getStatus());
        row.addDate(10, DateUtil.epochDaysToSqlDate(values.getShipDate()));
        row.addDate(11, DateUtil.epochDaysToSqlDate(values.getCommitDate()));
        row.addDate(12, DateUtil.epochDaysToSqlDate(values.getReceiptDate()));
        row.addString(13, values.getShipInstructions());
        row.addString(14, values.getShipMode());
        row.addString(15, values.getComment());
        return operation;
    }

    private KuduScannerBuilder select(String... columns) {
        return client.newScannerBuilder(table).setProjectedColumnNames(List.of(columns));
    }

    private KuduPredicate where(String column, ComparisonOp op, Object value) {
        return KuduPredicate.newComparisonPredicate(table.getSchema().getColumn(column), op, value);
    }

    private static BigDecimal cents(long count) {
        return BigDecimal.valueOf(count, 2);
    }

    private static long cents(RowResult row, int column) {
        return row.getDecimal(column).movePointRight(2).longValueExact();
    }

    private static ColumnSchema column(String name, Type type) {
        return new ColumnSchemaBuilder(name, type).build();
    }

    private static ColumnSchema decimal(String name) {
        return new ColumnSchemaBuilder(name, Type.DECIMAL)
                .typeAttributes(DecimalUtil.typeAttributes(12, 2))
                .build();
    }
}
