package puku.differential;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.ColumnSchema.CompressionAlgorithm;
import org.apache.kudu.ColumnSchema.Encoding;
import org.apache.kudu.Schema;
import org.apache.kudu.client.AlterTableOptions;
import org.apache.kudu.client.KuduTable;
import org.apache.kudu.client.PartialRow;
import org.apache.kudu.client.Partition;

import puku.compat.Rows;

import java.sql.Date;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/** One request to alter a table, of one step or several, valid or not. */
final class Alter {
    /** The name of a table that both stores have. */
    static final String TAKEN_NAME = "taken";

    private static final int MAX_TABLETS = 16;
    private static final List<Encoding> ENCODINGS = Stream.of(Encoding.values())
            .filter(each -> each != Encoding.UNKNOWN && each != Encoding.GROUP_VARINT)
            .toList();
    private static final Map<String, String> BAD_CONFIG =
            Map.of("kudu.table.history_max_age_sec", "soon");
    private static final List<Map<String, String>> CONFIGS = List.of(
            Map.of("kudu.table.history_max_age_sec", "7200"),
            Map.of("kudu.table.history_max_age_sec", ""),
            Map.of(
                    "kudu.table.maintenance_priority",
                    "-2",
                    "kudu.table.disable_compaction",
                    "true"),
            Map.of("kudu.table.maintenance_priority", ""));

    /** Those that change a column come first. */
    enum Kind {
        ADD_COLUMN,
        DROP_COLUMN,
        REPLACE_COLUMN,
        RENAME_COLUMN,
        SET_DEFAULT,
        REMOVE_DEFAULT,
        SET_IMMUTABLE,
        SET_COLUMN_COMMENT,
        SET_ENCODING,
        SET_COMPRESSION,
        SET_BLOCK_SIZE,
        ADD_RANGE,
        ADD_RANGE_WITH_HASHES,
        DROP_RANGE,
        REPLACE_RANGE,
        RENAME_TABLE,
        SET_OWNER,
        SET_COMMENT,
        SET_CONFIGS;

        boolean changesColumn() {
            return compareTo(ADD_RANGE) < 0;
        }

        boolean dropsColumn() {
            return this == DROP_COLUMN || this == REPLACE_COLUMN;
        }

        boolean reshapesRows() {
            return this == ADD_COLUMN || dropsColumn();
        }
    }

    /** These change what rows look like or where they are, so they come up more often. */
    private static final List<Kind> WEIGHTY = List.of(
            Kind.ADD_COLUMN,
            Kind.DROP_COLUMN,
            Kind.REPLACE_COLUMN,
            Kind.SET_DEFAULT,
            Kind.ADD_RANGE,
            Kind.ADD_RANGE_WITH_HASHES);

    final AlterTableOptions options = new AlterTableOptions();
    final List<Kind> kinds = new ArrayList<>();
    private final List<Kind> stepsToCome = new ArrayList<>();
    private final List<String> steps = new ArrayList<>();
    private final Dice dice;
    private final KuduTable table;
    private final Schema schema;
    private final List<Partition> tablets;
    private final List<ColumnSchema> columns; // With those that earlier steps added.
    private String name;
    private boolean addsHashSchema;
    private boolean namesMissingColumn;

    Alter(Dice dice, KuduTable table, List<Partition> tablets, String otherName) {
        this.dice = dice;
        this.table = table;
        this.schema = table.getSchema();
        this.tablets = tablets.stream()
                .filter(each -> KuduFault.canDecodeBounds(each, table))
                .toList();
        this.columns = new ArrayList<>(schema.getColumns());
        this.columns.removeIf(ColumnSchema::isAutoIncrementing); // The client guards that one.
        this.name = table.getName();
        for (int left = dice.percent(55) ? 1 : dice.between(2, 4); left > 0; left--) {
            kinds.add(dice.percent(30) ? dice.pick(WEIGHTY) : dice.pick(Kind.values()));
        }
        stepsToCome.addAll(kinds);
        while (!stepsToCome.isEmpty()) {
            draw(stepsToCome.remove(0), otherName);
        }
        if (!addsHashSchema) { // It was drawn, but Kudu could not have taken it.
            Collections.replaceAll(kinds, Kind.ADD_RANGE_WITH_HASHES, Kind.ADD_RANGE);
        }
    }

