package puku.differential;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.Schema;
import org.apache.kudu.client.KuduException;
import org.apache.kudu.client.KuduTable;
import org.apache.kudu.client.PartialRow;
import org.apache.kudu.client.Partition;
import org.apache.kudu.client.Status;

import java.util.List;
import java.util.Optional;

/**
 * Every place where Kudu 1.18.0 is not the judge. The constants are counted as they strike. Steps
 * that would ruin Kudu's table or server are never drawn: those that the methods describe; adding a
 * column with an empty name, which aborts its master; inclusive upper or exclusive lower bounds
 * beside per-range hash schemas, which it ignores or refuses; and a recall under a name in use,
 * which it refuses and yet carries out. Where no model can stand in, KuduFaultsTest holds Puku to
 * the right answer.
 */
enum KuduFault {
    /** It can crash the tablet server, so only Puku gets it. The model judges. */
    DIFF_SCAN_AFTER_AN_ALTER,

    /**
     * Kudu reports a row that was written with the values it had, and Puku by design does not. Such
     * rows are taken out of Kudu's answer, which needs whole rows and no limit. The model judges.
     */
    DIFF_SCAN_OF_PART_OF_THE_ROWS,

    /** Kudu takes NaN to be equal to every number, so "= 1.0" finds it. The model judges. */
    COMPARISON_WITH_NAN,

    /**
     * The client throws if a scan's key bounds and its predicates on the range columns contradict
     * each other. Neither store hears of the scan.
     */
    CLIENT_CANNOT_PLAN_SCAN,

    /**
     * To make a bound inclusive or exclusive, Kudu steps its last column, and uses the wrong type
     * if that is an unset timestamp. Puku is not asked, since it would accept the range.
     */
    STEPS_UNSET_BOUND_AS_ANOTHER_TYPE,

    /**
     * Kudu flushes when a column changes. If no old non-key column is left by then, it loses the
     * rows in memory that were deleted and inserted again, or aborts. So it is made to flush before
     * such an alter, and where it cannot, neither store gets the alter.
     */
    LOSES_REINSERTED_ROWS,

    /**
     * Once it has COMPACTION_SETTING, Kudu refuses to change any setting, because it cannot parse
     * the value that it stored. Puku is not asked, since it would accept the change.
     */
    CANNOT_READ_ITS_OWN_SETTING;

    /** Kudu overwrites it on a soft delete and on a recall. Puku keeps what the user set. */
    static final String COMPACTION_SETTING = "kudu.table.disable_compaction";

    static Optional<KuduFault> inScan(Scan scan, Model model, boolean altered)
            throws KuduException {
        if (scan.has(Scan.Feature.DIFF) && altered) {
            return Optional.of(DIFF_SCAN_AFTER_AN_ALTER);
        }
        if (scan.has(Scan.Feature.DIFF)
                && (scan.has(Scan.Feature.PROJECTION) || scan.has(Scan.Feature.LIMIT))) {
            return Optional.of(DIFF_SCAN_OF_PART_OF_THE_ROWS);
        }
        for (Filter filter : scan.filters) {
            if (comparesNaN(filter, model.index(filter.column()), model.rowsAt(scan.moment))) {
                return Optional.of(COMPARISON_WITH_NAN);
            }
        }
        return Optional.empty();
    }

    /**
     * Dropping a range that does not exist is an invalid argument, in Kudu too, unless its bounds
     * happen to start inside a range with its own hash schema. Puku makes no such distinction.
     */
    static String intendedCode(Status status) {
        return status.toString().contains("range with specified lower bound not found")
                ? "Invalid argument"
                : Side.code(status);
    }

    static Optional<KuduFault> inRefusal(Status status) {
        if (status.toString().matches(".*: unable to parse " + COMPACTION_SETTING + ": [01] .*")) {
            return Optional.of(CANNOT_READ_ITS_OWN_SETTING);
        }
        return status.toString()
                        .matches("Invalid argument: invalid type \\w+ provided for column .*")
                ? Optional.of(STEPS_UNSET_BOUND_AS_ANOTHER_TYPE)
                : Optional.empty();
    }

