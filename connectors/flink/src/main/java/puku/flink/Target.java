package puku.flink;

import org.apache.flink.table.api.ValidationException;
import org.apache.kudu.client.KuduTable;

import puku.client.Credentials;
import puku.client.PukuClient;

import java.io.Serializable;
import java.time.Duration;

/** Where a table is, for each process of a job to connect by itself. */
public final class Target implements Serializable {
    private static final long serialVersionUID = 1;
    private static final Duration KEEP_ALIVE = Duration.ofSeconds(10);

    private final String masters;
    private final Credentials credentials;
    private final Duration timeout;
    private final String name;

    Target(String masters, Credentials credentials, Duration timeout, String name) {
        this.masters = masters;
        this.credentials = credentials;
        this.timeout = timeout;
        this.name = name;
    }

    public static PukuClient connect(String masters, Credentials credentials, Duration timeout) {
        if (timeout.toMillis() < 1) {
            throw new ValidationException("'timeout' must be at least a millisecond");
        }
        return new PukuClient(masters, credentials, timeout, KEEP_ALIVE);
    }

    /** The caller closes it. */
    public PukuClient connect() {
        return connect(masters, credentials, timeout);
    }

    public String name() {
        return name;
    }

    /** For planning: the result has its definition, but can make no calls. */
    KuduTable describe() {
        try (PukuClient client = connect()) {
            return client.open(name);
        }
    }
}
