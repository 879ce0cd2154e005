#include "tests/simulation/bank.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "client/core/alter.h"
#include "client/core/catalog.h"
#include "rpc/convert.h"
#include "storage/stage.h"
#include "tests/simulation/audit.h"
#include "tests/simulation/tiers.h"
#include "tserver/replica.h"

enum { MAX_ALTERS = MAX_COLUMNS - COLUMNS };

static struct node *owner(const struct bank *bank) {
    return bank->trial->owner;
}

static size_t index_of(const struct branch *branch) {
    return (size_t)(branch - branch->bank->branches);
}

static struct branch *find_branch(struct bank *bank, struct id table) {
    for (size_t i = 0; bank && i < BANK_TABLES; i++)
        if (id_equal(bank->branches[i].id, table)) return &bank->branches[i];
    return NULL;
}

static void check_books(struct bank *bank) {
    struct error *err = books_check(&bank->books, bank->changed);
    if (err) run_fail(bank->run, "the bank's books: %s", err->text);
}

/* What the servers do */

struct deal *bank_find_deal(const struct bank *bank, uint64_t transaction) {
    for (size_t i = bank->books.deals.count; i-- > 0;)
        if (bank->books.deals.items[i]->transaction == transaction)
            return bank->books.deals.items[i];
    return NULL;
}

bool bank_involves(struct bank *bank, const struct deal *deal, const struct tablet *tablet) {
    const struct tablet_spec *spec = tablet_spec(tablet);
    const struct branch *branch = find_branch(bank, spec->table_id);
    if (!branch) return false;
    VEC_EACH (posting, &deal->postings) {
        if (posting->table != index_of(branch)) continue;
        struct arena arena CLEANUP(arena_release) = {0};
        struct cell cells[COLUMNS];
        rows_to_cells(&posting->change.row, &arena, cells);
        struct buffer key CLEANUP(buffer_release) = {0};
        partition_key_encode(&branch->definition.partitioning, branch->definition.schema, cells,
                             &key);
        if (partition_contains(&spec->partition, buffer_slice(&key))) return true;
    }
    return false;
}

void bank_note_effect(struct bank *bank, struct deal *deal, uint64_t timestamp) {
    if (deal->timestamp && deal->timestamp != timestamp)
        run_fail(bank->run, "deal %zu has taken effect at two timestamps", deal->number);
    if (!deal->timestamp) log_debug("deal %zu takes effect at %" PRIu64, deal->number, timestamp);
    deal->timestamp = timestamp;
}

/* An ordinary write is one row, whose text is its deal's number. */
void bank_note_write(struct bank *bank, const struct tablet *tablet,
                     const struct write_request *request, const struct write_result *result) {
    if (request->transaction || result->refusal ||
        !find_branch(bank, tablet_spec(tablet)->table_id))
        return;
    struct row_cursor cursor CLEANUP(row_cursor_release) = {0};
    struct cell cells[MAX_COLUMNS];
    enum op_type type;
    int64_t number = 0;
    CHECK(!row_cursor_open(&cursor, request->layout, request->layout, request->ops));
    CHECK(!row_cursor_next(&cursor, &type, cells));
    if (!row_cursor_done(&cursor) || cells[COLUMN_TEXT].state != CELL_VALUE ||
        !rows_from_cell(COLUMN_TEXT, cells[COLUMN_TEXT], &number) ||
        (size_t)number >= bank->books.deals.count)
        run_fail(bank->run, "a transaction's write has been taken for an ordinary one");
    bank_note_effect(bank, bank->books.deals.items[number], result->timestamp);
}

bool bank_note_commit(struct bank *bank, struct id table, const struct sighting *commit,
                      uint64_t timestamp) {
    struct branch *branch = find_branch(bank, table);
    if (!branch) return false;
    struct row *rows AUTO_FREE = xcalloc(commit->rows.count + 1, sizeof *rows);
    for (size_t i = 0; i < commit->rows.count; i++)
        for (size_t column = 0; column < COLUMNS; column++)
            if (!rows_from_cell(column, commit->rows.items[i][column], &rows[i].cells[column]))
                run_fail(bank->run, "the bank's lake has a value that nobody wrote");
    books_add(&bank->books, (struct statement){"a commit of the lake", index_of(branch),
                                               .key = ANY_KEY, .snapshot = timestamp, .rows = rows,
                                               .row_count = commit->rows.count});
    branch->exported = timestamp;
    struct coverage *coverage = bank->run->coverage;
    bool is_hudi = strcmp(branch->settings[1].value, "hudi") == 0;
    *(is_hudi ? &coverage->accounts_read_in_hudi : &coverage->accounts_read_in_iceberg) +=
        commit->rows.count > 0;
    return true;
}