    /** The table's name once the request is accepted. */
    String name() {
        return name;
    }

    @Override
    public String toString() {
        return String.join("; ", steps);
    }

    private void draw(Kind kind, String otherName) {
        List<ColumnSchema> values =
                columns.stream().filter(each -> !each.isKey()).toList();
        ColumnSchema column = dice.pick(values.isEmpty() || dice.percent(12) ? columns : values);
        namesMissingColumn = dice.percent(4);
        String target = namesMissingColumn ? "missing" : column.getName();
        switch (kind) {
            case ADD_COLUMN -> addColumn(newName());
            case DROP_COLUMN -> dropColumn(target);
            case REPLACE_COLUMN -> {
                dropColumn(target);
                addColumn(column.getName());
            }
            case RENAME_COLUMN -> renameColumn(target, newName());
            case SET_DEFAULT -> options.changeDefault(
                    target, shown(kind, target, fallback(column)));
            case REMOVE_DEFAULT -> options.removeDefault(shown(kind, "of", target));
            case SET_IMMUTABLE -> options.changeImmutable(
                    target, shown(kind, target, !column.isImmutable()));
            case SET_COLUMN_COMMENT -> options.changeComment(target, shown(kind, target, text()));
            case SET_ENCODING -> options.changeEncoding(target, shown(kind, target, encoding()));
            case SET_COMPRESSION -> {
                CompressionAlgorithm algorithm = dice.pick(Columns.COMPRESSIONS);
                options.changeCompressionAlgorithm(target, shown(kind, target, algorithm));
            }
            case SET_BLOCK_SIZE -> options.changeDesiredBlockSize(
                    target, shown(kind, target, dice.between(0, 4) << 12));
            case ADD_RANGE -> addRange(newRange());
            case ADD_RANGE_WITH_HASHES -> addRange(newRange().hashed(newHashes(), rangeColumns()));
            case DROP_RANGE -> dropRange(dice.percent(80) ? existingRange() : newRange());
            case REPLACE_RANGE -> {
                Range range = existingRange();
                dropRange(range);
                addRange(dice.percent(40) ? range.hashed(newHashes(), rangeColumns()) : range);
            }
            case RENAME_TABLE -> {
                name = dice.percent(85) ? otherName : dice.pick(List.of(TAKEN_NAME, name));
                name = malformed() ? "" : name;
                options.renameTable(shown(kind, "to", name));
            }
            case SET_OWNER -> options.setOwner(shown(kind, "to", text()));
            case SET_COMMENT -> options.setComment(shown(kind, "to", text()));
            case SET_CONFIGS -> options.alterExtraConfigs(
                    shown(kind, "to", malformed() ? BAD_CONFIG : dice.pick(CONFIGS)));
        }
    }

    /**
     * Whether to give a step an argument that is wrong whatever the table. Only a step that is alone
     * gets one, since of several faults in a request each store may report another.
     */
    private boolean malformed() {
        return kinds.size() == 1 && dice.percent(15) && !namesMissingColumn;
    }

    /** Notes a step for the report, and passes its argument through. */
    private <T> T shown(Kind kind, String target, T argument) {
        steps.add(kind + " " + target + " " + Values.show(argument));
        return argument;
    }

    private void addColumn(String columnName) {
        ColumnSchema column = Columns.addition(dice, columnName);
        while (KuduFault.missesReplacedColumn(schema, column)) {
            column = Columns.addition(dice, columnName);
        }
        steps.add("ADD_COLUMN " + Columns.describe(column));
        columns.removeIf(old -> old.getName().equals(columnName));
        columns.add(column);
        options.addColumn(column);
    }

    private void renameColumn(String from, String to) {
        steps.add("RENAME_COLUMN " + from + " to " + to);
        columns.removeIf(old -> !old.isKey() && old.getName().equals(to));
        options.renameColumn(from, to);
    }

    private void dropColumn(String columnName) {
        steps.add("DROP_COLUMN " + columnName);
        options.dropColumn(columnName);
    }

