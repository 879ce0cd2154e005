package puku.trino;

import static io.trino.testing.QueryAssertions.copyTpchTables;
import static io.trino.testing.TestingNames.randomNameSuffix;

import static org.assertj.core.api.Assertions.assertThat;

import io.trino.testing.BaseConnectorTest;
import io.trino.testing.QueryRunner;
import io.trino.testing.TestingConnectorBehavior;
import io.trino.testing.sql.TestTable;

import org.junit.jupiter.api.Test;

import puku.testing.TestCluster;

import java.util.Optional;
import java.util.OptionalInt;
import java.util.Set;

/** Trino's own suite. docs/trino.md lists all that is declared here to be missing. */
final class ConnectorTest extends BaseConnectorTest {
    private static final int NAME_BYTES = 256;
    private static final Set<String> WIDENINGS = Set.of(
            "tinyint smallint",
            "tinyint integer",
            "tinyint bigint",
            "smallint integer",
            "smallint bigint",
            "integer bigint",
            "real double",
            "decimal(5,3) decimal(10,3)",
            "decimal(28,3) decimal(38,3)",
            "decimal(5,3) decimal(38,3)",
            "timestamp(3) timestamp(6)",
            "char(20) varchar");

    private TestCluster cluster;

    @Override
    protected QueryRunner createQueryRunner() throws Exception {
        cluster = new TestCluster();
        QueryRunner runner = Runners.start(cluster, 2);
        copyTpchTables(runner, "tpch", "tiny", REQUIRED_TPCH_TABLES);
        return runner;
    }

    @Override
    protected boolean hasBehavior(TestingConnectorBehavior behavior) {
        return switch (behavior) {
            case SUPPORTS_DYNAMIC_FILTER_PUSHDOWN -> true;
            case SUPPORTS_ADD_COLUMN_NOT_NULL_CONSTRAINT,
                    SUPPORTS_ADD_COLUMN_WITH_POSITION,
                    SUPPORTS_AGGREGATION_PUSHDOWN_CORRELATION,
                    SUPPORTS_AGGREGATION_PUSHDOWN_COUNT_DISTINCT,
                    SUPPORTS_AGGREGATION_PUSHDOWN_COVARIANCE,
                    SUPPORTS_AGGREGATION_PUSHDOWN_REGRESSION,
                    SUPPORTS_AGGREGATION_PUSHDOWN_STDDEV,
                    SUPPORTS_AGGREGATION_PUSHDOWN_VARIANCE,
                    SUPPORTS_ARRAY,
                    SUPPORTS_CREATE_MATERIALIZED_VIEW,
                    SUPPORTS_CREATE_VIEW,
                    SUPPORTS_DEFAULT_COLUMN_VALUE,
                    SUPPORTS_MAP_TYPE,
                    SUPPORTS_NATIVE_QUERY,
                    SUPPORTS_NEGATIVE_DATE,
                    SUPPORTS_PREDICATE_EXPRESSION_PUSHDOWN,
                    SUPPORTS_RENAME_SCHEMA,
                    SUPPORTS_ROW_TYPE,
                    // By these the suite means that the engine is left nothing to do.
                    SUPPORTS_LIMIT_PUSHDOWN,
                    SUPPORTS_TOPN_PUSHDOWN -> false;
            default -> super.hasBehavior(behavior);
        };
    }

    @Test
    @Override // It has properties too.
    public void testShowCreateTable() {
        assertThat(computeScalar("SHOW CREATE TABLE region"))
                .isEqualTo(
                        """
                        CREATE TABLE puku.tpch.region (
                           regionkey bigint,
                           name varchar(25),
                           comment varchar(152)
                        )
                        WITH (
                           hash_partitions = ARRAY['_row_id:3'],
                           replicas = 3
                        )\
                        """);
    }

    @Test
    @Override // A CHAR is stored as a VARCHAR, without its padding.
    public void testCharVarcharComparison() {
        try (TestTable table = newTrinoTable("char_", "(v) AS VALUES CAST('x' AS char(3))")) {
            assertThat(query("SELECT v FROM " + table.getName() + " WHERE v = 'x'"))
                    .matches("VALUES CAST('x' AS varchar(3))");
        }
    }