/* Feeds */

static void state_feed(struct branch *branch, uint64_t snapshot) {
    row_list rows = {0};
    mirror_rows(&branch->follower.mirror, snapshot, &rows);
    books_add(&branch->bank->books,
              (struct statement){"the feed", index_of(branch), .key = ANY_KEY, .snapshot = snapshot,
                                 .rows = rows.items, .row_count = rows.count});
    branch->bank->run->coverage->accounts_rebuilt_from_feeds += rows.count > 0;
    VEC_RELEASE(&rows);
}

/* After a clock has jumped, the watermark may be a day behind a commit. */
static bool observe(void *arg) {
    struct branch *branch = arg;
    struct bank *bank = branch->bank;
    const struct follower *follower = &branch->follower;
    uint64_t from = MAX(branch->stated, follower->base), watermark = follower->watermark;
    VEC_EACH (time, &follower->mirror.times) {
        if (*time < from || *time >= watermark) continue;
        state_feed(branch, *time);
        state_feed(branch, *time + 1);
    }
    bool has_all = bank->step == BANK_PUBLISH &&
                   (watermark > bank->changed[index_of(branch)] || bank->run->clocks_jumped);
    if (watermark &&
        (has_all || (watermark != branch->stated && random_one_in(bank->run->random, 4))))
        state_feed(branch, watermark);
    branch->stated = watermark;
    return has_all;
}

static void on_followed(void *arg) {
    ((struct branch *)arg)->is_followed = false;
}

/* The tables */

/* The step is taken again after an error, unless that says that it is done. */
static bool has_succeeded(struct bank *bank, struct error *err, enum error_code done_already) {
    bank->busy = false;
    if (!err || err->code == done_already) {
        error_free(err);
        return true;
    }
    if (err->code == ERR_INVALID && strstr(err->text, "live")) err->code = ERR_TIMEOUT;
    trial_tolerate(bank->trial, err, "keeping the bank beside");
    return false;
}

static void go_to_next_branch(struct bank *bank) {
    bank->next_branch = (bank->next_branch + 1) % BANK_TABLES;
    if (bank->next_branch == 0) bank->step++;
}

static void on_created(void *arg, struct error *err) {
    if (has_succeeded(arg, err, ERR_EXISTS)) go_to_next_branch(arg);
}

static void put_off_alter(struct bank *bank) {
    struct run *run = bank->run;
    bank->due_ms = run_now_ms(run) + run_draw_scale(run, run->silence_ms / 2, 30 * run->silence_ms);
}

static void on_opened(void *arg, struct error *err) {
    struct bank *bank = arg;
    struct branch *branch = &bank->branches[bank->next_branch];
    if (!has_succeeded(bank, err, 0)) return;
    CHECK(id_parse(slice_of_text(branch->table->id), &branch->id));
    branch->is_followed = random_one_in(bank->run->random, 2);
    branch->follower =
        (struct follower){bank->trial, branch->table, observe, on_followed, .arg = branch};
    if (branch->is_followed) follower_start(&branch->follower);
    go_to_next_branch(bank);
    if (bank->step == BANK_WORK) put_off_alter(bank);
}

static void on_altered(void *arg, struct error *err) {
    struct bank *bank = arg;
    if (!has_succeeded(bank, err, 0)) return;
    bank->alters++;
    bank->run->coverage->alters_beside_transactions += !bank->run->calm;
    put_off_alter(bank);
}