    /**
     * When one request gives a table its first per-range hash schema and also adds or drops a
     * column, Kudu may keep the bounds in the old row layout, and never finish the alter.
     */
    static boolean hangsOnOwnHashSchema(KuduTable table, List<Alter.Kind> kinds) {
        return table.getPartitionSchema().getRangesWithHashSchemas().isEmpty()
                && kinds.stream().anyMatch(Alter.Kind::reshapesRows);
    }

    /**
     * Where the bound of a range with its own hash schema ends in an empty string, Kudu's master
     * leaves that column out, and then the Java client cannot open the table.
     */
    static boolean losesBound(PartialRow bound, List<ColumnSchema> rangeColumns) {
        if (rangeColumns.size() < 2 || !bound.isSet(rangeColumns.get(0).getName())) {
            return false;
        }
        ColumnSchema last = rangeColumns.get(rangeColumns.size() - 1);
        Object value = bound.getObject(last.getName());
        return !last.getType().isFixedSize()
                && (value == null
                        || value.equals("")
                        || (value instanceof byte[] bytes && bytes.length == 0));
    }

    /** Kudu lists an added range that is hashed like its table as special, and cannot unlist it. */
    static boolean cannotDropHashSchema(List<Hash> own, List<Hash> tableWide) {
        return own.stream()
                .map(Hash::normalized)
                .toList()
                .equals(tableWide.stream().map(Hash::normalized).toList());
    }

    /**
     * One row that reaches the wrong tablet fails its whole request in Kudu, and only itself in
     * Puku. A table that was opened before a range got its own hash schema sends such rows.
     */
    static boolean failsRowsBesideAMisroutedOne(KuduTable stale, KuduTable current) {
        return !Side.ownHashSchemas(stale).equals(Side.ownHashSchemas(current));
    }

    /** An unset decimal in a bound is a digit too long, and the client then cannot read it back. */
    static boolean canDecodeBounds(Partition tablet, KuduTable table) {
        try {
            tablet.getDecodedRangeKeyStart(table);
            tablet.getDecodedRangeKeyEnd(table);
            return true;
        } catch (IllegalArgumentException tooManyDigits) {
            return false;
        }
    }

    /**
     * If one request drops the last column and adds one just like it, Kudu's tablets take the schema
     * for unchanged, and lose what is then written to the new column.
     */
    static boolean missesReplacedColumn(Schema schema, ColumnSchema added) {
        ColumnSchema last = schema.getColumnByIndex(schema.getColumnCount() - 1);
        return last.getName().equals(added.getName())
                && last.getType() == added.getType()
                && last.isNullable() == added.isNullable();
    }

    /** A step that drops a range does not know of hash schemas that its own request added. */
    static boolean forgetsOwnHashSchema(List<Alter.Kind> laterSteps) {
        return laterSteps.contains(Alter.Kind.DROP_RANGE)
                || laterSteps.contains(Alter.Kind.REPLACE_RANGE);
    }

    /** Kudu takes an exclusive lower bound that sets no column to exclude the lowest value. */
    static boolean boundsWhatIsUnbounded(PartialRow lower) {
        return lower.getSchema().getColumns().stream()
                .noneMatch(column -> lower.isSet(column.getName()));
    }

    static boolean losesReinsertedRows(Schema schema, List<Alter.Kind> kinds) {
        long drops = kinds.stream().filter(Alter.Kind::dropsColumn).count();
        return kinds.stream().anyMatch(Alter.Kind::changesColumn)
                && drops >= schema.getColumnCount() - schema.getPrimaryKeyColumnCount();
    }

    private static boolean comparesNaN(Filter filter, int column, List<List<Object>> rows) {
        return !filter.operands().isEmpty()
                && (filter.operands().stream().anyMatch(Values::isNaN)
                        || rows.stream().anyMatch(row -> Values.isNaN(row.get(column))));
    }
}
