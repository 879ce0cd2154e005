#include "tools/backup/restore.h"

#include <inttypes.h>

#include "client/api/session.h"
#include "tools/backup/row_file.h"
#include "tools/backup/staging.h"

enum { SESSION_BYTES = 8 * MIB, CHECK_EVERY_ROWS = 4096, NOTE_MS = 10 * 1000 };

struct task {
    const struct staging *staging;
    const struct tablet_image *tablet;
};

struct restore {
    const struct restore_request *request;
    puku_client *client;
    struct crew crew;
    int servers; /* 0 if the cluster does not tell. */
    struct staging *stagings;
    VEC(struct task) tasks;
    _Atomic uint64_t rows_written;
    uint64_t noted_ms;
};

static void tick(void *arg) {
    struct restore *restore = arg;
    uint64_t now_ms = env_now_ms(restore->request->archive->env);
    if (now_ms - restore->noted_ms < NOTE_MS) return;
    restore->noted_ms = now_ms;
    print_note("%" PRIu64 " rows written", (uint64_t)restore->rows_written);
}

static struct error *blame(const struct staging *staging, struct error *err) {
    return error_wrap(err, "could not restore table \"%s\"", staging->name);
}

/* Before anything is made */

static struct error *check_name_is_free(const char *name, const puku_names *tables,
                                        const char *state) {
    for (size_t i = 0; i < puku_names_count(tables); i++)
        if (strcmp(puku_names_get(tables, i), name) == 0)
            return error_new(ERR_EXISTS,
                             "table \"%s\" %s, and a restore replaces none; choose another name "
                             "with --as or --suffix",
                             name, state);
    return NULL;
}

static struct error *clear_way(const struct restore *restore, const puku_names *live,
                               const puku_names *dropped) {
    for (size_t i = 0; i < restore->request->count; i++) {
        const char *name = restore->stagings[i].name;
        TRY(name_check("table name", slice_of_text(name)));
        TRY(check_name_is_free(name, live, "exists"));
        TRY(check_name_is_free(name, dropped, "has been dropped but can be recalled"));
    }
    for (size_t i = 0; i < restore->request->count; i++)
        TRY(staging_clear_way(&restore->stagings[i], restore->client, live));
    return NULL;
}

static struct error *survey_cluster(struct restore *restore) {
    puku_servers *servers;
    puku_names *live, *dropped = NULL;
    puku_error_free(puku_client_list_servers(restore->client, &servers));
    for (size_t i = 0; servers && i < puku_servers_count(servers); i++)
        restore->servers += puku_server_role(puku_servers_get(servers, i)) == PUKU_TABLET_SERVER;
    puku_servers_free(servers);

    struct error *err = error_from_puku(puku_client_list_tables(restore->client, &live));
    if (!err) err = error_from_puku(puku_client_list_dropped_tables(restore->client, &dropped));
    if (!err) err = clear_way(restore, live, dropped);
    puku_names_free(live);
    puku_names_free(dropped);
    return err;
}

/* A server that is down counts, so that an outage lowers nothing for good. */
static int choose_replicas(const struct restore *restore, const struct staging *staging) {
    int had = staging->image->description->definition.replicas, servers = restore->servers;
    if (restore->request->replicas) return restore->request->replicas;
    if (servers == 0 || servers >= had) return had;
    int most = servers - (servers % 2 == 0);
    print_note("table \"%s\" gets %d replica%s and not %d, since the cluster has %d tablet "
               "server%s; ALTER TABLE ... SET REPLICAS raises that",
               staging->name, most, plural((uint64_t)most), had, servers,
               plural((uint64_t)servers));
    return most;
}

static struct error *create_table(void *arg, size_t index) {
    struct restore *restore = arg;
    struct staging *staging = &restore->stagings[index];
    return blame(staging,
                 staging_create(staging, restore->client, choose_replicas(restore, staging)));
}

/* Rows. A key lives in one tablet, so a session for each keeps every key's changes in order. */

struct filling {
    struct restore *restore;
    const struct schema *schema;
    puku_session *session;
    struct cell *key; /* Set if a row can only be replaced by deleting it first. */
    uint64_t rows;
};

