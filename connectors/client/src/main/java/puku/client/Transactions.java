package puku.client;

import static puku.client.PukuException.await;

import org.apache.kudu.client.KuduTable;
import org.apache.kudu.shaded.com.google.protobuf.ByteString;
import org.apache.kudu.shaded.com.google.protobuf.MessageLite;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

import puku.client.PukuException.Code;
import puku.client.Transaction.State;
import puku.client.layout.Bounds;
import puku.client.rpc.Method;
import puku.client.rpc.Router;
import puku.wire.Transactions.ListTransactionsReply;
import puku.wire.Transactions.ListTransactionsRequest;
import puku.wire.Transactions.OverwriteTableRequest;
import puku.wire.Transactions.TransactionRequest;

import java.util.ArrayList;
import java.util.EnumSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Future;
import java.util.function.LongConsumer;

/**
 * The calls that begin and end transactions. Any process of the same user may make any of them, and
 * repeat it. Rows go by {@link PukuClient#writer(KuduTable, long)}. Threads: any.
 */
public final class Transactions {
    private static final Logger LOG = LoggerFactory.getLogger(Transactions.class);
    private static final String SERVICE = "puku.MasterService";
    private static final Method<puku.wire.Transactions.Transaction> BEGIN =
            method("BeginTransaction");
    private static final Method<puku.wire.Transactions.Transaction> OVERWRITE =
            method("OverwriteTable");
    private static final Method<puku.wire.Transactions.Transaction> KEEP_ALIVE =
            method("KeepTransactionAlive");
    private static final Method<puku.wire.Transactions.Transaction> GET = method("GetTransaction");
    private static final Method<puku.wire.Transactions.Transaction> COMMIT =
            method("CommitTransaction");
    private static final Method<puku.wire.Transactions.Transaction> ABORT =
            method("AbortTransaction");
    private static final Method<ListTransactionsReply> LIST =
            new Method<>(SERVICE, "ListTransactions", ListTransactionsReply.parser());

    private static final int WAIT_MS = 2000;
    private static final int KEEPALIVES_PER_TIMEOUT = 5;

    /** After any other failure, the master may have taken the call. */
    private static final Set<Code> REFUSALS =
            EnumSet.of(Code.INVALID, Code.NOT_FOUND, Code.UNSUPPORTED, Code.DENIED);

    private final Router router;
    private final Map<Long, Future<?>> keptAlive = new ConcurrentHashMap<>();

    Transactions(Router router) {
        this.router = router;
    }

    /** With a label, it may be in any state. UNSUPPORTED means that the cluster is too old. */
    public Transaction begin(Terms terms) {
        return PukuClient.attempt(
                "could not begin a transaction", () -> call(BEGIN, terms.request.build()));
    }

    /**
     * For a statement: begins one, keeps it alive, has the work declare what it overwrites, and
     * gives its id. The remedy tells the user of a cluster that is too old how to do without.
     */
    public long open(Terms terms, LongConsumer declare, String remedy) {
        Transaction transaction;
        try {
            transaction = begin(terms).expect(State.OPEN);
        } catch (PukuException e) {
            throw e.code() != Code.UNSUPPORTED
                    ? e
                    : new PukuException(
                            e.code(), e.getMessage() + "; to write without one, " + remedy, e);
        }
        try {
            keepAlive(transaction);
            declare.accept(transaction.id());
            return transaction.id();
        } catch (RuntimeException e) {
            discard(transaction.id());
            throw e;
        }
    }

    /** Goes on until it is no longer open, or until {@link #letGo} or the client's closing. */
    public void keepAlive(Transaction transaction) {
        keptAlive.computeIfAbsent(
                transaction.id(),
                id -> router.every(
                        transaction.timeout().dividedBy(KEEPALIVES_PER_TIMEOUT), () -> touch(id)));
    }

    /** Stops keeping it alive, so that it expires unless someone else sees to it. */
    public void letGo(long id) {
        Future<?> timer = keptAlive.remove(id);
        if (timer != null) {
            timer.cancel(false);
        }
    }

    // An overwrite is declared before the transaction writes to the table.

    /** At the commit, the table's rows become those that the transaction wrote there. */
    public void overwrite(long id, KuduTable table) {
        overwrite(id, table, OverwriteTableRequest.newBuilder());
    }

    /** Likewise the ranges within these bounds. INVALID if any cuts through one, or holds none. */
    public void overwrite(long id, KuduTable table, List<Bounds> spans) {
        if (spans.isEmpty()) {
            return; // The master would take it for the whole table.
        }
        OverwriteTableRequest.Builder request = OverwriteTableRequest.newBuilder();
        for (Bounds span : spans) {
            request.addSpans(OverwriteTableRequest.Span.newBuilder()
                    .setStart(ByteString.copyFrom(span.lowerKey(table)))
                    .setEnd(ByteString.copyFrom(span.upperKey(table))));
        }
        overwrite(id, table, request);
    }

