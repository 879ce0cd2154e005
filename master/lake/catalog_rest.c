#include "master/lake/catalog_rest.h"

#include <jansson.h>

#include "base/url.h"
#include "base/utf8.h"
#include "lake/iceberg/iceberg.h"
#include "master/lake/lakes.h"
#include "master/state.h"
#include "rpc/http.h"

#define NAMESPACE "puku"
#define NOT_READ_YET "the master has yet to read some tables from the lake"
#define JSON_TYPE "application/json"

enum { READ_TIMEOUT_MS = 5000 };

struct listed_table {
    const char *name;
    struct lake_state *state;
};

struct inquiry {
    struct master *master;
    struct http_call *call;
    uint64_t read_timestamp;
    VEC(struct listed_table) tables;
    bool has_all_tables;
    struct lake_state *loaded; /* A reference, while its metadata is made... */
    struct buffer body;        /* ...into this. */
};

/* Consumes json. */
static void reply(struct http_call *call, unsigned status, json_t *json) {
    char *text AUTO_FREE = json_dumps(json, JSON_COMPACT);
    CHECK(text);
    json_decref(json);
    http_call_reply(call, status, JSON_TYPE, slice_of_text(text));
}

static void refuse(struct http_call *call, unsigned status, const char *type, const char *message) {
    if (!utf8_is_valid(slice_of_text(message))) message = url_encode(&call->arena, message);
    reply(
        call, status,
        json_pack("{s{ss ss si}}", "error", "message", message, "type", type, "code", (int)status));
}

static void refuse_missing(struct http_call *call, const char *type, const char *what,
                           const char *name) {
    refuse(call, 404, type, arena_format(&call->arena, "there is no %s \"%s\"", what, name));
}

static void refuse_namespace(struct http_call *call, const char *name) {
    refuse_missing(call, "NoSuchNamespaceException", "namespace", name);
}

static void refuse_for_now(struct http_call *call, const char *why) {
    refuse(call, 503, "ServiceUnavailableException", why);
}

static bool is_head(const struct http_call *call) {
    return strcmp(call->method, "HEAD") == 0;
}

static void confirm_existence(struct http_call *call) {
    http_call_reply(call, 204, NULL, (struct slice){0});
}

static void send_config(struct http_call *call) {
    reply(call, 200,
          json_pack("{s{} s{} s[ssssss]}", "defaults", "overrides", "endpoints",
                    "GET /v1/{prefix}/namespaces", "GET /v1/{prefix}/namespaces/{namespace}",
                    "HEAD /v1/{prefix}/namespaces/{namespace}",
                    "GET /v1/{prefix}/namespaces/{namespace}/tables",
                    "GET /v1/{prefix}/namespaces/{namespace}/tables/{table}",
                    "HEAD /v1/{prefix}/namespaces/{namespace}/tables/{table}"));
}

static void list_namespaces(struct http_call *call) {
    const char *parent = url_parameter(&call->arena, call->query, "parent");
    if (!parent || !*parent)
        reply(call, 200, json_pack("{s[[s]]}", "namespaces", NAMESPACE));
    else if (strcmp(parent, NAMESPACE) == 0)
        reply(call, 200, json_pack("{s[]}", "namespaces"));
    else
        refuse_namespace(call, parent);
}

static void describe_namespace(struct http_call *call) {
    if (is_head(call))
        confirm_existence(call);
    else
        reply(call, 200, json_pack("{s[s] s{}}", "namespace", NAMESPACE, "properties"));
}

/* Tables */

static void note_table(void *arg, const char *name, struct lake_state *state) {
    struct inquiry *inquiry = arg;
    if (state->format == LAKE_ICEBERG &&
        access_allows(inquiry->master->server->access, inquiry->call->caller, RIGHT_READ, name))
        VEC_PUSH(&inquiry->tables, (struct listed_table){name, state});
}

static void list_tables(struct inquiry *inquiry) {
    if (!inquiry->has_all_tables) {
        refuse_for_now(inquiry->call, NOT_READ_YET);
        return;
    }
    json_t *identifiers = json_array();
    VEC_EACH (table, &inquiry->tables)
        json_array_append_new(identifiers,
                              json_pack("{s[s] ss}", "namespace", NAMESPACE, "name", table->name));
    reply(inquiry->call, 200, json_pack("{so}", "identifiers", identifiers));
}

static struct lake_state *find_table(const struct inquiry *inquiry, const char *name) {
    VEC_EACH (table, &inquiry->tables)
        if (strcmp(table->name, name) == 0) return table->state;
    return NULL;
}

/* Iceberg's Java client sends a space in a path as "+". */
static const char *with_spaces(const char *name, struct arena *arena) {
    char *spaced = arena_text(arena, slice_of_text(name));
    for (char *plus = spaced; (plus = strchr(plus, '+'));) *plus = ' ';
    return spaced;
}

static void inquiry_free(struct inquiry *inquiry) {
    VEC_RELEASE(&inquiry->tables);
    lake_state_unref(inquiry->loaded);
    buffer_release(&inquiry->body);
    free(inquiry);
}

