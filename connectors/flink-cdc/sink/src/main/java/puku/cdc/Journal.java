package puku.cdc;

import static java.nio.charset.StandardCharsets.UTF_8;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.Type;
import org.apache.kudu.client.CreateTableOptions;
import org.apache.kudu.client.KuduTable;

import puku.client.Alter;
import puku.client.Condition;
import puku.client.PukuClient;
import puku.client.PukuException;
import puku.client.PukuException.Code;
import puku.client.Scan;
import puku.client.Writer;
import puku.client.layout.Partitioning;

import java.util.ArrayList;
import java.util.EnumSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.UUID;
import java.util.stream.IntStream;

/**
 * The renames and drops that a pipeline has made, kept in the table _flink_cdc.
 *
 * <p>After a restart the stream is older than its tables, and its events carry no position by which
 * to tell. Adding and widening can simply be repeated. So can truncating and dropping a table, and
 * they must be, since the rows before them come again. But a name may by now mean another column:
 * to repeat "drop b, rename a to b" would lose a. Hence:
 *
 * <ol>
 *   <li>An entry is written before its change is made, and marked done after. Whoever finds one
 *       that is not done makes the change, under the entry's alter id.
 *   <li>A checkpoint holds, for each table, how many entries the stream has passed. A restored
 *       writer marks the others as ahead. Flink CDC applies no change until every writer has
 *       flushed, so the applier, which has no state of its own, always sees those marks.
 *   <li>Flink CDC goes back to that checkpoint too, by {@link WholeRestart}, so the event of every
 *       entry ahead comes again.
 *   <li>A column's name in the stream is led through the entries ahead, to its name of today.
 *   <li>An event that equals the first entry ahead only clears its mark.
 * </ol>
 *
 * An instance is one table's entries, as they were read. Threads: one at a time.
 */
final class Journal {
    static final String TABLE = "_flink_cdc";

    private static final List<ColumnSchema> COLUMNS = List.of(
            column("pipeline", Type.STRING, true),
            column("table_name", Type.STRING, true),
            column("number", Type.INT64, true),
            column("column_name", Type.STRING, false),
            column("new_name", Type.STRING, false),
            column("alter_id", Type.STRING, false),
            column("is_done", Type.BOOL, false),
            column("is_ahead", Type.BOOL, false));
    private static final int[] WHOLE_ROW = IntStream.range(0, COLUMNS.size()).toArray();
    private static final int[] KEY = {0, 1, 2};
    private static final Set<Code> REFUSALS =
            EnumSet.of(Code.INVALID, Code.EXISTS, Code.UNSUPPORTED);

    /** A rename; with an empty new name, the drop of a column; with both empty, of the table. */
    private static final class Entry {
        final String column;
        final String newName;
        final String alterId;
        boolean isDone;
        boolean isAhead;

        Entry(String column, String newName, String alterId) {
            this.column = column;
            this.newName = newName;
            this.alterId = alterId;
        }

        boolean dropsTable() {
            return column.isEmpty();
        }

        @Override
        public String toString() {
            return dropsTable()
                    ? "the drop of the table"
                    : newName.isEmpty()
                            ? "the drop of column \"" + column + "\""
                            : "the rename of column \"" + column + "\" to \"" + newName + "\"";
        }
    }

    private final PukuClient client;
    private final String pipeline;
    private final String table;
    private final List<Entry> entries = new ArrayList<>();

    private Journal(PukuClient client, String pipeline, String table) {
        this.client = client;
        this.pipeline = pipeline;
        this.table = table;
    }

    static Journal read(PukuClient client, String pipeline, String table) {
        return readAll(client, pipeline).getOrDefault(table, new Journal(client, pipeline, table));
    }

    /** By table. Most tables have none. */
    static Map<String, Journal> readAll(PukuClient client, String pipeline) {
        Scan scan = new Scan(TABLE)
                .select(COLUMNS)
                .where(Condition.range(COLUMNS.get(0), pipeline, true, pipeline, true));
        Map<String, Journal> journals = new HashMap<>();
        for (Object[] row :
                client.find(TABLE).map(found -> client.rows(found, scan)).orElse(List.of())) {
            Entry entry = new Entry(text(row[3]), text(row[4]), text(row[5]));
            entry.isDone = (Boolean) row[6];
            entry.isAhead = (Boolean) row[7];
            journals.computeIfAbsent(text(row[1]), name -> new Journal(client, pipeline, name))
                    .entries
                    .add(entry);
        }
        return journals;
    }

    /** How many entries the stream has passed. */
    int position() {
        return (int) entries.stream().takeWhile(entry -> !entry.isAhead).count();
    }

