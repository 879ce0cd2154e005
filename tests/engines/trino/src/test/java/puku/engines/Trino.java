package puku.engines;

import static org.junit.jupiter.api.Assertions.assertTrue;

import io.trino.jdbc.TrinoResultSet;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.StringJoiner;

/** A Trino server on loopback with two catalogs, kudu and tpch, and a connection to it. */
final class Trino {
    private static final Duration START_LIMIT = Duration.ofMinutes(8);

    /** Each row as its cells joined by spaces, and how many rows the connectors handed to the engine. */
    record Answer(List<String> rows, long received) {}

    private final Path log;
    private final Process server;
    private final Connection connection;

    Trino(Path folder, String masters) throws IOException, SQLException {
        Path home = Path.of(System.getProperty("root"))
                .resolve(System.getenv().getOrDefault("TRINO_HOME", "build/trino"));
        int port = freePort();
        configure(folder, home, port, masters);
        log = folder.resolve("server.log");
        connection = DriverManager.getConnection(
                "jdbc:trino://127.0.0.1:" + port + "/kudu/default?user=puku");
        server = new ProcessBuilder(
                        Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                        "-Xmx2G",
                        "-XX:+UseG1GC",
                        "-XX:TieredStopAtLevel=1",
                        "-XX:ReservedCodeCacheSize=256M",
                        "-Djdk.attach.allowAttachSelf=true",
                        "-Dconfig=etc/config.properties",
                        "-cp",
                        home.resolve("lib/*").toString(),
                        "io.trino.server.TrinoServer")
                .directory(folder.toFile())
                .redirectErrorStream(true)
                .redirectOutput(log.toFile())
                .start();
        Runtime.getRuntime().addShutdownHook(new Thread(server::destroyForcibly));
    }

    void awaitStart() throws IOException, InterruptedException {
        Instant deadline = Instant.now().plus(START_LIMIT);
        while (!Files.readString(log).contains("SERVER STARTED") || !hasWorker()) {
            assertTrue(server.isAlive() && Instant.now().isBefore(deadline), Files.readString(log));
            Thread.sleep(200);
        }
    }

    /** The server announces its connectors to itself some seconds after it has started. */
    private boolean hasWorker() {
        try {
            return !query("SELECT name FROM tpch.tiny.region").rows().isEmpty();
        } catch (SQLException notYet) {
            return false;
        }
    }

    void stop() throws SQLException, InterruptedException {
        server.destroyForcibly().waitFor();
        connection.close();
    }

    /** Returns the number of rows that the statement wrote. */
    long execute(String sql) throws SQLException {
        try (Statement statement = connection.createStatement()) {
            statement.execute(sql);
            return statement.getLargeUpdateCount();
        }
    }

    Answer query(String sql) throws SQLException {
        try (Statement statement = connection.createStatement();
                ResultSet result = statement.executeQuery(sql)) {
            List<String> rows = new ArrayList<>();
            while (result.next()) {
                StringJoiner row = new StringJoiner(" ");
                for (int i = 1; i <= result.getMetaData().getColumnCount(); i++) {
                    row.add(result.getString(i));
                }
                rows.add(row.toString());
            }
            return new Answer(
                    rows, result.unwrap(TrinoResultSet.class).getStats().getProcessedRows());
        }
    }

    private static void configure(Path folder, Path home, int port, String masters)
            throws IOException {
        Path catalogs = Files.createDirectories(folder.resolve("etc/catalog"));
        Files.writeString(
                folder.resolve("etc/config.properties"),
                """
                coordinator=true
                node.environment=test
                node.bind-ip=127.0.0.1
                node.internal-address=127.0.0.1
                http-server.http.port=%1$d
                http-server.log.enabled=false
                discovery.uri=http://127.0.0.1:%1$d
                web-ui.enabled=false
                tracing.enabled=false
                """
                        .formatted(port));
        Files.writeString(
                catalogs.resolve("kudu.properties"),
                "connector.name=kudu\nkudu.client.master-addresses=" + masters);
        Files.writeString(catalogs.resolve("tpch.properties"), "connector.name=tpch");
        Path plugins = Files.createDirectory(folder.resolve("plugin"));
        for (String name : List.of("kudu", "tpch")) {
            Files.createSymbolicLink(
                    plugins.resolve(name), home.resolve("plugin").resolve(name));
        }
    }

    private static int freePort() throws IOException {
        try (ServerSocket socket = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
            return socket.getLocalPort();
        }
    }
}
