package puku.client.rpc;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.NANOSECONDS;

import org.apache.kudu.shaded.com.google.protobuf.ByteString;
import org.apache.kudu.shaded.com.google.protobuf.MessageLite;

import puku.client.PukuException;
import puku.client.PukuException.Code;
import puku.wire.MasterOuterClass.Address;
import puku.wire.MasterOuterClass.GetTabletLocationsReply;
import puku.wire.MasterOuterClass.GetTabletLocationsRequest;
import puku.wire.MasterOuterClass.Role;
import puku.wire.MasterOuterClass.ServerLocation;
import puku.wire.MasterOuterClass.TabletLocation;

import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.BiConsumer;
import java.util.function.Supplier;

/**
 * Takes each call to the server that can answer it, and tries again until the timeout. A request
 * may therefore arrive twice. Threads: any. Futures complete on threads that must not be made to
 * wait.
 */
public final class Router implements AutoCloseable {
    private static final int MAX_ROUTES = 100_000;
    private static final int MAX_PAUSE_MS = 250;

    private final long timeoutMs;
    private final Login login;
    private final Route masters;
    private final Map<String, Route> tablets = new ConcurrentHashMap<>();
    private final Map<String, Channel> channels = new HashMap<>();
    private final ScheduledThreadPoolExecutor timer =
            new ScheduledThreadPoolExecutor(1, work -> Channel.daemon("puku-timer", work));

    /** Each master is host:port. */
    public Router(List<String> masters, Duration timeout, Login login) {
        this.login = login;
        this.masters = new Route(masters, () -> CompletableFuture.completedFuture(masters));
        this.timeoutMs = timeout.toMillis();
        timer.setRemoveOnCancelPolicy(true);
    }

    public <T> CompletableFuture<Reply<T>> toMaster(Method<T> method, MessageLite request) {
        return new Call<>(masters, method, request, false).start();
    }

    /** For work that takes as long as it takes. It is not tried again after the timeout. */
    public <T> CompletableFuture<Reply<T>> toMasterPatiently(
            Method<T> method, MessageLite request) {
        return new Call<>(masters, method, request, true).start();
    }

    /** Fails with NOT_FOUND if the masters no longer know the tablet. Its id is in hex. */
    public <T> CompletableFuture<Reply<T>> toLeader(
            String tablet, Method<T> method, MessageLite request) {
        return along(route(tablet), method, request);
    }

    public <T> CompletableFuture<Reply<T>> along(
            Route route, Method<T> method, MessageLite request) {
        return new Call<>(route, method, request, false).start();
    }

    /** Tries again only while that server says that it is busy. */
    public <T> CompletableFuture<Reply<T>> toServer(
            String server, Method<T> method, MessageLite request) {
        return along(new Route(List.of(server), null), method, request);
    }

    /** Takes note of where a tablet is, and gives its replicas' addresses, the leader's first. */
    public List<String> learn(TabletLocation tablet, List<ServerLocation> servers) {
        List<String> replicas = replicas(tablet, servers);
        route(tablet.getTabletId().toStringUtf8()).replace(replicas);
        return replicas;
    }

    /** The work must not block. */
    public Future<?> every(Duration period, Runnable work) {
        return timer.scheduleWithFixedDelay(
                work, period.toMillis(), period.toMillis(), MILLISECONDS);
    }

    @Override
    public void close() {
        List<Channel> open;
        synchronized (this) {
            timer.shutdown();
            open = new ArrayList<>(channels.values());
        }
        open.forEach(Channel::close);
    }

    private Route route(String tablet) {
        if (tablets.size() > MAX_ROUTES) {
            tablets.clear();
        }
        return tablets.computeIfAbsent(tablet, id -> new Route(List.of(), () -> locate(id)));
    }

    private CompletableFuture<List<String>> locate(String tablet) {
        GetTabletLocationsRequest request = GetTabletLocationsRequest.newBuilder()
                .addTabletIds(ByteString.copyFromUtf8(tablet))
                .setSharedServers(true)
                .build();
        return toMaster(Method.GET_TABLET_LOCATIONS, request).thenApply(reply -> {
            GetTabletLocationsReply found = reply.message();
            if (found.getTabletsCount() > 0) {
                return replicas(found.getTablets(0), found.getServersList());
            } else if (Failures.of(found.getFailures(0).getStatus()).code() == Code.NOT_FOUND) {
                throw new PukuException(
                        Code.NOT_FOUND,
                        "tablet " + tablet + " is gone: its table or range was dropped");
            }
            return List.of();
        });
    }

