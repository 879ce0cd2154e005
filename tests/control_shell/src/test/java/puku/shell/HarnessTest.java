package puku.shell;

import static org.apache.kudu.test.ClientTestUtil.countRowsInTable;
import static org.apache.kudu.test.ClientTestUtil.getBasicCreateTableOptions;
import static org.apache.kudu.test.ClientTestUtil.getBasicSchema;
import static org.apache.kudu.test.ClientTestUtil.loadDefaultTable;
import static org.apache.kudu.test.junit.AssertHelpers.assertEventuallyTrue;
import static org.hamcrest.CoreMatchers.containsString;
import static org.hamcrest.MatcherAssert.assertThat;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import static java.nio.charset.StandardCharsets.UTF_8;

import org.apache.kudu.Type;
import org.apache.kudu.client.AlterTableOptions;
import org.apache.kudu.client.HostAndPort;
import org.apache.kudu.client.KuduClient;
import org.apache.kudu.client.KuduException;
import org.apache.kudu.client.KuduTable;
import org.apache.kudu.client.LocatedTablet;
import org.apache.kudu.test.KuduTestHarness;
import org.apache.kudu.test.KuduTestHarness.MasterServerConfig;
import org.apache.kudu.test.cluster.KuduBinaryLocator;
import org.junit.Rule;
import org.junit.Test;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;

/** Apache Kudu's own test harness, unchanged, with Puku behind it. */
public class HarnessTest {
    private static final int ROWS = 20;
    private static final long PATIENCE_MS = 60_000;

    @Rule
    public final KuduTestHarness harness = new KuduTestHarness();

    @Test
    public void rowsOutliveKillsAndRestarts() throws Exception {
        KuduTable table = loadedTable();
        harness.killTabletLeader(table);
        harness.killLeaderMasterServer();
        assertEquals(ROWS, countRowsInTable(table));

        harness.killAllTabletServers();
        harness.killAllMasterServers();
        harness.startAllMasterServers();
        harness.startAllTabletServers();
        harness.resetClients();
        assertEquals(ROWS, countRowsInTable(harness.getClient().openTable("t")));
    }

    @Test
    public void theToolMovesLeaders() throws Exception {
        KuduTable table = loadedTable();
        String id = new String(tablet().getTabletId(), UTF_8);
        HostAndPort first = leader();
        assertEquals(
                0, kudu("tablet", "leader_step_down", harness.getMasterAddressesAsString(), id));
        assertEventuallyTrue("the leader steps down", () -> !leader().equals(first), PATIENCE_MS);

        HostAndPort second = leader();
        assertEquals(0, kudu("tserver", "quiesce", "start", second.toString()));
        assertEventuallyTrue("the server quiesces", () -> !leader().equals(second), PATIENCE_MS);
        assertEquals(0, kudu("tserver", "quiesce", "stop", second.toString()));
        assertEquals(ROWS, countRowsInTable(table));

        String unknown = "0".repeat(31) + "1";
        assertEquals(
                1,
                kudu("tablet", "leader_step_down", harness.getMasterAddressesAsString(), unknown));
    }

    @Test
    @MasterServerConfig(
            flags = {
                "--max_num_columns=5",
                "--default_num_replicas=1",
                "--nomaster_support_ignore_operations"
            })
    public void flagsReachTheServers() throws Exception {
        KuduClient client = harness.getClient();
        assertFalse(client.supportsIgnoreOperations());
        KuduTable table = client.createTable("t", getBasicSchema(), getBasicCreateTableOptions());
        assertEquals(1, table.getNumReplicas());
        AlterTableOptions sixth = new AlterTableOptions().addNullableColumn("sixth", Type.INT32);
        KuduException refusal =
                assertThrows(KuduException.class, () -> client.alterTable("t", sixth));
        assertThat(refusal.getMessage(), containsString("permitted maximum 5"));
    }

    @Test
    public void kerberosIsRefused() throws Exception {
        IOException refusal = assertThrows(
                IOException.class,
                () -> KuduTestHarness.getBaseClusterBuilder().enableKerberos().build());
        assertThat(refusal.getMessage(), containsString("Kerberos is not supported"));
        assertTrue(harness.getClient().supportsIgnoreOperations());
    }

    private KuduTable loadedTable() throws KuduException {
        KuduClient client = harness.getClient();
        KuduTable table = client.createTable("t", getBasicSchema(), getBasicCreateTableOptions());
        loadDefaultTable(client, "t", ROWS);
        return table;
    }

    /** Fresh from the master. */
    @SuppressWarnings("deprecation")
    private LocatedTablet tablet() throws Exception {
        try (KuduClient client =
                new KuduClient.KuduClientBuilder(harness.getMasterAddressesAsString()).build()) {
            return client.openTable("t").getTabletsLocations(PATIENCE_MS).get(0);
        }
    }

    private HostAndPort leader() throws Exception {
        LocatedTablet.Replica[] leader = {null};
        assertEventuallyTrue(
                "the tablet has a leader",
                () -> {
                    leader[0] = tablet().getLeaderReplica();
                    return leader[0] != null;
                },
                PATIENCE_MS);
        return new HostAndPort(leader[0].getRpcHost(), leader[0].getRpcPort());
    }

    private static int kudu(String... words) throws Exception {
        List<String> command = new ArrayList<>(List.of(words));
        command.add(0, KuduBinaryLocator.findBinary("kudu").exePath());
        return new ProcessBuilder(command)
                .redirectError(ProcessBuilder.Redirect.INHERIT)
                .start()
                .waitFor();
    }
}
