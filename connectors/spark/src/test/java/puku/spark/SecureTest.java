package puku.spark;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;

import static puku.spark.Engine.fails;
import static puku.spark.Engine.rows;
import static puku.spark.Engine.run;
import static puku.spark.Engine.spark;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;

import puku.testing.TestCluster;

import java.nio.file.Files;
import java.nio.file.Path;

@ExtendWith(Engine.class)
class SecureTest {
    @Test
    void tasksNeedNoFileAndGetFreshTokensFromTheDriver() throws Exception {
        try (TestCluster cluster = TestCluster.secure("--session-lifetime=8s")) {
            cluster.puku("grant", "admin", "stock", "--to", "ada");
            Path file = Path.of(cluster.tokenFile("ada"));
            String jwt = Files.readString(file).strip();
            addCatalog("ada", cluster, file.toString());
            addCatalog("eve", cluster, cluster.tokenFile("eve"));
            run(
                    "CREATE TABLE ada.default.stock (id INT, n INT) TBLPROPERTIES (primary_key = 'id')");
            Files.delete(file); // Before any task has run.

            run("INSERT INTO ada.default.stock VALUES (1, 10), (2, 20)");
            Thread.sleep(8000);
            run("INSERT INTO ada.default.stock SELECT id + 2, n FROM ada.default.stock");
            assertEquals("4,60", rows("SELECT count(*), sum(n) FROM ada.default.stock"));
            assertFalse(rows("EXPLAIN EXTENDED SELECT * FROM ada.default.stock").contains(jwt));
            fails("SELECT * FROM eve.default.stock", "eve");
        }
    }

    private static void addCatalog(String name, TestCluster cluster, String tokenFile) {
        String key = "spark.sql.catalog." + name;
        spark.conf().set(key, "puku.spark.PukuCatalog");
        spark.conf().set(key + ".masters", cluster.masters());
        spark.conf().set(key + ".ca", cluster.ca());
        spark.conf().set(key + ".token-file", tokenFile);
    }
}
