package puku.testing;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.io.UncheckedIOException;
import java.lang.ProcessBuilder.Redirect;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** A master with a lake, and three tablet servers, run by tests/harness/shell.py. */
public final class TestCluster implements AutoCloseable {
    /** The repository's folder. */
    public static final Path ROOT = Path.of(System.getProperty("root")).normalize();

    private final int catalogPort = freePort();
    private final Process shell;
    private final PrintStream commands;
    private final BufferedReader replies;
    private final String masters;
    private final Path certs;

    public TestCluster(String... tserverFlags) {
        this(false, List.of(tserverFlags), List.of());
    }

    private TestCluster(boolean isSecure, List<String> tserverFlags, List<String> masterFlags) {
        List<String> command = new ArrayList<>();
        command.add(ROOT.resolve("build/venv/bin/python").toString());
        command.addAll(List.of("-m", "harness.shell", isSecure ? "secure" : "puku", "3"));
        command.addAll(tserverFlags);
        command.addAll(List.of("--", "--http", "127.0.0.1:" + catalogPort));
        command.addAll(masterFlags);
        shell = start(
                new ProcessBuilder(command).directory(ROOT.resolve("tests").toFile()));
        commands = new PrintStream(shell.getOutputStream(), true, UTF_8);
        replies = new BufferedReader(new InputStreamReader(shell.getInputStream(), UTF_8));
        masters = reply("starting");
        certs = isSecure ? Path.of(reply("starting")) : null;
    }

    /** One with TLS, on which {@link #puku} is an admin. */
    public static TestCluster secure(String... masterFlags) {
        return new TestCluster(true, List.of(), List.of(masterFlags));
    }

    /** One that goes no further than a release of that level would. */
    public static TestCluster atLevel(int level) {
        List<String> flags = List.of("--max-level=" + level);
        return new TestCluster(false, flags, flags);
    }

    public String ca() {
        return certs.resolve("ca.crt").toString();
    }

    /** Writes a new JWT to that user's file. */
    public String tokenFile(String user, String... flags) {
        List<String> arguments = new ArrayList<>(List.of("token", user));
        arguments.addAll(List.of(flags));
        try {
            String jwt = keys(arguments.toArray(new String[0]));
            return Files.writeString(certs.resolve(user + ".jwt"), jwt).toString();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    /** Runs the puku command on the folder of certificates and keys. */
    public String keys(String... arguments) {
        return run(arguments, "--certs", certs.toString());
    }

    public static int freePort() {
        try (ServerSocket socket = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
            return socket.getLocalPort();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    public String masters() {
        return masters;
    }

    /** Of Iceberg's REST catalog. */
    public String catalogUri() {
        return "http://127.0.0.1:" + catalogPort;
    }

    /** Runs the puku command against this cluster, and gives its output. It must succeed. */
    public String puku(String... arguments) {
        return run(arguments, "--masters", masters);
    }

    private String run(String[] arguments, String flag, String value) {
        Path build = ROOT.resolve(System.getenv().getOrDefault("PUKU_BUILD", "build"));
        List<String> command = new ArrayList<>(List.of(arguments));
        command.add(0, build.resolve("bin/puku").toString());
        command.addAll(List.of(flag, value));
        ProcessBuilder builder = new ProcessBuilder(command);
        if (certs != null) {
            builder.environment().put("PUKU_CA", ca());
            builder.environment()
                    .put("PUKU_TOKEN_FILE", certs.resolve("admin.jwt").toString());
        }
        Process puku = start(builder);
        try {
            String output = new String(puku.getInputStream().readAllBytes(), UTF_8);
            if (puku.onExit().join().exitValue() != 0) {
                throw new AssertionError(command + " failed; its errors are above");
            }
            return output;
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    /** Sends SIGKILL to the server that leads most of the table's tablets. */
    public void killLeader(String table) {
        command("kill-leader " + table);
    }

    /** Starts the servers that were killed. */
    public void revive() {
        command("revive");
    }

    /** Sends SIGKILL to every server, and starts them again. */
    public void restart() {
        command("restart");
    }

    @Override
    public void close() {
        commands.close();
        if (shell.onExit().join().exitValue() != 0) {
            throw new AssertionError("a server misbehaved; its output is above");
        }
    }

    private synchronized void command(String line) {
        commands.println(line);
        reply(line);
    }

    private String reply(String step) {
        try {
            String line = replies.readLine();
            if (line == null) {
                throw new AssertionError(
                        "the cluster failed at " + step + "; its errors are above");
            }
            return line;
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    private static Process start(ProcessBuilder builder) {
        try {
            return builder.redirectError(Redirect.INHERIT).start();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }
}
