package puku.client;

import static puku.client.PukuException.await;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.Schema;
import org.apache.kudu.client.AlterTableOptions;
import org.apache.kudu.client.AsyncKuduClient.EncryptionPolicy;
import org.apache.kudu.client.CreateTableOptions;
import org.apache.kudu.client.KuduClient;
import org.apache.kudu.client.KuduTable;
import org.apache.kudu.client.KuduTableStatistics;

import puku.client.PukuException.Code;
import puku.client.rpc.Login;
import puku.client.rpc.Method;
import puku.client.rpc.Router;
import puku.wire.Lake.LakeReply;
import puku.wire.Lake.LakeRequest;

import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;

/**
 * A cluster. It connects when first used, and a process needs only one. Its calls block, and throw
 * {@link PukuException}. Threads: any.
 */
public final class PukuClient implements AutoCloseable {
    private static final int COUNTER_BITS = 12;
    private static final int CLOSE_WAIT_S = 5;
    private static final Duration TIMEOUT = Duration.ofSeconds(60);
    private static final Duration KEEP_ALIVE = Duration.ofSeconds(10);
    private static final String DEFAULT_PORT = ":7051";

    private final ExecutorService kuduThreads = Executors.newCachedThreadPool(work -> {
        Thread thread = new Thread(work, "puku-kudu");
        thread.setDaemon(true);
        return thread;
    });
    private final List<String> masters;
    private final Login login;
    private final Router router;
    private final Admission admission;
    private final Transactions transactions;
    private final Duration timeout;
    private final Duration keepAlive;
    private KuduClient kudu;

    /** Masters are host or host:port, with commas between them. */
    public PukuClient(String masters) {
        this(masters, Credentials.OF_ENVIRONMENT);
    }

    public PukuClient(String masters, Credentials credentials) {
        this(masters, credentials, TIMEOUT, KEEP_ALIVE);
    }

    /** With what another client's {@link #delegate} gave. */
    public PukuClient(String masters, byte[] delegation) {
        this(masters, new Login(delegation), TIMEOUT, KEEP_ALIVE);
    }

    public PukuClient(String masters, Duration timeout, Duration keepAlive) {
        this(masters, Credentials.OF_ENVIRONMENT, timeout, keepAlive);
    }

    /** The timeout is for one call with all its retries. Idle scanners are kept alive that often. */
    public PukuClient(
            String masters, Credentials credentials, Duration timeout, Duration keepAlive) {
        this(masters, new Login(credentials), timeout, keepAlive);
    }

    private PukuClient(String masters, Login login, Duration timeout, Duration keepAlive) {
        List<String> addresses = new ArrayList<>();
        for (String master : masters.split(",", -1)) {
            String address = master.strip();
            if (!address.matches("(\\[[^\\]]+\\]|[^:\\s]+)(:\\d{1,5})?")) {
                throw new PukuException(
                        Code.INVALID, "the master \"" + address + "\" is not host or host:port");
            }
            addresses.add(address.matches(".*:\\d+") ? address : address + DEFAULT_PORT);
        }
        this.timeout = timeout;
        this.keepAlive = keepAlive;
        this.masters = addresses;
        this.login = login;
        router = new Router(addresses, timeout, login);
        admission = new Admission(addresses, timeout, login, router);
        transactions = new Transactions(router);
    }

    /**
     * A secret with which another process is this client's user until the token in it expires. Null
     * without TLS.
     */
    public byte[] delegate() {
        admission.start();
        return login.isSecure() ? login.export() : null;
    }

    /** Gives a client that was made from a delegation a later one. */
    public void renew(byte[] delegation) {
        admission.adopt(delegation);
    }

    /** The snapshot that holds what was written before that time. */
    public static long timestamp(Instant time) {
        long micros = time.getEpochSecond() * 1_000_000 + time.getNano() / 1000;
        if (time.getEpochSecond() <= 0 || time.getEpochSecond() >= 1L << 31) {
            throw new PukuException(Code.INVALID, "no table has a history at " + time);
        }
        return micros << COUNTER_BITS;
    }

    public static Instant instant(long timestamp) {
        long micros = timestamp >>> COUNTER_BITS;
        return Instant.ofEpochSecond(micros / 1_000_000, micros % 1_000_000 * 1000);
    }

    /** For what this class does not wrap. One who only reads a feed never pays for its threads. */
    public synchronized KuduClient kudu() {
        if (kuduThreads.isShutdown()) {
            throw new PukuException(Code.CANCELLED, "the client was closed");
        } else if (kudu == null) {
            kudu = newKudu();
        }
        return kudu;
    }

    private KuduClient newKudu() {
        KuduClient.KuduClientBuilder builder = new KuduClient.KuduClientBuilder(masters)
                .defaultOperationTimeoutMs(timeout.toMillis())
                .defaultAdminOperationTimeoutMs(timeout.toMillis())
                .nioExecutor(kuduThreads)
                .disableStatistics();
        if (!login.isSecure()) {
            admission.checkThatNoneIsNeeded();
            return builder.build();
        }
        admission.start();
        // Else it would let any server talk it into SASL, under which it verifies nothing.
        KuduClient secure = builder.requireAuthentication(true)
                .encryptionPolicy(EncryptionPolicy.REQUIRED)
                .build();
        admission.supply(secure);
        return secure;
    }

