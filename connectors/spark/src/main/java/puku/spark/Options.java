package puku.spark;

import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

import puku.client.Credentials;
import puku.client.PukuClient;

import java.io.IOException;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.io.Serializable;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** A catalog's options. They travel to the executors, and lead each process to its one client. */
final class Options implements Serializable {
    private static final long serialVersionUID = 1;
    private static final long SPLIT_BYTES = 64 << 20;

    /** Spark never closes a catalog, so these last as long as the process. */
    private static final Map<List<Object>, PukuClient> CLIENTS = new ConcurrentHashMap<>();

    private final String masters;
    private final Credentials credentials;
    private final long splitBytes;
    private final boolean isAtomic;

    /** On an executor of a secure cluster, the driver's authentication token. */
    private transient byte[] delegation;

    /** What Puku's TIMESTAMP is to Spark: TIMESTAMP, or TIMESTAMP_NTZ. */
    final DataType timestamp;

    Options(String catalog, CaseInsensitiveStringMap given) {
        masters = given.get("masters");
        if (masters == null) {
            throw Errors.invalid("set spark.sql.catalog.%s.masters to Puku's masters", catalog);
        }
        credentials = new Credentials(given.get("ca"), given.get("token-file"));
        splitBytes = splitBytes(given, SPLIT_BYTES);
        isAtomic = isAtomic(given, true);
        timestamp = choice(given, "timestamps", "ltz", "ntz").equals("ntz")
                ? DataTypes.TimestampNTZType
                : DataTypes.TimestampType;
    }

    PukuClient client() {
        return CLIENTS.computeIfAbsent(
                Arrays.asList(masters, credentials.ca, credentials.tokenFile, delegation == null),
                key -> delegation == null
                        ? new PukuClient(masters, credentials)
                        : new PukuClient(masters, delegation));
    }

    /** Each stage takes the latest token along, so executors need no file. */
    private void writeObject(ObjectOutputStream out) throws IOException {
        out.defaultWriteObject();
        out.writeObject(client().delegate());
    }

    private void readObject(ObjectInputStream in) throws IOException, ClassNotFoundException {
        in.defaultReadObject();
        delegation = (byte[]) in.readObject();
        if (delegation != null) {
            client().renew(delegation);
        }
    }

    /** A read's own options come before the catalog's. */
    long splitBytes(CaseInsensitiveStringMap read) {
        return splitBytes(read, splitBytes);
    }

    /** Likewise a write's. */
    boolean isAtomic(CaseInsensitiveStringMap write) {
        return isAtomic(write, isAtomic);
    }

    static String choice(CaseInsensitiveStringMap given, String name, String usual, String other) {
        String value = given.getOrDefault(name, usual).toLowerCase(Locale.ROOT);
        if (!value.equals(usual) && !value.equals(other)) {
            throw Errors.invalid(
                    "the option %s is '%s', and not %s or %s", name, value, usual, other);
        }
        return value;
    }

    private static boolean isAtomic(CaseInsensitiveStringMap given, boolean usual) {
        return Boolean.parseBoolean(
                choice(given, "atomic", Boolean.toString(usual), Boolean.toString(!usual)));
    }

    private static long splitBytes(CaseInsensitiveStringMap given, long usual) {
        String value = given.getOrDefault("split-bytes", Long.toString(usual));
        if (!value.matches("\\d{1,18}")) {
            throw Errors.invalid(
                    "the option split-bytes is '%s', and not a number of bytes", value);
        }
        return Long.parseLong(value);
    }
}