    /** Notes that the stream has passed that many entries, or all if there are fewer. */
    void seek(int position) {
        for (int i = 0; i < entries.size(); i++) {
            Entry entry = entries.get(i);
            if (!entry.isDone) {
                finish(i);
            }
            if (entry.isAhead != (i >= position)) {
                entry.isAhead = i >= position;
                save(i);
            }
        }
    }

    /** Today's name of what the stream calls so. Empty if that has been dropped since. */
    Optional<String> nameToday(String column) {
        String name = column;
        for (Entry entry : ahead()) {
            name = entry.column.equals(name) ? entry.newName : name;
        }
        return name.isEmpty() ? Optional.empty() : Optional.of(name);
    }

    /** Whether the table that the stream speaks of has been dropped since. */
    boolean isDropAhead() {
        return ahead().stream().anyMatch(Entry::dropsTable);
    }

    /** Whether it is this pipeline's doing if the table is missing. */
    boolean hasDropped() {
        return entries.stream().anyMatch(Entry::dropsTable);
    }

    /**
     * The stream announces the table, so all its rows will come again. If it has today's columns,
     * this may be a new snapshot, which no entry's event will follow. And if it is a replay after
     * all, it starts from the table's present shape, and can make each change anew.
     */
    void announce(List<String> columns, KuduTable present) {
        if (Set.copyOf(columns)
                .equals(Set.copyOf(Partitioning.names(present.getSchema().getColumns())))) {
            while (!ahead().isEmpty()) {
                forgetLast();
            }
        }
    }

    void dropColumn(String column) {
        pass(column, "");
    }

    void renameColumn(String column, String newName) {
        pass(column, newName);
    }

    /** A replay drops its successor, so the entries of that are void. */
    void dropTable() {
        int position = position();
        if (position < entries.size()) {
            expect(entries.get(position), new Entry("", "", ""));
            while (entries.size() > position + 1) {
                forgetLast();
            }
            entries.remove(position);
        }
        pass("", "");
    }

    private void pass(String column, String newName) {
        Entry entry = new Entry(column, newName, UUID.randomUUID().toString());
        int position = position();
        if (position < entries.size()) {
            expect(entries.get(position), entry);
            seek(position + 1);
        } else {
            entries.add(entry);
            save(position);
            finish(position);
        }
    }

    private static void expect(Entry next, Entry event) {
        if (!next.column.equals(event.column) || !next.newName.equals(event.newName)) {
            throw new PukuException(
                    Code.MISMATCH,
                    "the replay has " + event + " where the first run had " + next
                            + "; start the pipeline from a later checkpoint, or from none");
        }
    }

    private void finish(int number) {
        Entry entry = entries.get(number);
        try {
            make(entry);
        } catch (PukuException e) {
            if (REFUSALS.contains(e.code())) {
                forgetLast();
            }
            if (e.code() != Code.NOT_FOUND) { // The table is gone, and so is the need.
                throw e;
            }
        }
        entry.isDone = true;
        save(number);
    }

    private void make(Entry entry) {
        Alter alter = new Alter().id(entry.alterId).lenient();
        if (entry.dropsTable()) {
            client.drop(table);
        } else if (entry.newName.isEmpty()) {
            client.alter(table, alter.dropColumn(entry.column));
        } else {
            client.alter(table, alter.renameColumn(entry.column, entry.newName));
        }
    }

    private List<Entry> ahead() {
        return entries.subList(position(), entries.size());
    }

    private void save(int number) {
        Entry entry = entries.get(number);
        write(
                Writer.Kind.UPSERT,
                WHOLE_ROW,
                pipeline,
                table,
                number,
                entry.column,
                entry.newName,
                entry.alterId,
                entry.isDone,
                entry.isAhead);
    }

    private void forgetLast() {
        entries.remove(entries.size() - 1);
        write(Writer.Kind.DELETE_IF_PRESENT, KEY, pipeline, table, entries.size());
    }

    private void write(Writer.Kind kind, int[] columns, Object... values) {
        Writer writer = client.writer(
                client.find(TABLE)
                        .orElseGet(
                                () -> Tables.createIfMissing(
                                        client,
                                        TABLE,
                                        new org.apache.kudu.Schema(COLUMNS),
                                        new CreateTableOptions()
                                                .setRangePartitionColumns(List.of())
                                                .setComment(
                                                        "The renames and drops that Flink CDC pipelines have made"))));
        writer.write(kind, columns, values);
        writer.flush();
    }

    private static ColumnSchema column(String name, Type type, boolean isKey) {
        return new ColumnSchema.ColumnSchemaBuilder(name, type).key(isKey).build();
    }

    private static String text(Object cell) {
        return new String((byte[]) cell, UTF_8);
    }
}
