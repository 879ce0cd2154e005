package puku.bench;

import org.apache.kudu.client.KuduClient;
import org.apache.kudu.client.KuduSession;

import java.io.IOException;
import java.util.Collections;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;

/** Runs small operations with a fixed number of them in flight. */
final class Workers {
    static final int IN_FLIGHT = 16;
    static final ExecutorService POOL = Executors.newCachedThreadPool(task -> {
        Thread thread = new Thread(task);
        thread.setDaemon(true); // So that a step that throws ends the process.
        return thread;
    });

    interface Task {
        /** The session is this thread's, and waits for each write's answer. */
        void run(KuduSession session, int index) throws IOException;
    }

    private Workers() {}

    /** Runs the task for each index below count. */
    static Latencies run(KuduClient client, int threads, int count, Task task)
            throws InterruptedException, ExecutionException {
        long[] nanos = new long[count];
        AtomicInteger next = new AtomicInteger();
        Callable<Void> worker = () -> {
            KuduSession session = client.newSession();
            for (int i = next.getAndIncrement(); i < count; i = next.getAndIncrement()) {
                long started = System.nanoTime();
                task.run(session, i);
                nanos[i] = System.nanoTime() - started;
            }
            session.close();
            return null;
        };
        for (Future<Void> done : POOL.invokeAll(Collections.nCopies(threads, worker))) {
            done.get();
        }
        return new Latencies(nanos);
    }
}
