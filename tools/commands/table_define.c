/* table_define.c: puku table create, alter, set and truncate. */
#include "model/text/chars.h"
#include "tools/commands/commands.h"
#include "tools/commands/remote.h"
#include "tools/load/source.h"

static struct error *read_statement(struct arena *arena, const char **statement) {
    struct source source CLEANUP(source_close);
    TRY(source_open(&source, "-", NULL));
    TRY(source_rewind(&source, false));
    while (!source.ended && source_window(&source).size <= SOURCE_MAX_LINE)
        TRY(source_extend(&source));
    struct slice text = source_window(&source);
    *statement = arena_text(arena, text);
    if (source.ended && strlen(*statement) == text.size) return NULL;
    return error_new(ERR_INVALID, "it must be text of at most %d MiB", SOURCE_MAX_LINE >> 20);
}

static struct error *take_statement(struct args *args, const char **statement) {
    *statement = args->operands[0];
    if (strcmp(*statement, "-") != 0) return NULL;
    return error_wrap(read_statement(&args->arena, statement), "the statement on standard input");
}

static struct error *run_create(struct args *args) {
    const char *statement;
    TRY(take_statement(args, &statement));
    struct table_def def CLEANUP(table_def_release) = {0};
    struct remote remote CLEANUP(remote_close) = {0};
    TRY(ddl_parse(statement, &def));
    TRY(remote_connect(&remote, args));
    struct error *err = remote_create_table(&remote, &def);
    bool dropped = false;
    if (error_is(err, ERR_EXISTS))
        error_free(table_is_dropped(remote.client, puku_names_get, def.name, &dropped));
    if (dropped) {
        error_free(err);
        return error_new(ERR_EXISTS,
                         "table \"%s\" was dropped, but is still kept; recall it, or drop it again "
                         "to free its name",
                         def.name);
    }
    if (err && !(def.if_not_exists && err->code == ERR_EXISTS)) return err;
    print_line(err ? "table %s exists already" : "created table %s", def.name);
    error_free(err);
    return NULL;
}

/* After an error, *outdated says whether an IF or an id might now decide otherwise. */
static struct error *try_alter(struct remote *remote, struct alter_head head, const char *statement,
                               bool *outdated) {
    struct alter_def alter CLEANUP(alter_def_release) = {0};
    *outdated = head.id != NULL;
    remote_close_table(remote);
    struct error *err = remote_open_table(remote, head.name);
    if (error_is(err, ERR_NOT_FOUND) && head.if_exists) {
        error_free(err);
        print_line("table %s does not exist", head.name);
        return NULL;
    }
    TRY(err);
    TRY(remote_fetch_ranges(remote));
    TRY(alter_parse(statement, &remote->def, &alter));
    *outdated |= alter.has_conditions;
    alter.id = head.id;
    bool idle = alter_def_is_empty(&alter);
    if (!idle) TRY(remote_alter_table(remote, &alter));
    print_line(idle ? "table %s needs no change" : "altered table %s", head.name);
    return NULL;
}

static struct error *ask_table(struct remote *remote, const char *name, const char *id,
                               bool *known) {
    puku_table *table;
    struct error *err = error_from_puku(puku_table_open(remote->client, name, &table));
    if (!err) err = error_from_puku(puku_table_has_alter(table, id, known));
    puku_table_close(table);
    if (!error_is(err, ERR_NOT_FOUND)) return err;
    error_free(err);
    return NULL;
}

/* A statement that has run may not fit the table any more, nor name it. So the id comes first. */
static struct error *alter_once(struct remote *remote, struct alter_head head,
                                const char *statement, bool *outdated) {
    const char *names[] = {head.new_name, head.name};
    for (size_t i = 0; head.id && i < COUNT_OF(names); i++) {
        bool known = false;
        if (names[i]) TRY(ask_table(remote, names[i], head.id, &known));
        if (!known) continue;
        print_line("table %s has had this alter already", names[i]);
        return NULL;
    }
    return try_alter(remote, head, statement, outdated);
}

static const struct flag id_flag = {
    "id", "ID", .help = "do nothing if the table has had an alter with this id"};

static struct error *run_alter(struct args *args) {
    struct remote remote CLEANUP(remote_close) = {0};
    const char *statement, *id = args_text(args, &id_flag);
    struct alter_head head;
    bool outdated = false;
    TRY(take_statement(args, &statement));
    TRY(alter_parse_head(statement, &args->arena, &head));
    if (id && head.id) return usage_error(args, "the statement has an id already");
    if (id) TRY(flag_error(args, &id_flag, name_check("it", slice_of_text(id))));
    if (id) head.id = id;
    TRY(remote_connect(&remote, args));
    struct error *err = alter_once(&remote, head, statement, &outdated);
    if (!outdated ||
        !(error_is(err, ERR_EXISTS) || error_is(err, ERR_INVALID) || error_is(err, ERR_NOT_FOUND)))
        return err;
    error_free(err); /* Two jobs may add the same range at once, and both should succeed. */
    return alter_once(&remote, head, statement, &outdated);
}

static struct error *read_setting(struct args *args, const char *word, struct table_def *changes) {
    size_t size = strcspn(word, "=");
    if (size == 0 || !word[size])
        return usage_error(args, "expected KEY=VALUE, found %s", excerpt(slice_of_text(word)).text);
    return table_def_set(changes, arena_text(&args->arena, slice_of(word, size)), word + size + 1);
}

