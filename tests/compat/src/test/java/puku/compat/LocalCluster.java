package puku.compat;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotNull;

import static java.nio.charset.StandardCharsets.UTF_8;

import org.apache.kudu.client.KuduClient;
import org.junit.jupiter.api.extension.AfterAllCallback;
import org.junit.jupiter.api.extension.BeforeAllCallback;
import org.junit.jupiter.api.extension.ExtensionContext;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.PrintStream;
import java.lang.ProcessBuilder.Redirect;
import java.nio.file.Path;

/** A master and three tablet servers for one test class, run by tests/harness/shell.py. */
final class LocalCluster implements BeforeAllCallback, AfterAllCallback {
    private static final long TIMEOUT_MS = 60_000;

    private Process shell;
    private PrintStream commands;
    private BufferedReader replies;
    private String masters;
    private KuduClient client;

    @Override
    public void beforeAll(ExtensionContext context) throws IOException {
        Path root = Path.of(System.getProperty("root"));
        String python = root.resolve("build/venv/bin/python").toString();
        shell = new ProcessBuilder(python, "-m", "harness.shell", System.getProperty("store"))
                .directory(root.resolve("tests").toFile())
                .redirectError(Redirect.INHERIT)
                .start();
        commands = new PrintStream(shell.getOutputStream(), true, UTF_8);
        replies = shell.inputReader(UTF_8);
        masters = replies.readLine();
        assertNotNull(masters, "the cluster did not start");
        client = newClient();
    }

    @Override
    public void afterAll(ExtensionContext context) throws Exception {
        try {
            if (client != null) {
                client.close();
            }
        } finally {
            commands.close();
            assertEquals(0, shell.waitFor(), "a server misbehaved; its output is above");
        }
    }

    KuduClient client() {
        return client;
    }

    /** One that has cached nothing. The caller closes it. */
    KuduClient newClient() {
        return new KuduClient.KuduClientBuilder(masters)
                .defaultOperationTimeoutMs(TIMEOUT_MS)
                .defaultAdminOperationTimeoutMs(TIMEOUT_MS)
                .build();
    }

    void flush(String table) throws IOException {
        command("flush " + table);
    }

    /** Sends SIGKILL to the server that leads most of the table's tablets. */
    void killLeader(String table) throws IOException {
        command("kill-leader " + table);
    }

    void revive() throws IOException {
        command("revive");
    }

    private void command(String line) throws IOException {
        commands.println(line);
        assertEquals("ok", replies.readLine(), line);
    }
}
