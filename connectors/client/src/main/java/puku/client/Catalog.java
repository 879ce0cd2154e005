package puku.client;

import static java.nio.charset.StandardCharsets.UTF_8;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.Schema;
import org.apache.kudu.Type;
import org.apache.kudu.client.CreateTableOptions;
import org.apache.kudu.client.KuduTable;
import org.apache.kudu.shaded.com.google.protobuf.ByteString;

import puku.client.PukuException.Code;
import puku.client.rpc.Failures;
import puku.client.rpc.Method;
import puku.wire.MasterOuterClass.DeleteTableReply;
import puku.wire.MasterOuterClass.DeleteTableRequest;
import puku.wire.MasterOuterClass.TableRef;

import java.util.List;
import java.util.Optional;
import java.util.SortedSet;
import java.util.TreeSet;
import java.util.stream.Collectors;

/**
 * Schemas, over Puku's flat names. The table "sales.orders" is orders in the schema sales, and a
 * name without a dot is in the schema default. A schema exists while it has a table, or a row in
 * the table "_schemas", which is made for the first schema that is created. Threads: any.
 */
public final class Catalog {
    public static final String DEFAULT_SCHEMA = "default";

    private static final int MAX_SCHEMA_BYTES = 128; // Half of a table's name.
    private static final String SCHEMAS = "_schemas";
    private static final ColumnSchema NAME =
            new ColumnSchema.ColumnSchemaBuilder("name", Type.STRING).key(true).build();
    private static final Method<DeleteTableReply> DELETE_TABLE = new Method<>(
            "kudu.master.MasterService",
            "DeleteTable",
            DeleteTableReply.parser(),
            reply -> Failures.of(reply.getError()));

    private final PukuClient client;

    Catalog(PukuClient client) {
        this.client = client;
    }

    /** Puku's name for a table. */
    public static String nameOf(String schema, String table) {
        return schema.equals(DEFAULT_SCHEMA) && dot(table) < 0 ? table : schema + "." + table;
    }

    public static String schemaOf(String name) {
        return dot(name) < 0 ? DEFAULT_SCHEMA : name.substring(0, dot(name));
    }

    public static String tableOf(String name) {
        return name.substring(dot(name) + 1);
    }

    /** Puku's names of all tables. */
    public List<String> tables() {
        return allTables().stream()
                .filter(name -> !name.equals(SCHEMAS))
                .collect(Collectors.toList());
    }

    public SortedSet<String> schemas() {
        SortedSet<String> schemas = new TreeSet<>(List.of(DEFAULT_SCHEMA));
        List<String> tables = allTables();
        tables.forEach(name -> schemas.add(schemaOf(name)));
        if (tables.contains(SCHEMAS)) {
            KuduTable table = client.open(SCHEMAS);
            Scan scan = new Scan(SCHEMAS).select(List.of(NAME));
            for (Object[] row : client.rows(table, scan)) {
                schemas.add(new String((byte[]) row[0], UTF_8));
            }
        }
        return schemas;
    }

    /** By its exact name, or else the only one that differs from that in case. */
    public Optional<KuduTable> find(String schema, String table) {
        Optional<KuduTable> exact = client.find(nameOf(schema, table));
        if (exact.isPresent() && schemaOf(exact.get().getName()).equals(schema)) {
            return exact;
        }
        List<String> alike = tables().stream()
                .filter(name -> schemaOf(name).equalsIgnoreCase(schema)
                        && tableOf(name).equalsIgnoreCase(table))
                .sorted()
                .collect(Collectors.toList());
        if (alike.size() > 1) {
            throw new PukuException(
                    Code.INVALID, "the name " + schema + "." + table + " fits all of " + alike);
        }
        return alike.isEmpty() ? Optional.empty() : client.find(alike.get(0));
    }

    /** Drops this very table, if it is still there, and never one that has taken its name. */
    public void discard(KuduTable table) {
        DeleteTableRequest request = DeleteTableRequest.newBuilder()
                .setTable(TableRef.newBuilder().setId(ByteString.copyFromUtf8(table.getTableId())))
                .build();
        try {
            PukuException.await(client.router().toMaster(DELETE_TABLE, request));
        } catch (PukuException e) {
            if (e.code() != Code.NOT_FOUND) {
                throw e.within("could not drop table \"" + table.getName() + "\"");
            }
        }
    }

    /** Fails with EXISTS if it has been created before. */
    public void createSchema(String schema) {
        if (schema.isEmpty()
                || schema.contains(".")
                || schema.getBytes(UTF_8).length > MAX_SCHEMA_BYTES) {
            throw new PukuException(
                    Code.INVALID,
                    "could not create schema \"" + schema
                            + "\": a name has 1 to 128 bytes, and no dot");
        }
        if (client.find(SCHEMAS).isEmpty()) {
            try {
                client.create(
                        SCHEMAS,
                        new Schema(List.of(NAME)),
                        new CreateTableOptions()
                                .setRangePartitionColumns(List.of())
                                .setComment("The schemas that SQL engines have created"));
            } catch (PukuException e) {
                if (e.code() != Code.EXISTS) {
                    throw e;
                }
            }
        }
        write(client.open(SCHEMAS), Writer.Kind.INSERT, schema);
    }

    /** Its tables stay, and it lasts for as long as they do. */
    public void dropSchema(String schema) {
        client.find(SCHEMAS)
                .ifPresent(table -> write(table, Writer.Kind.DELETE_IF_PRESENT, schema));
    }

    private void write(KuduTable table, Writer.Kind kind, String schema) {
        Writer writer = client.writer(table);
        writer.write(kind, new int[] {0}, new Object[] {schema});
        writer.flush();
    }

    private List<String> allTables() {
        return PukuClient.attempt(
                "could not list the tables", () -> client.kudu().getTablesList().getTablesList());
    }

    /** Where the schema ends, or -1. Neither part is empty. */
    private static int dot(String name) {
        int dot = name.indexOf('.');
        return dot > 0 && dot < name.length() - 1 ? dot : -1;
    }
}
