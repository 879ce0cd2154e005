#include "tools/ingest/sink.h"

#include <inttypes.h>
#include <time.h>

#include "base/checksum.h"
#include "model/text/chars.h"
#include "tools/ingest/recast.h"

enum { REMEMBERED_ALTERS = 1024, MAX_LOOKS = 250, LOOK_PAUSE_NS = 20000000 };

struct refusal {
    uint64_t tag;
    struct error *cause;
};

/* The table as it was at one moment. */
struct view {
    struct remote remote; /* Without a table if there was none. */
    struct buffer print;  /* Differs after any change that matters to a writer. */
};

struct sink {
    struct destination destination;
    const struct sink_host *host;
    struct view view;
    puku_session *session;
    puku_row *row;
    puku_op upsert;
    bool has_written;
    VEC(struct refusal) refusals; /* Not yet judged. */
};

static struct sink *sink_of(struct destination *to) {
    return CONTAINER_OF(to, struct sink, destination);
}

/* A call that is not about one message has failed. */
static struct error *as_trouble(struct error *err) {
    if (!err) return NULL;
    bool is_lasting = err->code == ERR_INVALID || err->code == ERR_UNSUPPORTED;
    err->code = is_lasting ? ERR_UNSUPPORTED : ERR_UNAVAILABLE;
    return err;
}

/* Looking at the table */

static void view_release(struct view *view) {
    remote_close_table(&view->remote);
    buffer_release(&view->print);
}

/* Until another's alter has reached every tablet, the table shows its old columns. */
static struct error *await_alters(const struct remote *remote) {
    if (!remote->table) return NULL;
    for (int looks = 0; looks < MAX_LOOKS; looks++) {
        int64_t version = 0; /* Also of a table that has been dropped. */
        struct error *err = error_from_puku(puku_table_version(remote->table, &version));
        if (!error_is(err, ERR_NOT_FOUND)) TRY(as_trouble(err));
        error_free(err);
        if (version >= 0) return NULL;
        nanosleep(&(struct timespec){.tv_nsec = LOOK_PAUSE_NS}, NULL);
    }
    return error_new(ERR_UNAVAILABLE, "table \"%s\" is being altered", remote->def.name);
}

static struct error *open_table(const struct sink *sink, struct remote *remote) {
    remote_close_table(remote);
    remote->client = sink->host->client;
    struct error *err = remote_open_table(remote, sink->destination.name);
    if (!error_is(err, ERR_NOT_FOUND)) return as_trouble(err);
    error_free(err);
    return NULL;
}

/* A failure may only mean that another instance was faster. */
static struct error *finish_recasts(const struct sink *sink, struct remote *remote) {
    for (int64_t id; (id = recast_under_way(remote)) >= 0;) {
        struct error *outcome = recast_finish(remote);
        struct error *err = await_alters(remote) ?: open_table(sink, remote);
        if (outcome && !err && recast_under_way(remote) == id) {
            outcome->code = ERR_UNAVAILABLE;
            return error_wrap(outcome, "could not turn a column into DOUBLE");
        }
        error_free(outcome);
        TRY(err);
    }
    return NULL;
}

static struct error *view_take(const struct sink *sink, struct view *view) {
    TRY(open_table(sink, &view->remote));
    TRY(finish_recasts(sink, &view->remote));
    const puku_table *table = view->remote.table;
    if (!table) return NULL;
    put_text(&view->print, puku_table_id(table));
    for (size_t i = 0; i < puku_table_column_count(table); i++)
        put_varint(&view->print, puku_column_id(puku_table_column(table, i)));
    ddl_print(&view->remote.def, &view->print);
    return NULL;
}

static void close_session(struct sink *sink) {
    puku_row_free(sink->row);
    puku_error_free(puku_session_close(sink->session));
    sink->row = NULL;
    sink->session = NULL;
}

/* No row may be on its way. The old view is left in *view. */
static struct error *adopt(struct sink *sink, struct view *view) {
    puku_session *session = NULL;
    if (view->remote.table)
        TRY(as_trouble(error_from_puku(puku_session_open(view->remote.table, &session))));
    close_session(sink);
    struct view old = sink->view;
    sink->view = *view;
    *view = old;
    sink->destination.generation++;
    sink->destination.table = session ? &sink->view.remote.def : NULL;
    if (!session) return NULL;
    sink->session = session;
    puku_session_set_max_errors(session, SIZE_MAX); /* The job bounds the rows on their way. */
    sink->row = puku_row_new(sink->view.remote.table);
    sink->upsert =
        schema_has_immutable(sink->view.remote.def.schema) ? PUKU_UPSERT_IGNORE : PUKU_UPSERT;
    return NULL;
}