static struct error *write_row(void *arg, enum file_kind kind, struct cell *row) {
    struct filling *filling = arg;
    if (++filling->rows % CHECK_EVERY_ROWS == 0) {
        filling->restore->rows_written += CHECK_EVERY_ROWS;
        TRY(check_not_cancelled(filling->restore->crew.stopping));
        TRY(error_from_puku(puku_session_next_error(filling->session)));
    }
    if (kind == FILE_OF_DELETES)
        return session_apply_cells(filling->session, OP_DELETE_IGNORE, row, 0);
    if (kind == FILE_OF_UPSERTS && filling->key) {
        memcpy(filling->key, row, filling->schema->key_count * sizeof *row);
        TRY(session_apply_cells(filling->session, OP_DELETE_IGNORE, filling->key, 0));
    }
    return session_apply_cells(filling->session, OP_UPSERT, row, 0);
}

static struct error *fill_tablet(void *arg, size_t index) {
    struct restore *restore = arg;
    const struct task *task = &restore->tasks.items[index];
    const struct archive *shared = restore->request->archive;
    const struct schema *schema = task->staging->image->description->definition.schema;
    struct archive archive CLEANUP(archive_close);
    TRY(archive_open(&archive, shared->env, shared->location, restore->crew.stopping));
    struct cell *key AUTO_FREE =
        schema_has_immutable(schema) ? xcalloc(schema->column_count, sizeof *key) : NULL;
    struct filling filling = {.restore = restore, .schema = schema, .key = key};
    TRY(error_from_puku(puku_session_open(task->staging->table, &filling.session)));
    puku_session_set_buffer_bytes(filling.session, SESSION_BYTES);

    struct error *err = NULL;
    VEC_EACH (file, &task->tablet->files)
        if (!err) err = row_file_read(&archive, file, schema, write_row, &filling);
    struct error *unwritten = error_from_puku(puku_session_close(filling.session));
    if (err) error_free(unwritten);
    return blame(task->staging, err ?: unwritten);
}

static struct error *check_row_count(void *arg, size_t index) {
    const struct staging *staging = &((struct restore *)arg)->stagings[index];
    uint64_t found, expected = table_image_totals(staging->image, 0).rows;
    puku_scanner *scanner = puku_scanner_new(staging->table);
    puku_scanner_set_order(scanner, PUKU_ORDERED_IN_TABLETS); /* To outlive a server. */
    struct error *err = error_from_puku(puku_scanner_count(scanner, &found));
    puku_scanner_free(scanner);
    if (!err && found != expected)
        err = error_new(ERR_CORRUPT, "it came to %" PRIu64 " rows, and the original had %" PRIu64,
                        found, expected);
    return blame(staging, err);
}

/* The whole */

static struct error *run(struct restore *restore) {
    const struct restore_request *request = restore->request;
    TRY(survey_cluster(restore));
    TRY(crew_run(&restore->crew, request->count, create_table, restore));
    TRY(crew_run(&restore->crew, restore->tasks.count, fill_tablet, restore));
    TRY(crew_run(&restore->crew, request->count, check_row_count, restore));
    for (size_t i = 0; i < request->count; i++) {
        struct staging *staging = &restore->stagings[i];
        struct error *err = blame(staging, staging_publish(staging, !request->without_lake));
        for (size_t k = 0; err && k < i; k++)
            print_note("table \"%s\" has been restored", restore->stagings[k].name);
        TRY(err);
    }
    return NULL;
}

struct error *restore_run(const struct restore_request *request) {
    struct staging *stagings AUTO_FREE = xcalloc(request->count, sizeof *stagings);
    struct restore restore = {.request = request,
                              .client = request->remote->client,
                              .crew = request->crew,
                              .stagings = stagings,
                              .noted_ms = env_now_ms(request->archive->env)};
    restore.crew.tick = tick;
    restore.crew.tick_arg = &restore;
    for (size_t i = 0; i < request->count; i++) {
        const struct table_image *image = request->targets[i].image;
        stagings[i] = (struct staging){.image = image, .name = request->targets[i].name};
        for (size_t k = 0; k < image->tablet_count; k++)
            VEC_PUSH(&restore.tasks, (struct task){&stagings[i], &image->tablets[k]});
    }
    struct error *err = run(&restore);
    for (size_t i = 0; i < request->count; i++) staging_release(&stagings[i], restore.client);
    VEC_RELEASE(&restore.tasks);
    return err;
}