    /** Never the empty name: see KuduFault. */
    private String newName() {
        List<String> free =
                Columns.NAMES.stream().filter(each -> !schema.hasColumn(each)).toList();
        return malformed()
                ? "n".repeat(257)
                : dice.pick(free.isEmpty() || dice.percent(8) ? Columns.NAMES : free);
    }

    /** Most do not suit most types, and so are malformed too. */
    private Encoding encoding() {
        return dice.pick(
                kinds.size() == 1
                        ? ENCODINGS
                        : List.of(Encoding.AUTO_ENCODING, Encoding.PLAIN_ENCODING));
    }

    /** An owner may have 256 bytes in Puku and 128 in Kudu, so no length lies between. */
    private String text() {
        return dice.pick(
                malformed()
                        ? List.of("", "t".repeat(257))
                        : List.of("ana", "pūkū", "t".repeat(128)));
    }

    /** A default. The client sends it without a type, so now and then it is too short. It is never too long, since Kudu would cut it to size without a word. */
    private Object fallback(ColumnSchema column) {
        Object value = malformed() ? (Object) (byte) 1 : Values.any(dice, column);
        return value instanceof Date date
                ? (Object) (int) date.toLocalDate().toEpochDay()
                : Rows.forClient(value);
    }

    private void addRange(Range range) {
        steps.add("ADD " + range);
        if (range.hashes() != null) {
            addsHashSchema = true;
            options.addRangePartition(range.withHashSchema());
        } else {
            options.addRangePartition(
                    range.lower(), range.upper(), range.lowerKind(), range.upperKind());
        }
    }

    private void dropRange(Range range) {
        steps.add("DROP " + range);
        options.dropRangePartition(
                range.lower(), range.upper(), range.lowerKind(), range.upperKind());
    }

    private List<Hash> newHashes() {
        if (KuduFault.hangsOnOwnHashSchema(table, kinds)
                || KuduFault.forgetsOwnHashSchema(stepsToCome)) {
            return null;
        }
        List<Hash> tableWide = Hash.of(schema, table.getPartitionSchema().getHashBucketSchemas());
        List<Hash> own =
                Hash.draw(dice, schema, malformed() ? dice.between(0, 2) : tableWide.size());
        return KuduFault.cannotDropHashSchema(own, tableWide) ? null : own;
    }

    private Range existingRange() {
        if (tablets.isEmpty()) {
            return Range.halfOpen(schema.newPartialRow(), schema.newPartialRow());
        }
        Partition tablet = dice.pick(tablets);
        return Range.halfOpen(
                tablet.getDecodedRangeKeyStart(table), tablet.getDecodedRangeKeyEnd(table));
    }

    /** Often one that fills a hole, since a range drawn blindly tends to overlap another. */
    private Range newRange() {
        List<ColumnSchema> rangeColumns = rangeColumns();
        if (rangeColumns.isEmpty() || tablets.size() >= MAX_TABLETS) {
            return existingRange();
        }
        List<Range> holes = holes();
        if (!holes.isEmpty() && dice.percent(70)) {
            return dice.pick(holes);
        }
        List<PartialRow> points = Range.points(dice, schema, rangeColumns, 2);
        return points.size() == 2 || malformed()
                ? Range.draw(dice, points.get(0), points.get(points.size() - 1))
                : existingRange();
    }

    private List<ColumnSchema> rangeColumns() {
        return table.getPartitionSchema().getRangeSchema().getColumnIds().stream()
                .map(id -> schema.getColumnByIndex(schema.getColumnIndex(id)))
                .toList();
    }

    private List<Range> holes() {
        List<Range> holes = new ArrayList<>();
        PartialRow from = schema.newPartialRow();
        byte[] covered = {};
        for (Partition tablet : tablets.stream()
                .sorted((a, b) ->
                        Arrays.compareUnsigned(a.getRangeKeyStart(), b.getRangeKeyStart()))
                .toList()) {
            if (Arrays.compareUnsigned(covered, tablet.getRangeKeyStart()) < 0) {
                holes.add(Range.halfOpen(from, tablet.getDecodedRangeKeyStart(table)));
            }
            covered = tablet.getRangeKeyEnd();
            if (covered.length == 0) {
                return holes;
            }
            from = tablet.getDecodedRangeKeyEnd(table);
        }
        holes.add(Range.halfOpen(from, schema.newPartialRow()));
        return holes;
    }
}
