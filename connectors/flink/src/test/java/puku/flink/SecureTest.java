package puku.flink;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;

import static puku.flink.Rig.assertFails;
import static puku.flink.Rig.query;
import static puku.flink.Rig.run;
import static puku.flink.Rig.take;

import org.apache.flink.table.api.TableEnvironment;
import org.junit.jupiter.api.Test;

import puku.testing.TestCluster;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

final class SecureTest {
    @Test
    void aCatalogPassesItsCredentialsToJobsAndShowsNoSecret() throws Exception {
        Rig rig = new Rig(TestCluster::secure);
        try {
            rig.puku.puku("grant", "admin", "stock", "--to", "ada");
            String file = rig.puku.tokenFile("ada");
            TableEnvironment batch = session(rig, "batch", file);
            run(
                    batch,
                    "CREATE TABLE stock (id INT PRIMARY KEY NOT ENFORCED, n INT)",
                    "INSERT INTO stock VALUES (1, 10)");
            assertEquals(List.of("+I[1, 10]"), query(batch, "SELECT * FROM stock"));
            assertEquals(
                    List.of("+I[1, 10]"),
                    take(session(rig, "streaming", file).executeSql("SELECT * FROM stock"), 1));

            String shown = query(batch, "SHOW CREATE TABLE stock")
                    + batch.explainSql("INSERT INTO stock SELECT * FROM stock");
            assertFalse(shown.contains(Files.readString(Path.of(file)).strip()));
            TableEnvironment stranger = rig.bare("batch");
            run(stranger, "CREATE TABLE stock (id INT)" + rig.with("stock"));
            assertFails("needs a token", () -> query(stranger, "SELECT * FROM stock"));
        } finally {
            rig.stop();
        }
    }

    private static TableEnvironment session(Rig rig, String mode, String tokenFile) {
        TableEnvironment session = rig.bare(mode);
        session.executeSql(String.format(
                "CREATE CATALOG puku WITH ('type' = 'puku', 'masters' = '%s', 'ca' = '%s',"
                        + " 'token-file' = '%s')",
                rig.puku.masters(), rig.puku.ca(), tokenFile));
        session.useCatalog("puku");
        return session;
    }
}