    private static List<String> replicas(TabletLocation tablet, List<ServerLocation> servers) {
        List<String> replicas = new ArrayList<>();
        for (TabletLocation.Replica replica : tablet.getReplicasList()) {
            Address address = servers.get(replica.getServer()).getAddresses(0);
            replicas.add(
                    replica.getRole() == Role.LEADER ? 0 : replicas.size(),
                    address.getHost() + ":" + address.getPort());
        }
        return replicas;
    }

    private synchronized Channel channel(String server) {
        if (timer.isShutdown()) {
            throw new PukuException(Code.CANCELLED, "the client was closed");
        }
        return channels.compute(
                server,
                (key, known) ->
                        known == null || known.hasFailed() ? new Channel(key, login) : known);
    }

    /** One call, through all its attempts. They follow one another, so nothing here is shared. */
    private final class Call<T> {
        private final Route route;
        private final Method<T> method;
        private final MessageLite request;
        private final boolean isPatient;
        private final CompletableFuture<Reply<T>> result = new CompletableFuture<>();
        private final long startNs = System.nanoTime();
        private int misses;
        private int pauses;
        private String lastCause = "the masters know no replica";

        Call(Route route, Method<T> method, MessageLite request, boolean isPatient) {
            this.route = route;
            this.method = method;
            this.request = request;
            this.isPatient = isPatient;
        }

        CompletableFuture<Reply<T>> start() {
            attempt();
            return result;
        }

        private void attempt() {
            long leftMs = timeoutMs - NANOSECONDS.toMillis(System.nanoTime() - startNs);
            String server = route.pick();
            if (leftMs <= 0) {
                result.completeExceptionally(new PukuException(
                        Code.TIMEOUT,
                        String.format(
                                "timed out after %d ms of calling %s (last try: %s)",
                                timeoutMs, route, lastCause)));
            } else if (server == null) {
                relocate();
            } else {
                long limitMs = isPatient ? 0 : leftMs;
                then(() -> channel(server).call(method, request, limitMs), (reply, thrown) -> {
                    if (thrown == null) {
                        result.complete(reply);
                    } else {
                        retry(server, PukuException.of(thrown));
                    }
                });
            }
        }

        private void retry(String server, PukuException failure) {
            Code code = failure.code();
            boolean isMiss = code == Code.NOT_LEADER
                    || code == Code.NETWORK
                    || code == Code.UNAVAILABLE
                    || code == Code.TIMEOUT;
            lastCause = failure.getMessage();
            if (code == Code.BUSY) {
                pause();
            } else if (!isMiss || route.isFixed()) {
                result.completeExceptionally(failure);
            } else if (route.miss(server) > ++misses) {
                attempt();
            } else {
                relocate();
            }
        }

        private void relocate() {
            boolean isFirst = misses == 0 && pauses == 0;
            misses = 0;
            then(route::relocate, (known, thrown) -> {
                if (thrown != null) {
                    result.completeExceptionally(PukuException.of(thrown));
                } else if (isFirst && known) {
                    attempt();
                } else {
                    pause();
                }
            });
        }

        private void pause() {
            int longestMs = Math.min(4 << Math.min(pauses++, 8), MAX_PAUSE_MS);
            int pauseMs = ThreadLocalRandom.current().nextInt(longestMs / 2, longestMs + 1);
            CompletableFuture.delayedExecutor(pauseMs, MILLISECONDS, Runnable::run)
                    .execute(this::attempt);
        }

        @SuppressWarnings("FutureReturnValueIgnored") // Every outcome goes to next.
        private <U> void then(Supplier<CompletableFuture<U>> step, BiConsumer<U, Throwable> next) {
            CompletableFuture<U> outcome;
            try {
                outcome = step.get();
            } catch (RuntimeException e) {
                outcome = CompletableFuture.failedFuture(e);
            }
            outcome.whenComplete(next);
        }
    }
}