static bool is_current(const struct sink *sink, const struct view *view) {
    return sink->destination.generation &&
           slice_equal(buffer_slice(&view->print), buffer_slice(&sink->view.print));
}

/* Writing */

static void note_refusal(struct sink *sink, uint64_t tag, puku_error *error) {
    VEC_PUSH(&sink->refusals, (struct refusal){tag, error_from_puku(error)});
}

static void write_row(struct destination *to, enum write_kind kind, const struct cell *row,
                      uint64_t tag) {
    struct sink *sink = sink_of(to);
    const struct schema *schema = to->table->schema;
    /* Each further row could wait as long again, and all will be written anew. */
    if (UNLIKELY(sink->refusals.count) && VEC_LAST(&sink->refusals).cause->code == ERR_TIMEOUT)
        return;
    for (size_t i = 0; i < schema->column_count; i++)
        if (row[i].state != CELL_UNSET)
            puku_row_set(sink->row, i, value_from_cell(&schema->columns[i], row[i]));
    puku_op op = kind == WRITE_DELETE ? PUKU_DELETE_IGNORE : sink->upsert;
    puku_error *error = puku_session_apply(sink->session, op, sink->row, tag);
    if (UNLIKELY(error)) note_refusal(sink, tag, error);
    sink->has_written = true;
}

/* A row is to blame only if it was refused as such, by the very table that it was made for. */
static struct error *judge_refusals(struct sink *sink) {
    VEC_EACH (refusal, &sink->refusals)
        if (refusal->cause->code != ERR_INVALID && refusal->cause->code != ERR_NOT_FOUND)
            return error_new(ERR_UNAVAILABLE, "%s", refusal->cause->text);
    struct view view CLEANUP(view_release) = {0};
    TRY(view_take(sink, &view));
    if (is_current(sink, &view)) return NULL;
    TRY(adopt(sink, &view));
    return error_new(ERR_BUSY, "table \"%s\" has changed", sink->destination.name);
}

static struct error *drain(struct sink *sink) {
    if (!sink->has_written) return NULL;
    sink->has_written = false;
    puku_error_free(puku_session_flush(sink->session)); /* It only sums up the rows' own errors. */
    for (puku_error *error; (error = puku_session_next_error(sink->session));)
        note_refusal(sink, puku_error_tag(error), error);
    struct error *err = sink->refusals.count ? judge_refusals(sink) : NULL;
    if (err && err->code != ERR_BUSY) err->code = ERR_UNAVAILABLE; /* The rows must come again. */
    VEC_EACH (refusal, &sink->refusals) {
        if (err)
            error_free(refusal->cause);
        else
            sink->host->refused(sink->host->arg, refusal->tag, refusal->cause);
    }
    VEC_RELEASE(&sink->refusals);
    return err;
}

struct error *sink_settle(struct sink *sink) {
    sink->destination.is_fresh = false;
    return drain(sink);
}

/* Changing the table */

static struct error *refresh(struct destination *to) {
    struct sink *sink = sink_of(to);
    struct view view CLEANUP(view_release) = {0};
    TRY(view_take(sink, &view));
    to->is_fresh = true;
    if (is_current(sink, &view)) return NULL;
    TRY(drain(sink));
    return adopt(sink, &view);
}

static void describe_type(puku_column *target, const struct column *column) {
    if (type_is_decimal(column->type))
        puku_column_set_decimal(target, column->precision, column->scale);
    if (column->type == TYPE_VARCHAR) puku_column_set_length(target, column->length);
}

