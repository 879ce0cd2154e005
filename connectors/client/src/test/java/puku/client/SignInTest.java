package puku.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import org.apache.kudu.client.KuduTable;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;

import puku.client.PukuException.Code;
import puku.testing.TestCluster;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;

/** A secure cluster, whose authentication tokens are brief. */
final class SignInTest {
    private static final Duration SESSION = Duration.ofSeconds(5);

    private static TestCluster cluster;
    private static long rows;

    @BeforeAll
    static void start() {
        cluster = TestCluster.secure("--session-lifetime=" + SESSION.toSeconds() + "s");
        cluster.puku("table", "create", "CREATE TABLE t (k BIGINT PRIMARY KEY, s STRING)");
        cluster.puku("grant", "write", "t", "--to", "ada");
    }

    @AfterAll
    static void stop() {
        cluster.close();
    }

    @Test
    void aDelegationLastsUntilItsTokenExpiresAndCanBeRenewed() throws Exception {
        String file = cluster.tokenFile("ada");
        try (PukuClient driver = connect(cluster.ca(), file);
                PukuClient executor = new PukuClient(cluster.masters(), driver.delegate())) {
            String jwt = Files.readString(Path.of(file)).strip();
            assertFalse(new String(driver.delegate(), ISO_8859_1).contains(jwt));
            KuduTable table = assertWorks(executor);
            assertWorks(driver);
            Thread.sleep(SESSION.toMillis());
            assertFails(Code.UNAUTHENTICATED, "expired", () -> executor.now(table));
            assertWorks(driver);
            executor.renew(driver.delegate());
            assertWorks(executor);
        }
    }

    @Test
    void aClientOutlivesARevocationByItsFile() throws Exception {
        String file = cluster.tokenFile("ada");
        try (PukuClient client = connect(cluster.ca(), file)) {
            assertWorks(client);
            cluster.keys("token-key", "roll");
            cluster.tokenFile("ada");
            cluster.tokenFile("admin", "--admin");
            cluster.keys("token-key", "revoke");
            Thread.sleep(SESSION.toMillis());
            assertWorks(client);
        }
    }

    @Test
    void refusalsSayWhyAndAreNotRetried() throws IOException {
        String ada = cluster.tokenFile("ada");
        String junk = Files.writeString(Path.of(ada + ".junk"), "junk").toString();
        assertRefused(Code.UNAUTHENTICATED, "needs a token", "", "");
        assertRefused(Code.UNAUTHENTICATED, "needs a token", cluster.ca(), "");
        assertRefused(Code.UNAUTHENTICATED, "not a JWT", cluster.ca(), junk);
        assertRefused(Code.UNAUTHENTICATED, "not from the CA", "", ada);
        assertRefused(Code.INVALID, "could not read the CA", junk, ada);
        assertRefused(Code.INVALID, "could not read the token", cluster.ca(), ada + ".none");
        assertRefused(Code.DENIED, "eve", cluster.ca(), cluster.tokenFile("eve"));
    }

    private static PukuClient connect(String ca, String tokenFile) {
        return new PukuClient(cluster.masters(), new Credentials(ca, tokenFile));
    }

    /** Writes by kudu-client, and reads more than a TLS record by this library's own calls. */
    private static KuduTable assertWorks(PukuClient client) {
        KuduTable table = client.open("t");
        Writer writer = client.writer(table);
        writer.write(
                Writer.Kind.INSERT, new int[] {0, 1}, new Object[] {++rows, "x".repeat(50000)});
        writer.flush();
        Scan scan = new Scan("t").select(List.of(table.getSchema().getColumn("s")));
        assertEquals(rows, client.rows(table, scan).size());
        return table;
    }

    private static void assertRefused(Code code, String phrase, String ca, String tokenFile) {
        assertFails(code, phrase, () -> {
            try (PukuClient client = connect(ca, tokenFile)) {
                client.open("t");
            }
        });
    }

    private static void assertFails(Code code, String phrase, Executable work) {
        PukuException failure = assertThrows(PukuException.class, work);
        assertEquals(code, failure.code(), failure.getMessage());
        assertTrue(failure.getMessage().contains(phrase), failure.getMessage());
    }
}