/* A job, since a table may have thousands of snapshots. */
static struct error *make_metadata(void *arg) {
    struct inquiry *inquiry = arg;
    struct arena arena CLEANUP(arena_release) = {0};
    const char *path;
    struct slice metadata;
    TRY(iceberg_metadata(inquiry->loaded, &arena, &path, &metadata));
    json_t *location = json_string(path);
    char *quoted AUTO_FREE = json_dumps(location, JSON_ENCODE_ANY);
    json_decref(location);
    buffer_format(&inquiry->body, "{\"metadata-location\":%s,\"config\":{},\"metadata\":%.*s}",
                  quoted, SLICE_ARGS(metadata));
    return NULL;
}

static void send_metadata(void *arg, struct error *err) {
    struct inquiry *inquiry = arg;
    if (err)
        refuse(inquiry->call, 500, "InternalServerError", err->text);
    else
        http_call_reply(inquiry->call, 200, JSON_TYPE, buffer_slice(&inquiry->body));
    error_free(err);
    inquiry_free(inquiry);
}

static struct error *check_reader(const struct inquiry *inquiry, const char *name) {
    return access_check(inquiry->master->server->access, inquiry->call->caller, RIGHT_READ, name);
}

/* Answers, unless it sets inquiry->loaded. */
static void look_up_table(struct inquiry *inquiry, const char *name) {
    struct http_call *call = inquiry->call;
    struct lake_state *state =
        find_table(inquiry, name) ?: find_table(inquiry, with_spaces(name, &call->arena));
    struct error *denial = state ? NULL : check_reader(inquiry, name);
    if (denial)
        refuse(call, 403, "ForbiddenException", denial->text);
    else if (!state && !inquiry->has_all_tables)
        refuse_for_now(call, NOT_READ_YET);
    else if (!state)
        refuse_missing(call, "NoSuchTableException", "Iceberg export of a table", name);
    else if (is_head(call))
        confirm_existence(call);
    else
        inquiry->loaded = lake_state_ref(state);
    error_free(denial);
}

/* It cannot redirect, since masters do not know each other's HTTP ports. */
static const char *why_unconfirmed(const struct inquiry *inquiry, const struct error *err) {
    const struct raft_group *raft = inquiry->master->group.raft;
    if (!raft || err->code != ERR_NOT_LEADER) return err->text;
    struct raft_status status = raft_group_status(raft);
    const struct raft_member *leader = raft_members_find(status.members, status.leader);
    if (!leader || status.role == RAFT_LEADER) return err->text;
    return arena_format(&inquiry->call->arena,
                        "this master does not lead; ask at the --http port of the master %s",
                        address_format(&leader->address).text);
}

static void on_confirmed(void *arg, struct error *err) {
    struct inquiry *inquiry = arg;
    struct http_call *call = inquiry->call;
    warden_review(inquiry->master);
    if (!err) inquiry->has_all_tables = lakes_each(inquiry->master, note_table, inquiry);
    if (err)
        refuse_for_now(call, why_unconfirmed(inquiry, err));
    else if (call->path.count == 3)
        list_tables(inquiry);
    else
        look_up_table(inquiry, call->path.items[3]);
    error_free(err);
    if (inquiry->loaded)
        env_work(inquiry->master->env, LANE_FOREGROUND, make_metadata, send_metadata, inquiry);
    else
        inquiry_free(inquiry);
}

static void confirm_leading(void *arg) {
    struct inquiry *inquiry = arg;
    struct master *master = inquiry->master;
    catalog_group_read(&master->group, &inquiry->read_timestamp,
                       env_now_ms(master->env) + READ_TIMEOUT_MS, on_confirmed, inquiry);
}

/* Routing */

static bool segment_is(const struct http_call *call, size_t index, const char *word) {
    return index < call->path.count && strcmp(call->path.items[index], word) == 0;
}

static void handle(void *arg, struct http_call *call) {
    struct master *master = arg;
    size_t depth = call->path.count;
    if (strcmp(call->method, "GET") != 0 && !is_head(call))
        refuse(call, 403, "ForbiddenException",
               "this catalog is read-only: write to the table in Puku, which exports it");
    else if (depth == 1 && segment_is(call, 0, "config"))
        send_config(call);
    else if (!segment_is(call, 0, "namespaces") || depth > 4 ||
             (depth > 2 && !segment_is(call, 2, "tables")))
        refuse(call, 404, "NotFoundException", "this catalog has only namespaces and tables");
    else if (depth == 1)
        list_namespaces(call);
    else if (!segment_is(call, 1, NAMESPACE))
        refuse_namespace(call, call->path.items[1]);
    else if (depth == 2)
        describe_namespace(call);
    else
        env_post(master->env, confirm_leading, NEW(struct inquiry, .master = master, .call = call));
}

void catalog_rest_add(struct http_server *server, struct master *master) {
    http_server_add(server, "/v1", RIGHT_USER, handle, master);
}