static void add_change(puku_alter *alter, const struct change *change) {
    const struct column *column = &change->column;
    puku_column *added;
    switch (change->kind) {
    case CHANGE_ADD:
        added = puku_alter_add_column(alter, change->name, public_type(column->type));
        describe_type(added, column);
        puku_column_set_default(added, value_from_cell(column, column->write_default));
        puku_column_set_comment(added, column->comment);
        break;
    case CHANGE_RECAST: UNREACHABLE();
    case CHANGE_WIDEN:
        describe_type(puku_alter_widen_column(alter, change->name, public_type(column->type)),
                      column);
        break;
    case CHANGE_MAKE_NULLABLE: puku_alter_make_nullable(alter, change->name); break;
    case CHANGE_RENAME: puku_alter_rename_column(alter, change->name, column->name); break;
    case CHANGE_DROP: puku_alter_drop_column(alter, change->name); break;
    }
}

/* Whatever the cluster said, a table that has changed is planned for again. Consumes outcome. */
static struct error *review(struct sink *sink, struct error *outcome) {
    uint64_t generation = sink->destination.generation;
    struct error *err = outcome ? await_alters(&sink->view.remote) : NULL;
    if (!err) err = refresh(&sink->destination);
    if (!err && sink->destination.generation == generation) return as_trouble(outcome);
    error_free(outcome);
    return err;
}

/* A table needs enough live servers for its replicas. While some are down, that may pass. */
static bool has_dead_servers(puku_client *client) {
    puku_servers *servers;
    puku_error_free(puku_client_list_servers(client, &servers));
    bool found = !servers;
    for (size_t i = 0; servers && i < puku_servers_count(servers); i++)
        found |= !puku_server_is_live(puku_servers_get(servers, i));
    puku_servers_free(servers);
    return found;
}

static struct error *create(struct sink *sink, const struct table_def *table) {
    struct error *err = remote_create_table(&sink->view.remote, table);
    if (error_is(err, ERR_INVALID) && has_dead_servers(sink->host->client))
        err->code = ERR_UNAVAILABLE;
    return review(sink, err);
}

/* Of the alters that share an id, only the first takes effect. So an id made from the table as it
 * was planned for keeps an instance from undoing what another has just done. */
static struct error *alter_unless_changed(struct sink *sink, const struct plan *plan, int nth) {
    char *id AUTO_FREE =
        xformat("ingest %016" PRIx64 " %d", checksum(buffer_slice(&sink->view.print)), nth);
    puku_alter *alter = puku_alter_new(sink->view.remote.table);
    puku_alter_set_id(alter, id);
    VEC_EACH (change, &plan->changes) add_change(alter, change);
    if (plan->lineage) puku_alter_set_setting(alter, LINEAGE_SETTING, plan->lineage);
    struct error *err = error_from_puku(puku_alter_apply(alter));
    puku_alter_free(alter);
    return review(sink, err);
}

static struct error *apply(struct destination *to, const struct plan *plan) {
    struct sink *sink = sink_of(to);
    if (!to->table) return create(sink, &plan->table);
    TRY(drain(sink));
    if (plan->recast) return review(sink, recast_begin(&sink->view.remote, plan->recast));
    /* If the table has been just like this before, that id is spent. */
    uint64_t generation = to->generation;
    for (int nth = 0; nth <= REMEMBERED_ALTERS && to->generation == generation; nth++)
        TRY(alter_unless_changed(sink, plan, nth));
    return NULL;
}

static struct error *truncate_table(struct destination *to) {
    struct sink *sink = sink_of(to);
    TRY(drain(sink));
    puku_alter *alter = puku_alter_new(sink->view.remote.table);
    puku_alter_truncate(alter);
    struct error *err = error_from_puku(puku_alter_apply(alter));
    puku_alter_free(alter);
    return as_trouble(err);
}

static struct error *count_sources(struct destination *to, size_t *topics, size_t *partitions) {
    const struct sink_host *host = sink_of(to)->host;
    return host->count_sources(host->arg, to->name, topics, partitions);
}

struct sink *sink_new(const struct sink_host *host, const char *table) {
    static const struct destination_ops ops = {refresh, apply, truncate_table, write_row,
                                               count_sources};
    return NEW(struct sink, .destination = {.ops = &ops, .name = xstrdup(table)}, .host = host);
}

void sink_free(struct sink *sink) {
    close_session(sink);
    view_release(&sink->view);
    VEC_EACH (refusal, &sink->refusals) error_free(refusal->cause);
    VEC_RELEASE(&sink->refusals);
    free((char *)sink->destination.name);
    free(sink);
}

struct destination *sink_destination(struct sink *sink) {
    return &sink->destination;
}
