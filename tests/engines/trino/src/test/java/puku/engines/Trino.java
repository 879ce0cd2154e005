package puku.engines;

import static org.junit.jupiter.api.Assertions.assertTrue;

import io.trino.jdbc.TrinoResultSet;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.ResultSetMetaData;
import java.sql.SQLException;
import java.sql.Statement;
import java.sql.Types;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.stream.Stream;

/** A Trino server on loopback with the catalog tpch and some more, and a connection to it. */
final class Trino {
    private static final Duration START_LIMIT = Duration.ofMinutes(8);

    /** Each row as its cells joined by spaces, and how many rows the connectors handed to the engine. */
    record Answer(List<String> rows, long received) {}

    private final Path log;
    private final Process server;
    private final Connection connection;

    /** Each catalog is named after its connector, and has those further properties. */
    Trino(Path folder, Map<String, String> catalogs) throws IOException, SQLException {
        Path home = Path.of(System.getProperty("root"))
                .resolve(System.getenv().getOrDefault("TRINO_HOME", "build/trino"));
        int port = LakeStory.freePort();
        configure(folder, home, port, catalogs);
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

    LakeStory.Rows typedQuery(String sql) throws SQLException {
        try (Statement statement = connection.createStatement();
                ResultSet result = statement.executeQuery(sql)) {
            ResultSetMetaData columns = result.getMetaData();
            LakeStory.Rows rows = new LakeStory.Rows(new ArrayList<>(), new ArrayList<>());
            for (int i = 1; i <= columns.getColumnCount(); i++) {
                rows.columns().add(columns.getColumnName(i));
            }
            while (result.next()) {
                List<Object> row = new ArrayList<>();
                for (int i = 1; i <= columns.getColumnCount(); i++) {
                    row.add(cell(result, i, columns.getColumnType(i)));
                }
                rows.cells().add(row);
            }
            return rows;
        }
    }

    /** Dates and times by their text, since java.sql's have another calendar. */
    private static Object cell(ResultSet result, int column, int type) throws SQLException {
        String text = result.getString(column);
        if (text == null || type == Types.DATE) {
            return text;
        } else if (type == Types.TIMESTAMP || type == Types.TIMESTAMP_WITH_TIMEZONE) {
            return Instant.parse(text.replace(" UTC", "").replace(' ', 'T') + "Z");
        }
        return result.getObject(column);
    }

    private static void configure(Path folder, Path home, int port, Map<String, String> catalogs)
            throws IOException {
        Path properties = Files.createDirectories(folder.resolve("etc/catalog"));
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
        Path plugins = Files.createDirectory(folder.resolve("plugin"));
        for (String name :
                Stream.concat(Stream.of("tpch"), catalogs.keySet().stream()).toList()) {
            Files.writeString(
                    properties.resolve(name + ".properties"),
                    "connector.name=" + name + "\n" + catalogs.getOrDefault(name, ""));
            Files.createSymbolicLink(
                    plugins.resolve(name), home.resolve("plugin").resolve(name));
        }
    }
}