static struct error *run_set(struct args *args) {
    struct remote remote CLEANUP(remote_close) = {0};
    struct alter_def alter CLEANUP(alter_def_release) = {0};
    TRY(read_setting(args, args->operands[1], &alter.changes));
    VEC_EACH (word, &args->repeats) TRY(read_setting(args, *word, &alter.changes));
    TRY(remote_connect(&remote, args));
    TRY(remote_open_table(&remote, args->operands[0]));
    TRY(remote_alter_table(&remote, &alter));
    print_line("altered table %s", remote.def.name);
    return NULL;
}

static struct error *run_truncate(struct args *args) {
    struct remote remote CLEANUP(remote_close) = {0};
    TRY(remote_connect(&remote, args));
    TRY(remote_open_table(&remote, args->operands[0]));
    struct alter_def alter = {.truncates = true, .id = args_text(args, &id_flag)};
    bool known = false;
    if (alter.id) TRY(error_from_puku(puku_table_has_alter(remote.table, alter.id, &known)));
    if (!known) TRY(remote_alter_table(&remote, &alter));
    print_line(known ? "table %s has had this alter already" : "truncated table %s",
               remote.def.name);
    return NULL;
}

const struct command table_create_command = {
    .name = "table create",
    .operands = {"STATEMENT|-"},
    .summary = "Create a table from a CREATE TABLE statement",
    .details = "The syntax is Impala's for Kudu tables. With -, the statement is standard input.",
    .examples = "puku table create \"CREATE TABLE users (id BIGINT PRIMARY KEY, name STRING)\"\n"
                "puku table create \"CREATE TABLE sales (shop INT, day DATE, total DECIMAL(12,2),\n"
                "    PRIMARY KEY (shop, day))\n"
                "    PARTITION BY HASH (shop) PARTITIONS 6, RANGE (day) (\n"
                "        PARTITION VALUES < '2025-01-01',\n"
                "        PARTITION '2025-01-01' <= VALUES < '2026-01-01')\"\n"
                "puku table create - < sales.sql",
    .flags = FLAGS(CLIENT_FLAGS),
    .run = run_create,
};

const struct command table_alter_command = {
    .name = "table alter",
    .operands = {"STATEMENT|-"},
    .summary = "Change a table with an ALTER TABLE statement",
    .details =
        "The syntax is Impala's for Kudu tables. Actions with commas between them take effect\n"
        "together or not at all. Waits until every tablet has the change. The actions:\n"
        "\n"
        "  ADD [IF NOT EXISTS] COLUMN c TYPE ...    ADD [IF NOT EXISTS] COLUMNS (c TYPE, ...)\n"
        "  DROP COLUMN [IF EXISTS] c                RENAME COLUMN [IF EXISTS] c TO d\n"
        "  ALTER COLUMN c SET DATA TYPE [AT LEAST] wider     CHANGE c d TYPE [NULL]\n"
        "  ALTER COLUMN c SET DEFAULT v | COMMENT 's' | IMMUTABLE\n"
        "                   | ENCODING e | COMPRESSION z | BLOCK_SIZE n\n"
        "  ALTER COLUMN c DROP DEFAULT | NOT NULL | IMMUTABLE\n"
        "  ADD [IF NOT EXISTS] RANGE PARTITION a <= VALUES < b [HASH (c) PARTITIONS n]\n"
        "  DROP [IF EXISTS] RANGE PARTITION a <= VALUES < b\n"
        "  RENAME TO t    SET OWNER USER u    SET COMMENT 's'    SET REPLICAS n\n"
        "  SET TBLPROPERTIES ('k' = 'v', ...)       UNSET TBLPROPERTIES ('k', ...)\n"
        "  TRUNCATE",
    .examples =
        "puku table alter \"ALTER TABLE sales ADD COLUMN tax DOUBLE NOT NULL DEFAULT 0\"\n"
        "puku table alter \"ALTER TABLE sales RENAME COLUMN total TO net, RENAME TO revenue\"\n"
        "puku table alter \"ALTER TABLE sales ALTER COLUMN total SET DATA TYPE DECIMAL(20,2)\"\n"
        "puku table alter --id v7 \"ALTER TABLE sales DROP COLUMN tax, ADD COLUMN tax INT\"\n"
        "puku table alter \"ALTER TABLE sales\n"
        "    DROP IF EXISTS RANGE PARTITION VALUES < '2025-01-01',\n"
        "    ADD IF NOT EXISTS RANGE PARTITION '2026-01-01' <= VALUES < '2027-01-01'\n"
        "        HASH (shop) PARTITIONS 12\"",
    .flags = FLAGS(&id_flag, CLIENT_FLAGS),
    .run = run_alter,
};

const struct command table_set_command = {
    .name = "table set",
    .operands = {"TABLE", "KEY=VALUE..."},
    .last_repeats = true,
    .summary = "Change a table's settings",
    .details = "Settings are Kudu's extra configs, and an empty value removes one. The keys\n"
               "replicas, owner and comment set those. All change together or not at all.",
    .examples = "puku table set sales history=2h\n"
                "puku table set sales lake.format=iceberg lake.interval=1m\n"
                "puku table set sales replicas=5 owner=finance history=",
    .flags = FLAGS(CLIENT_FLAGS),
    .run = run_set,
};

const struct command table_truncate_command = {
    .name = "table truncate",
    .operands = {"TABLE"},
    .summary = "Delete all of a table's rows, and keep the table",
    .details = "It rewrites nothing, and writes may go on. Waits until every tablet has done it.\n"
               "Until the table's history has passed, puku scan --as-of still shows the rows.",
    .examples = "puku table truncate sales",
    .flags = FLAGS(&id_flag, CLIENT_FLAGS),
    .run = run_truncate,
};
