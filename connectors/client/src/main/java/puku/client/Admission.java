package puku.client;

import static puku.client.PukuException.await;

import org.apache.kudu.client.KuduClient;
import org.apache.kudu.shaded.com.google.protobuf.ByteString;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

import puku.client.PukuException.Code;
import puku.client.rpc.Login;
import puku.client.rpc.Method;
import puku.client.rpc.Router;
import puku.wire.Envelope.Empty;
import puku.wire.MasterOuterClass.ConnectToMasterReply;

import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * Keeps a fresh authentication token at hand, for kudu-client and for other processes. kudu-client
 * never gets the JWT, since it would keep its first one for ever. Threads: any.
 */
final class Admission {
    private static final Logger LOG = LoggerFactory.getLogger(Admission.class);
    private static final Duration WATCH = Duration.ofSeconds(1);
    private static final Duration RETRY = Duration.ofSeconds(10);

    private final List<String> masters;
    private final Duration timeout;
    private final Login login;
    private final Router router;
    private final Object starting = new Object();
    private boolean hasStarted;
    private KuduClient kudu;
    private volatile Router renewer;
    private volatile ByteString lastJwt;
    private volatile Instant due;

    Admission(List<String> masters, Duration timeout, Login login, Router router) {
        this.masters = masters;
        this.timeout = timeout;
        this.login = login;
        this.router = router;
    }

    /** Waits for the first token, if this is a client that fetches its own. */
    void start() {
        synchronized (starting) {
            if (!hasStarted && login.signsIn()) {
                lastJwt = login.jwt();
                take(await(router.toMaster(Method.CONNECT_TO_MASTER, Empty.getDefaultInstance()))
                        .message());
                var unused = router.every(WATCH, this::renewIfDue);
            }
            hasStarted = true;
        }
    }

    /** Throws if a master wants a token. kudu-client would retry that until its deadline. */
    void checkThatNoneIsNeeded() {
        CompletableFuture<Void> verdict = new CompletableFuture<>();
        AtomicInteger left = new AtomicInteger(masters.size());
        for (String master : masters) {
            var unused = router.toServer(master, Method.IDENTIFY, Empty.getDefaultInstance())
                    .whenComplete((reply, thrown) -> {
                        if (thrown != null
                                && PukuException.of(thrown).code() == Code.UNAUTHENTICATED) {
                            verdict.completeExceptionally(thrown);
                        } else if (thrown == null || left.decrementAndGet() == 0) {
                            verdict.complete(null);
                        }
                    });
        }
        await(verdict);
    }

    /** Gives it the token, and each later one. */
    synchronized void supply(KuduClient client) {
        kudu = client;
        client.importAuthenticationCredentials(login.export());
    }

    synchronized void adopt(byte[] delegation) {
        if (login.adopt(delegation) && kudu != null) {
            supply(kudu);
        }
    }

    void close() {
        Router last = renewer;
        if (last != null) {
            last.close();
        }
    }

    private synchronized void take(ConnectToMasterReply reply) {
        due = Instant.now().plus(RETRY);
        if (reply.hasToken()) {
            login.take(reply.getToken(), reply.getAuthoritiesList());
            due = Instant.now()
                    .plus(Duration.between(Instant.now(), login.expiry()).dividedBy(2));
            if (kudu != null) {
                supply(kudu);
            }
        }
    }

    /** On connections of its own, since an older one would earn a token only for an older JWT. */
    private void renewIfDue() {
        ByteString jwt = login.jwt();
        if (renewer != null || (jwt.equals(lastJwt) && Instant.now().isBefore(due))) {
            return;
        }
        lastJwt = jwt;
        Router fresh = new Router(masters, timeout, login);
        renewer = fresh;
        var unused = fresh.toMaster(Method.CONNECT_TO_MASTER, Empty.getDefaultInstance())
                .thenAccept(reply -> take(reply.message()))
                .whenComplete((nothing, thrown) -> {
                    if (thrown != null && PukuException.of(thrown).code() != Code.CANCELLED) {
                        LOG.warn(
                                "could not renew the authentication token: {}",
                                PukuException.of(thrown).getMessage());
                        due = Instant.now().plus(RETRY);
                    }
                    fresh.close();
                    renewer = null;
                });
    }
}
