package puku.trino;

import static org.assertj.core.api.Assertions.assertThatThrownBy;

import org.junit.jupiter.api.Test;

/** Whole messages, as an analyst reads them. */
final class MessagesTest extends SharedRunnerTest {
    @Test
    void aRefusedDefinitionNamesItsTableOnce() {
        assertMessage(
                "CREATE TABLE refused (id int, at timestamp(9))",
                "Unsupported type timestamp(9) of column \"at\" in table tpch.refused");
        assertMessage(
                "CREATE TABLE refused (id int) WITH (primary_key = ARRAY['id'], ranges = ARRAY['1..'])",
                "could not create table \"tpch.refused\": the bound [1] needs a range column, and there is none");
    }

    @Test
    void aRefusedRangeIsShownAsItWasTyped() {
        run(
                "CREATE TABLE days (day date) WITH (primary_key = ARRAY['day'], range_columns = ARRAY['day'])");
        assertMessage(
                "ALTER TABLE days EXECUTE drop_range('1997-01-01..1998-01-01')",
                "could not alter table \"tpch.days\": no range partition to drop: none has exactly the bounds [1997-01-01, 1998-01-01)");
    }

    @Test
    void aMistakeInAColumnNamesItAndItsTable() {
        assertMessage(
                "CREATE TABLE typo (id int) WITH (primary_key = ARRAY['di'])",
                "table tpch.typo has no column \"di\" for its primary_key");
        run(
                "CREATE TABLE typo (id int) WITH (primary_key = ARRAY['id'], range_columns = ARRAY['id'])");
        assertMessage(
                "ALTER TABLE typo ADD COLUMN at timestamp(9)",
                "Unsupported type timestamp(9) of column \"at\" in table tpch.typo");
        assertFails("ALTER TABLE typo EXECUTE add_range('x..')", "tpch.typo", "\"id\"");
    }

    private static void assertMessage(String sql, String message) {
        assertThatThrownBy(() -> run(sql)).hasMessage(message);
    }
}