    @Test
    @Override // An empty comment is none.
    public void testAddColumnWithComment() {
        try (TestTable table = newTrinoTable("comment_", "(a varchar)")) {
            assertUpdate("ALTER TABLE " + table.getName() + " ADD COLUMN b varchar COMMENT 'why'");
            assertUpdate("ALTER TABLE " + table.getName() + " ADD COLUMN c varchar COMMENT ''");
            assertThat(getColumnComment(table.getName(), "b")).isEqualTo("why");
            assertThat(getColumnComment(table.getName(), "c")).isNull();
        }
    }

    @Test
    @Override // The message names the column too.
    public void testInsertArray() {
        assertQueryFails(
                "CREATE TABLE a (c array(bigint))",
                "Unsupported type array.* of column \"c\" in table tpch.a");
    }

    @Test
    @Override // Likewise.
    public void testInsertMap() {
        assertQueryFails(
                "CREATE TABLE m (c map(int, int))",
                "Unsupported type map.* of column \"c\" in table tpch.m");
    }

    @Override
    protected TestTable createTableWithDefaultColumns() {
        return new TestTable(
                sql -> {
                    String name = sql.split(" ", -1)[2];
                    if (sql.startsWith("DROP")) {
                        assertUpdate(sql);
                    } else {
                        cluster.puku("table", "create", sql.replace(name, "`" + name + "`"));
                    }
                },
                "tpch.defaults_" + randomNameSuffix(),
                """
                (col_required BIGINT PRIMARY KEY, col_nullable BIGINT, col_default BIGINT DEFAULT 43,
                 col_nonnull_default BIGINT NOT NULL DEFAULT 42, col_required2 BIGINT NOT NULL)""");
    }

    @Override
    protected Optional<DataMappingTestSetup> filterDataMappingSmokeTestData(
            DataMappingTestSetup setup) {
        String type = setup.getTrinoTypeName();
        boolean isMissing = type.matches("time(\\(.*)?|.* with time zone");
        return Optional.of(isMissing ? setup.asUnsupported() : setup);
    }

    @Override
    protected Optional<SetColumnTypeSetup> filterSetColumnTypesDataProvider(
            SetColumnTypeSetup setup) {
        if (setup.newColumnType().equals("timestamp(3)")) { // Puku's one precision takes its place.
            return Optional.of(new SetColumnTypeSetup(
                    setup.sourceColumnType(), setup.sourceValueLiteral(), "timestamp(6)"));
        }
        boolean widens = WIDENINGS.contains(setup.sourceColumnType() + " " + setup.newColumnType());
        return Optional.of(widens ? setup : setup.asUnsupported());
    }

    @Override
    protected void verifySetColumnTypeFailurePermissible(Throwable e) {
        assertThat(e).hasMessageMatching("could not alter table .*column \"col\".*");
    }

    @Override
    protected void verifyConcurrentUpdateFailurePermissible(Exception e) {
        assertThat(e).hasMessageContainingAll("was aborted", "have changed since its start");
    }

    @Override
    protected void verifyVersionedQueryFailurePermissible(Exception e) {
        assertThat(e).hasMessageFindingMatch("no numbered versions|history");
    }

    @Override
    protected OptionalInt maxSchemaNameLength() {
        return OptionalInt.of(NAME_BYTES / 2);
    }

    @Override
    protected void verifySchemaNameLengthFailurePermissible(Throwable e) {
        assertThat(e).hasMessageContaining("1 to 128 bytes");
    }

    @Override
    protected OptionalInt maxTableNameLength() {
        return OptionalInt.of(NAME_BYTES - "tpch.".length());
    }

    @Override
    protected void verifyTableNameLengthFailurePermissible(Throwable e) {
        assertThat(e).hasMessageContaining("256");
    }

    @Override
    protected OptionalInt maxColumnNameLength() {
        return OptionalInt.of(NAME_BYTES);
    }

    @Override
    protected void verifyColumnNameLengthFailurePermissible(Throwable e) {
        assertThat(e).hasMessageContaining("256");
    }

    @Override
    protected String errorMessageForCreateTableAsSelectNegativeDate(String date) {
        return errorMessageForInsertNegativeDate(date);
    }

    @Override
    protected String errorMessageForInsertNegativeDate(String date) {
        return "could not write to table \".*\": column \"dt\" cannot hold " + date
                + ": years go from 1 to 9999";
    }

    @Override
    protected String errorMessageForInsertIntoNotNullColumn(String column) {
        return "NULL value not allowed for NOT NULL column: " + column;
    }
}