static void add_column(struct bank *bank) {
    struct arena *arena = &bank->arena;
    struct client_table *table = bank->branches[bank->alters % BANK_TABLES].table;
    char *name = arena_format(arena, "x%zu", bank->alters);
    Kudu__AlterTableRequest *request = pb_new(arena, &kudu__alter_table_request__descriptor);
    request->table = pb_new(arena, &kudu__table_ref__descriptor);
    PB_SET(request->table, id, pb_text(table->id));
    PB_SET(request, alter_id, pb_text(name));
    request->n_steps = 1;
    request->steps = pb_new_list(arena, &kudu__alter_step__descriptor, 1);
    Kudu__AlterStep *step = request->steps[0];
    PB_SET(step, kind, KUDU__ALTER_STEP__KIND__ADD_COLUMN);
    step->add_column = pb_new(arena, &kudu__alter_step__add_column__descriptor);
    step->add_column->column = column_to_pb(
        &(struct column){name, .type = TYPE_INT64, .nullable = true, .comment = ""}, arena);
    client_alter_table(table, request, NULL, on_altered, bank);
}

static void begin_step(void *arg) {
    struct bank *bank = arg;
    struct branch *branch = &bank->branches[bank->next_branch];
    struct client *client = owner(bank)->client;
    if (bank->step == BANK_CREATE) {
        client_create_table(client, &branch->definition, row_writer_ops(&bank->split), on_created,
                            bank);
    } else if (bank->step == BANK_OPEN) {
        client_table_open(client, branch->name, &branch->table, on_opened, bank);
    } else if (bank->step == BANK_WORK) {
        add_column(bank);
    } else {
        for (size_t i = 0; i < BANK_TABLES; i++) client_table_close(bank->branches[i].table);
        bank->step = BANK_CLOSED;
        bank->busy = false;
    }
}

/* The course of things */

static void hire_tellers(struct bank *bank) {
    NODE_EACH (node, bank->run, CLIENT) {
        size_t *life = &bank->lives[node - bank->run->nodes];
        if (*life == node->life + 1) continue;
        *life = node->life + 1;
        teller_abandon(bank, node);
        teller_start(bank, node);
        if (node == &bank->run->nodes[STEADY_CLIENTS])
            teller_start(bank, node); /* A fair target. */
    }
}

/* Its folder has a manifest, and what that names is the tablet's own. */
static struct error *check_files(const struct node *node, struct tablet *tablet) {
    struct tablet_image *image = tablet_image_pin(tablet);
    size_t named = image->file_count + 1, rowsets = 0, found = 0;
    for (size_t i = 0; i < image->file_count; i++) rowsets += image->files[i].holds_rows;
    tablet_image_release(image);
    struct arena arena CLEANUP(arena_release) = {0};
    const char *folder = arena_format(&arena, "%s/", tablet_folder(tablet));
    struct sim_file *files = NULL;
    for (size_t i = sim_list_files(node->machine, &arena, &files); i-- > 0;)
        found += slice_starts_with(slice_of_text(files[i].path), folder);
    if (found == named && rowsets == tablet_stats(tablet).rowsets) return NULL;
    return error_new(ERR_EXISTS, "%s on %s has files left over", tablet_folder(tablet), node->name);
}

static struct error *check_replicas(struct bank *bank, const struct node *node, bool with_files) {
    if (!node->tserver || !sim_is_up(node->machine))
        return error_new(ERR_UNAVAILABLE, "%s is down", node->name);
    for (size_t i = 0; i < node->env->loop_count; i++) {
        MAP_EACH (entry, &node->tserver->shards[i].replicas) {
            const struct replica *replica = entry->value;
            if (!replica_is_running(replica)) continue;
            if (tablet_has_stages(replica->tablet))
                return error_new(ERR_EXISTS, "a stage is left on %s", node->name);
            if (with_files && find_branch(bank, tablet_spec(replica->tablet)->table_id))
                TRY(check_files(node, replica->tablet));
        }
    }
    return NULL;
}

static struct error *check_ended(struct bank *bank, bool with_files) {
    const struct catalog *catalog = audit_catalog(bank->run);
    if (!catalog || catalog->docket.unfinished.count)
        return error_new(ERR_BUSY, "transactions are unfinished");
    NODE_EACH (node, bank->run, TSERVER) TRY(check_replicas(bank, node, with_files));
    return NULL;
}

struct error *bank_check_rest(struct bank *bank) {
    return bank ? check_ended(bank, true) : NULL;
}

static bool has_settled(struct bank *bank) {
    struct error *err = check_ended(bank, false);
    bool is_over = !err && bank->tellers.count == 0;
    error_free(err);
    return is_over;
}