    /** For Puku's own calls that this class does not wrap. */
    public Router router() {
        return router;
    }

    public Catalog catalog() {
        return new Catalog(this);
    }

    // Tables

    /** Its definition as of now. Open it again for each query, or after an alter. */
    public KuduTable open(String name) {
        return attempt(couldNot("open", name), () -> kudu().openTable(name));
    }

    public Optional<KuduTable> find(String name) {
        try {
            return Optional.of(open(name));
        } catch (PukuException e) {
            if (e.code() == Code.NOT_FOUND) {
                return Optional.empty();
            }
            throw e;
        }
    }

    public KuduTable create(String name, Schema schema, CreateTableOptions options) {
        return attempt(couldNot("create", name), () -> kudu().createTable(name, schema, options));
    }

    public void alter(String name, AlterTableOptions changes) {
        attempt(couldNot("alter", name), () -> kudu().alterTable(name, changes));
    }

    /** For the alters that Kudu lacks. */
    public void alter(String name, Alter changes) {
        attempt(couldNot("alter", name), () -> changes.run(router, name, timeout));
    }

    public void drop(String name) {
        attempt(couldNot("drop", name), () -> kudu().deleteTable(name));
    }

    /** Rows and bytes, as the tablet servers last reported them. Either is -1 if unknown. */
    public KuduTableStatistics statistics(String name) {
        return attempt(couldNot("measure", name), () -> kudu().getTableStatistics(name));
    }

    /** Has the work done on the table's copy in the lake, waits for that, and gives its status. */
    public LakeReply lake(String name, LakeRequest.Work work) {
        LakeRequest request =
                LakeRequest.newBuilder().setTableName(name).setWork(work).build();
        return attempt(
                couldNot("reach the lake copy of", name),
                () -> await(router.toMasterPatiently(Method.LAKE, request)).message());
    }

    // Reading

    /** A snapshot with every write acknowledged so far. For several tables, take the highest. */
    public long now(KuduTable table) {
        return attempt(
                couldNot("learn the time of", table.getName()), () -> planner().now(table));
    }

    /** Splits of about that many stored bytes, or with 0 whole tablets, that may hold a match. */
    public List<Split> plan(KuduTable table, Scan scan, long snapshot, long splitBytes) {
        return attempt(couldNot("scan", table.getName()), () -> planner()
                .plan(table, scan, snapshot, splitBytes));
    }

    /** Starts at once. The caller closes it. */
    public Scanner read(Scan scan, Split split) {
        return new Scanner(router, scan, split, keepAlive);
    }

    /** All that a scan gives now, as values of {@link Cells}. For small results. */
    public List<Object[]> rows(KuduTable table, Scan scan) {
        List<Object[]> rows = new ArrayList<>();
        for (Split split : plan(table, scan, now(table), 0)) {
            try (Scanner scanner = read(scan, split)) {
                for (Batch batch = scanner.next(); batch != null; batch = scanner.next()) {
                    for (int row = 0; row < batch.rows(); row++) {
                        rows.add(batch.row(row));
                    }
                }
            }
        }
        return rows;
    }

    /**
     * Groups the splits' rows by the scan's columns, into at most a million groups. A result has
     * those columns and then the aggregates. Without columns there is exactly one. The scan's limit
     * is ignored.
     */
    public List<Object[]> aggregate(Scan scan, List<Aggregate> aggregates, List<Split> splits) {
        return attempt(
                couldNot("aggregate", scan.table),
                () -> new Aggregator(router, scan, aggregates).run(splits));
    }

    public Lookups lookups(KuduTable table, List<ColumnSchema> columns) {
        return new Lookups(router, table, columns);
    }

    // Writing

    public Writer writer(KuduTable table) {
        return writer(table, Transaction.NONE);
    }

    /** Its rows belong to the transaction with that id, which any process may have begun. */
    public Writer writer(KuduTable table, long transaction) {
        return new Writer(table, transaction);
    }

    public Transactions transactions() {
        admission.start();
        return transactions;
    }

    /** Waits for kudu-client's threads, since an engine may close their class loader next. */
    @Override
    public synchronized void close() {
        router.close();
        admission.close();
        attempt("could not close the client", () -> {
            if (kudu != null) {
                kudu.close();
                kudu = null;
            }
            kuduThreads.shutdown();
            return kuduThreads.awaitTermination(CLOSE_WAIT_S, TimeUnit.SECONDS);
        });
    }

    /** Runs a call of kudu-client, and puts the context before whatever it throws. */
    public static <T> T attempt(String context, Callable<T> call) {
        try {
            return call.call();
        } catch (Exception e) {
            throw PukuException.of(e).within(context);
        }
    }

    private Planner planner() {
        return new Planner(kudu(), router);
    }

    private static String couldNot(String verb, String table) {
        return "could not " + verb + " table \"" + table + "\"";
    }
}
