package puku.client.rpc;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import org.apache.kudu.shaded.com.google.protobuf.ByteString;
import org.apache.kudu.shaded.com.google.protobuf.MessageLite;

import puku.client.PukuException;
import puku.client.PukuException.Code;
import puku.wire.Envelope.Empty;
import puku.wire.Envelope.RequestHeader;

import java.io.BufferedInputStream;
import java.io.FilterInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.net.InetSocketAddress;
import java.net.SocketTimeoutException;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * One connection to one server, which any number of calls share. A thread writes and another reads,
 * so no caller blocks. Replies complete their futures on the reading thread, which must not be made
 * to wait.
 *
 * <p>A server that is silent while calls wait is asked who it is. If it does not answer even that,
 * it is taken for frozen, and the connection fails with all its calls.
 */
final class Channel {
    private static final int BUFFER_BYTES = 32 << 10;
    private static final int SILENCE_MS = 1000;
    private static final int MAX_SILENCES = 5;

    private final String server;
    private final Login login;
    private final Line line = new Line();
    private final BlockingQueue<byte[]> outbox = new LinkedBlockingQueue<>();
    private final Map<Integer, CompletableFuture<Frame>> waiting = new ConcurrentHashMap<>();
    private final AtomicInteger lastId = new AtomicInteger();
    private final Thread writer;
    private volatile PukuException failure;
    private volatile boolean isNegotiated;

    Channel(String server, Login login) {
        this.server = server;
        this.login = login;
        writer = daemon("puku-write-" + server, this::write);
        writer.start();
    }

    static Thread daemon(String name, Runnable work) {
        Thread thread = new Thread(work, name);
        thread.setDaemon(true);
        return thread;
    }

    boolean hasFailed() {
        return failure != null;
    }

    /** A timeout of 0 waits for as long as the server lives. */
    <T> CompletableFuture<Reply<T>> call(Method<T> method, MessageLite request, long timeoutMs) {
        int id = lastId.incrementAndGet() & Integer.MAX_VALUE;
        CompletableFuture<Frame> answer = new CompletableFuture<>();
        waiting.put(id, answer);
        if (timeoutMs > 0) {
            answer = answer.orTimeout(timeoutMs, MILLISECONDS);
        }
        outbox.add(Frame.request(header(id, method, timeoutMs), request));
        if (failure != null) {
            answer.completeExceptionally(failure);
        }
        return answer.handle((frame, thrown) -> {
            waiting.remove(id);
            if (thrown instanceof PukuException) {
                throw (PukuException) thrown;
            } else if (thrown != null) {
                throw new PukuException(Code.TIMEOUT, server + " did not answer in time");
            }
            try {
                return frame.reply(server, method);
            } catch (IOException e) {
                throw new PukuException(Code.CORRUPT, "could not read a reply of " + server, e);
            }
        });
    }

    void close() {
        fail(new PukuException(Code.CANCELLED, "the client was closed"));
    }

    private static RequestHeader header(int id, Method<?> method, long timeoutMs) {
        RequestHeader.Builder header = RequestHeader.newBuilder()
                .setCallId(id)
                .setMethod(RequestHeader.Method.newBuilder()
                        .setService(ByteString.copyFromUtf8(method.service))
                        .setName(ByteString.copyFromUtf8(method.name)));
        if (timeoutMs > 0) {
            header.setTimeoutMs((int) Math.min(timeoutMs, Integer.MAX_VALUE));
        }
        return header.build();
    }

    private void write() {
        try {
            int colon = server.lastIndexOf(':');
            String host = server.substring(0, colon).replaceAll("^\\[|\\]$", "");
            line.connect(
                    new InetSocketAddress(host, Integer.parseInt(server.substring(colon + 1))),
                    SILENCE_MS * MAX_SILENCES);
            line.setTcpNoDelay(true);
            line.setSoTimeout(SILENCE_MS);
            line.negotiate(
                    new BufferedInputStream(new Watched(line.getInputStream()), BUFFER_BYTES),
                    host,
                    login);
            isNegotiated = true;
            daemon("puku-read-" + server, this::read).start();
            while (failure == null) {
                line.send(outbox.take());
            }
        } catch (IOException | InterruptedException | RuntimeException e) {
            lose(e);
        }
    }

    private void read() {
        try {
            while (true) {
                Frame frame = line.receive();
                CompletableFuture<Frame> answer = waiting.get(frame.callId());
                if (answer != null) {
                    answer.complete(frame);
                }
            }
        } catch (IOException | RuntimeException | OutOfMemoryError e) {
            lose(e);
        }
    }

    /** The socket's bytes. It waits for them for as long as the server shows life. */
    private final class Watched extends FilterInputStream {
        Watched(InputStream socket) {
            super(socket);
        }

        @Override
        public int read(byte[] bytes, int start, int count) throws IOException {
            for (int silences = 0; ; ) {
                try {
                    return in.read(bytes, start, count);
                } catch (SocketTimeoutException e) {
                    if (silences == 0 && waiting.isEmpty()) {
                        continue;
                    } else if (++silences == MAX_SILENCES) {
                        throw new IOException("it shows no sign of life", e);
                    } else if (silences == 1 && isNegotiated) {
                        int id = lastId.incrementAndGet() & Integer.MAX_VALUE;
                        outbox.add(Frame.request(
                                header(id, Method.IDENTIFY, 0), Empty.getDefaultInstance()));
                    }
                }
            }
        }
    }

    private void lose(Throwable cause) {
        if (cause instanceof PukuException
                && ((PukuException) cause).code() == Code.UNAUTHENTICATED) {
            fail(((PukuException) cause).within("could not sign in to " + server));
        } else {
            fail(new PukuException(
                    Code.NETWORK, "could not reach " + server + ": " + cause.getMessage(), cause));
        }
    }

    private void fail(PukuException cause) {
        synchronized (this) {
            if (failure != null) {
                return;
            }
            failure = cause;
        }
        try {
            line.close();
        } catch (IOException e) {
            cause.addSuppressed(e);
        }
        waiting.values().forEach(answer -> answer.completeExceptionally(cause));
        writer.interrupt();
    }
}
