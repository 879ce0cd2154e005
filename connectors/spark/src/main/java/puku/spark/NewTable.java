package puku.spark;

import org.apache.kudu.client.AlterTableOptions;
import org.apache.spark.sql.connector.catalog.StagedTable;

import puku.client.PukuException;

import java.util.OptionalLong;
import java.util.UUID;

/**
 * The table of a CREATE or REPLACE, until its query has ended. A replacement is filled under
 * another name, so the query may read the old table, and a failure leaves that as it was.
 */
final class NewTable extends PukuTable implements StagedTable {
    private final String finalName;
    private boolean isSwapping;

    private NewTable(String finalName, String nameForNow, Definition definition) {
        super(definition.create(finalName, nameForNow), definition.options, OptionalLong.empty());
        this.finalName = finalName;
    }

    static NewTable create(String name, Definition definition) {
        return new NewTable(name, name, definition);
    }

    static NewTable replace(String name, Definition definition) {
        return new NewTable(name, aside(name, "new"), definition);
    }

    @Override
    public void commitStagedChanges() {
        if (shape.name.equals(finalName)) {
            return;
        }
        String old = aside(finalName, "old");
        isSwapping = true;
        try {
            rename(finalName, old);
            rename(shape.name, finalName);
        } catch (PukuException e) {
            throw e.within(String.format(
                    "%s, whose old rows may now be in \"%s\" and the new ones in \"%s\"",
                    Errors.couldNot("replace", finalName), old, shape.name));
        }
        shape.client().drop(old);
    }

    /** Spark also calls it when the commit fails, and by then this table may be the only one. */
    @Override
    public void abortStagedChanges() {
        if (!isSwapping) {
            shape.client().catalog().discard(table);
        }
    }

    private static String aside(String name, String role) {
        return name + "_" + role + "_" + UUID.randomUUID().toString().substring(0, 8);
    }

    private void rename(String from, String to) {
        shape.client().alter(from, new AlterTableOptions().renameTable(to));
    }
}
