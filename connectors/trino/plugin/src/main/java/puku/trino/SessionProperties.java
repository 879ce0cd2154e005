package puku.trino;

import static io.trino.spi.StandardErrorCode.INVALID_SESSION_PROPERTY;
import static io.trino.spi.session.PropertyMetadata.booleanProperty;
import static io.trino.spi.session.PropertyMetadata.enumProperty;
import static io.trino.spi.session.PropertyMetadata.longProperty;

import io.trino.spi.TrinoException;
import io.trino.spi.connector.ConnectorSession;
import io.trino.spi.session.PropertyMetadata;

import puku.client.Writer;

import java.util.List;

final class SessionProperties {
    /** What INSERT does with a key that is present. */
    enum OnConflict {
        FAIL,
        UPDATE,
        IGNORE
    }

    /** Which of a table's rows an INSERT replaces. Trino has no INSERT OVERWRITE. */
    enum Overwrites {
        NOTHING,
        TABLE,
        RANGES
    }

    private static final String ATOMIC = "atomic";
    private static final String INSERT_OVERWRITES = "insert_overwrites";
    private static final String ON_CONFLICT = "on_conflict";
    private static final String AGGREGATION_PUSHDOWN = "aggregation_pushdown_enabled";
    private static final String DYNAMIC_FILTER_WAIT_MS = "dynamic_filter_wait_ms";
    private static final String SPLIT_BYTES = "split_bytes";

    static final List<PropertyMetadata<?>> ALL = List.of(
            booleanProperty(ATOMIC, "Write each statement's rows in a transaction", true, false),
            enumProperty(
                    INSERT_OVERWRITES,
                    "What INSERT replaces: nothing, the table, or the ranges that it writes to",
                    Overwrites.class,
                    Overwrites.NOTHING,
                    false),
            enumProperty(
                    ON_CONFLICT,
                    "What INSERT does with a key that is present",
                    OnConflict.class,
                    OnConflict.FAIL,
                    false),
            booleanProperty(AGGREGATION_PUSHDOWN, "Let the tablet servers aggregate", true, false),
            natural(DYNAMIC_FILTER_WAIT_MS, "How long a scan waits for a join's keys", 1000),
            natural(SPLIT_BYTES, "Stored bytes in a split; 0 gives whole tablets", 64 << 20));

    private SessionProperties() {}

    static boolean isAtomic(ConnectorSession session) {
        return session.getProperty(ATOMIC, Boolean.class);
    }

    static Overwrites overwrites(ConnectorSession session) {
        Overwrites overwrites = session.getProperty(INSERT_OVERWRITES, Overwrites.class);
        if (overwrites != Overwrites.NOTHING && !isAtomic(session)) {
            throw new TrinoException(
                    INVALID_SESSION_PROPERTY,
                    INSERT_OVERWRITES + " needs a transaction, and " + ATOMIC + " is false");
        }
        return overwrites;
    }

    static Writer.Kind insertKind(ConnectorSession session) {
        return switch (session.getProperty(ON_CONFLICT, OnConflict.class)) {
            case FAIL -> Writer.Kind.INSERT;
            case UPDATE -> Writer.Kind.UPSERT;
            case IGNORE -> Writer.Kind.INSERT_IF_ABSENT;
        };
    }

    static boolean pushesAggregates(ConnectorSession session) {
        return session.getProperty(AGGREGATION_PUSHDOWN, Boolean.class);
    }

    static long dynamicFilterWaitMs(ConnectorSession session) {
        return session.getProperty(DYNAMIC_FILTER_WAIT_MS, Long.class);
    }

    static long splitBytes(ConnectorSession session) {
        return session.getProperty(SPLIT_BYTES, Long.class);
    }

    private static PropertyMetadata<Long> natural(String name, String meaning, long otherwise) {
        return longProperty(
                name,
                meaning,
                otherwise,
                value -> {
                    if (value < 0) {
                        throw new TrinoException(
                                INVALID_SESSION_PROPERTY, name + " cannot be negative");
                    }
                },
                false);
    }
}