static bool is_published(const struct bank *bank) {
    for (size_t i = 0; i < BANK_TABLES; i++) {
        const struct branch *branch = &bank->branches[i];
        if (branch->is_followed || (bank->run->warehouse && branch->exported <= bank->changed[i]))
            return false;
    }
    return true;
}

/* Whether its owner has something to do. */
static bool advance(struct bank *bank) {
    struct run *run = bank->run;
    switch (bank->step) {
    case BANK_CREATE:
    case BANK_OPEN: return true;
    case BANK_WORK:
        if (bank->has_recovered) bank->step = BANK_SETTLE;
        return !run->calm && bank->alters < MAX_ALTERS && run_now_ms(run) >= bank->due_ms;
    case BANK_SETTLE:
        if (!has_settled(bank)) return false;
        check_books(bank);
        bank->step = BANK_PUBLISH;
        return false;
    case BANK_PUBLISH: return is_published(bank);
    case BANK_CLOSED: return false;
    }
    UNREACHABLE();
}

void bank_tick(struct bank *bank) {
    if (!bank) return;
    snipers_tick(bank);
    if (bank->step == BANK_WORK) hire_tellers(bank);
    if (bank->busy || !advance(bank)) return;
    bank->busy = true;
    env_post(owner(bank)->env, begin_step, bank);
}

void bank_audit(struct bank *bank) {
    if (bank) teller_start(bank, owner(bank));
}

bool bank_is_idle(const struct bank *bank) {
    return !bank || (bank->step == BANK_CLOSED && bank->tellers.count == 0);
}

static void draw_branch(struct bank *bank, struct branch *branch, bool is_hudi) {
    static const uint32_t shard_column[] = {COLUMN_SHARD};
    static const struct hash_dimension hash = {{shard_column, 1}, 2, 0};
    struct run *run = bank->run;
    *branch = (struct branch){
        bank, .settings = {
                  {"history", arena_format(&bank->arena, "%" PRIu64 "s", bank->trial->history_s)},
                  {"lake.format", is_hudi ? "hudi" : "iceberg"},
                  {"lake.interval", random_one_in(run->random, 2) ? "300ms" : "1s"},
                  {"lake.keep", "2s"},
                  {"lake.tier-after", seed_has_tiers(run->seed) ? "30d" : "none"}}};
    if (seed_has_tiers(run->seed))
        branch->settings[0] = bank->trial->settings[0]; /* Its history. */
    snprintf(branch->name, sizeof branch->name, "bank%c", (char)('0' + index_of(branch)));
    branch->definition = (struct client_table_definition){
        .name = branch->name,
        .schema = rows_schema(),
        .partitioning = {&hash, .hash_count = random_one_in(run->random, 3),
                         .range = {shard_column, 1}},
        .replicas = run->replicas,
        .settings = branch->settings,
        .setting_count = run->warehouse ? COUNT_OF(branch->settings) : 1,
    };
}

void bank_start(struct run *run, struct trial *trial) {
    struct bank *bank = run->bank = NEW(struct bank, run, trial, .aim = run->seed / BANK_EVERY);
    bank->accounts = (int64_t)run_draw_scale(run, 1, 16);
    bank->keys = (int64_t)run_draw_scale(run, 2, BANK_KEYS);
    bank->books.total = bank->accounts * BANK_TABLES * ACCOUNT_SHARDS * OPENING_BALANCE;
    size_t hudi = random_below(run->random, BANK_TABLES);
    for (size_t i = 0; i < BANK_TABLES; i++) draw_branch(bank, &bank->branches[i], i == hudi);
    struct cell cells[COLUMNS] = {cell_of(slice_of(&(int32_t){ACCOUNT_SHARDS}, sizeof(int32_t)))};
    row_writer_add(&bank->split, bank->branches->definition.schema, OP_SPLIT_ROW, cells);
}

void bank_release(struct bank *bank) {
    if (!bank) return;
    check_books(bank);
    bank->run->coverage->banks_checked++;
    bank->run->bank = NULL;
    books_release(&bank->books);
    arena_release(&bank->arena);
    row_writer_release(&bank->split);
    for (size_t i = 0; i < BANK_TABLES; i++) schema_unref(bank->branches[i].definition.schema);
    if (bank_is_idle(bank))
        free(bank);
    else
        sim_keep(owner(bank)->env, bank);
}