    /** Likewise each range that the transaction writes to. */
    public void overwriteWrittenRanges(long id, KuduTable table) {
        overwrite(id, table, OverwriteTableRequest.newBuilder().setWrittenRanges(true));
    }

    /**
     * Waits for the decision for as long as a master answers, and gives {@link Transaction#commit}.
     * All writers must have been flushed. After CONFLICT and ABORTED nothing was written. After
     * IN_DOUBT all or nothing was, and calling again tells which.
     */
    public long commit(long id) {
        Transaction outcome;
        try {
            do {
                outcome = call(COMMIT, about(id).setWaitMs(WAIT_MS).build());
            } while (outcome.state() == State.COMMITTING);
        } catch (PukuException e) {
            if (REFUSALS.contains(e.code())) {
                throw e.within("could not commit transaction " + id);
            }
            throw new PukuException(
                    Code.IN_DOUBT,
                    "transaction " + id + " may or may not have been committed: " + e.getMessage(),
                    e);
        } finally {
            letGo(id);
        }
        return outcome.expect(State.COMMITTED).commit();
    }

    /** Gives it as ABORTED, or as COMMITTED if it is too late. */
    public Transaction abort(long id) {
        letGo(id);
        return PukuClient.attempt(
                "could not abort transaction " + id, () -> call(ABORT, about(id).build()));
    }

    /** Aborts while another failure is on its way, so it throws none. The id may be NONE. */
    public void discard(long id) {
        try {
            if (id != Transaction.NONE) {
                abort(id);
            }
        } catch (PukuException e) {
            LOG.warn("{}; if it is open, it will expire", e.getMessage());
        }
    }

    /** NOT_FOUND once its outcome is forgotten. */
    public Transaction get(long id) {
        return PukuClient.attempt(
                "could not find transaction " + id, () -> call(GET, about(id).build()));
    }

    /** Among this user's. */
    public Optional<Transaction> find(String label) {
        try {
            return Optional.of(
                    call(GET, TransactionRequest.newBuilder().setLabel(label).build()));
        } catch (PukuException e) {
            if (e.code() == Code.NOT_FOUND) {
                return Optional.empty();
            }
            throw e.within("could not find transaction \"" + label + "\"");
        }
    }

    /** This user's that are OPEN or COMMITTING, and whose labels start so, by rising id. */
    public List<Transaction> undecided(String labelPrefix) {
        ListTransactionsRequest.Builder request =
                ListTransactionsRequest.newBuilder().setOnlyOwn(true).setLabelPrefix(labelPrefix);
        List<Transaction> found = new ArrayList<>();
        ListTransactionsReply page;
        do {
            page = PukuClient.attempt(
                    "could not list transactions",
                    () -> await(router.toMaster(LIST, request.build())).message());
            for (puku.wire.Transactions.Transaction wire : page.getTransactionsList()) {
                found.add(new Transaction(wire));
                request.setAfter(wire.getId());
            }
        } while (page.getHasMore());
        found.removeIf(each -> each.state() == State.COMMITTED || each.state() == State.ABORTED);
        return found;
    }

    private void overwrite(long id, KuduTable table, OverwriteTableRequest.Builder request) {
        request.setId(id).setTableId(ByteString.copyFrom(Hex.parse(table.getTableId())));
        PukuClient.attempt(
                "could not overwrite table \"" + table.getName() + "\"",
                () -> call(OVERWRITE, request.build()).expect(State.OPEN));
    }

    @SuppressWarnings("FutureReturnValueIgnored") // The next turn makes up for a failure.
    private void touch(long id) {
        router.toMaster(KEEP_ALIVE, about(id).build()).whenComplete((reply, thrown) -> {
            if (thrown == null
                    ? new Transaction(reply.message()).state() != State.OPEN
                    : REFUSALS.contains(PukuException.of(thrown).code())) {
                letGo(id);
            }
        });
    }

    private Transaction call(
            Method<puku.wire.Transactions.Transaction> method, MessageLite request) {
        return new Transaction(await(router.toMaster(method, request)).message());
    }

    private static TransactionRequest.Builder about(long id) {
        return TransactionRequest.newBuilder().setId(id);
    }

    private static Method<puku.wire.Transactions.Transaction> method(String name) {
        return new Method<>(SERVICE, name, puku.wire.Transactions.Transaction.parser());
    }
}
