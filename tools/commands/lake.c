/* lake.c: puku lake status, log, sync, compact, cluster and clean. The leading master directs the
 * work, so each can be interrupted and run again. */
#include "tools/commands/lake.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/curl/curl_http.h"
#include "base/timestamp.h"
#include "base/uv/env_uv.h"
#include "client/api/handles.h"
#include "lake/journal.h"
#include "rpc/lake.h"
#include "tools/commands/ask.h"
#include "tools/commands/commands.h"
#include "tools/lake/volunteering.h"

#define WORK_TIMEOUT_MS (7ULL * 24 * 60 * 60 * 1000)

static const struct flag afresh_flag = {"afresh", .help = "write every row again"};

Puku__LakeRequest lake_request(const struct args *args, Puku__LakeRequest__Work work) {
    Puku__LakeRequest request = PUKU__LAKE_REQUEST__INIT;
    request.table_name = (char *)args->operands[0];
    request.work = work;
    return request;
}

struct error *lake_ask(const struct remote *remote, struct args *args,
                       const Puku__LakeRequest *request, Puku__LakeReply **reply) {
    Puku__LakeRequest__Work work = request->work;
    bool is_long = work != PUKU__LAKE_REQUEST__WORK__NONE && !args_text(args, &timeout_flag);
    struct error *err = ask_master_within(remote, is_long ? WORK_TIMEOUT_MS : 0, &RPC_LAKE, request,
                                          &args->arena, reply);
    if (work == PUKU__LAKE_REQUEST__WORK__NONE || !error_is(err, ERR_TIMEOUT)) return err;
    return error_wrap(err, "the work may go on; puku lake status shows how far it is");
}

static struct error *ask_lake(const struct remote *remote, struct args *args,
                              Puku__LakeRequest__Work work, Puku__LakeReply **reply) {
    Puku__LakeRequest request = lake_request(args, work);
    return lake_ask(remote, args, &request, reply);
}

static struct error *connect_to_table(struct remote *remote, struct args *args) {
    TRY(remote_connect(remote, args));
    return remote_open_table(remote, args->operands[0]);
}

static struct error *connect_and_ask(struct args *args, Puku__LakeRequest__Work work,
                                     Puku__LakeReply **reply) {
    struct remote remote CLEANUP(remote_close) = {0};
    TRY(connect_to_table(&remote, args));
    return ask_lake(&remote, args, work, reply);
}

struct error *lake_drop_and_purge(const struct remote *remote, struct args *args) {
    Puku__LakeReply *reply;
    struct error *err = ask_lake(remote, args, PUKU__LAKE_REQUEST__WORK__PURGE, &reply);
    if (error_is(err, ERR_INVALID)) {
        error_free(err);
        return error_new(
            ERR_INVALID,
            "table \"%s\" is not exported, so there is no copy to purge; it was not dropped",
            args->operands[0]);
    }
    TRY(err);
    print_line("dropped table %s, and removed %s", args->operands[0], reply->location);
    return NULL;
}

/* Reading */

static struct cell number_if(bool present, const uint64_t *number) {
    return present ? cell_of_number(number) : cell_null();
}

static struct error *run_status(struct args *args) {
    static const struct column columns[] = {
        {.name = "format", .type = TYPE_STRING},       {.name = "location", .type = TYPE_STRING},
        {.name = "as_of", .type = TYPE_TIMESTAMP},     {.name = "lag_ms", .type = TYPE_INT64},
        {.name = "files", .type = TYPE_INT64},         {.name = "bytes", .type = TYPE_INT64},
        {.name = "pending_plans", .type = TYPE_INT64}, {.name = "history_ms", .type = TYPE_INT64},
        {.name = "last_error", .type = TYPE_STRING},   {.name = "cold_ranges", .type = TYPE_INT64},
        {.name = "cold_bytes", .type = TYPE_INT64},    {.name = "held_files", .type = TYPE_INT64},
    };
    struct output_options options;
    Puku__LakeReply *lake;
    TRY(args_output(args, &options));
    TRY(connect_and_ask(args, PUKU__LAKE_REQUEST__WORK__NONE, &lake));
    uint64_t as_of_us = timestamp_to_us(lake->exported);
    struct cell row[] = {
        cell_of_text(lake->format),
        cell_of_text(lake->location),
        number_if(lake->has_exported, &as_of_us),
        number_if(lake->has_lag_ms, &lake->lag_ms),
        number_if(lake->has_files, &lake->files),
        number_if(lake->has_bytes, &lake->bytes),
        number_if(lake->has_pending_plans, &lake->pending_plans),
        number_if(lake->has_history_ms, &lake->history_ms),
        cell_of_text_or_null(lake->last_error),
        cell_of_number(&lake->cold_ranges),
        cell_of_number(&lake->cold_bytes),
        number_if(lake->has_held_files, &lake->held_files),
    };
    struct output *output = output_open(STDOUT_FILENO, options, columns, COUNT_OF(columns));
    return output_close(output, output_row(output, row));
}

static struct error *run_log(struct args *args) {
    static const struct column columns[] = {{.name = "committed", .type = TYPE_TIMESTAMP},
                                            {.name = "kind", .type = TYPE_STRING},
                                            {.name = "as_of", .type = TYPE_TIMESTAMP}};
    struct output_options options;
    Puku__LakeReply *lake;
    TRY(args_output(args, &options));
    TRY(connect_and_ask(args, PUKU__LAKE_REQUEST__WORK__NONE, &lake));
    if (!lake->has_files)
        return error_new(ERR_UNAVAILABLE, "could not read %s: %s", lake->location,
                         lake->last_error ?: "it does not answer");
    struct output *output = output_open(STDOUT_FILENO, options, columns, COUNT_OF(columns));
    struct error *err = NULL;
    for (size_t i = 0; !err && i < lake->n_commits; i++) {
        const Puku__LakeReply__Commit *commit = lake->commits[i];
        uint64_t committed_us = commit->wall_ms * 1000,
                 as_of_us = timestamp_to_us(commit->timestamp);
        err = output_row(output,
                         (struct cell[]){cell_of_number(&committed_us), cell_of_text(commit->kind),
                                         cell_of_number(&as_of_us)});
    }
    return output_close(output, err);
}

/* Working */

static void print_done(const char *done, const Puku__LakeReply *lake) {
    print_line("%s %s; it now has %" PRIu64 " file%s, and keeps %zu commit%s", lake->location, done,
               lake->files, plural(lake->files), lake->n_commits, plural(lake->n_commits));
}

static struct error *work(struct args *args, Puku__LakeRequest__Work kind, const char *done) {
    Puku__LakeReply *lake;
    TRY(connect_and_ask(args, kind, &lake));
    print_done(done, lake);
    return NULL;
}

static struct error *check_reach(struct env *env, const char *location) {
    struct objects *objects;
    TRY(objects_open(env, location, NULL, &objects));
    struct error *err = journal_check_present(objects, 0);
    objects_close(objects);
    return error_wrap(err, "%s", location);
}

static void start_volunteering(void *arg, done_fn *done, void *waiter) {
    volunteering_start(arg, done, waiter);
}

static void stop_volunteering(void *arg, done_fn *done, void *waiter) {
    volunteering_stop(arg, done, waiter);
}

/* As lake_ask, but runs the tasks here if the lake can be reached from here. */
static struct error *ask_as_volunteer(const struct remote *remote, struct args *args,
                                      const Puku__LakeRequest *request, Puku__LakeReply **lake) {
    struct volunteering volunteering = {remote->client->env, remote->client->core,
                                        .table_name = args->operands[0],
                                        .location = (*lake)->location};
    TRY(env_uv_start(&(struct env_uv_options){.loops = 1, .http = curl_http},
                     &volunteering.store_env));
    struct error *obstacle = check_reach(volunteering.store_env, volunteering.location);
    if (obstacle)
        print_note("the tablet servers will do the work, since this command cannot: %s",
                   obstacle->text);
    else
        finish_on_loop(remote->client, start_volunteering, &volunteering);
    struct error *err = lake_ask(remote, args, request, lake);
    if (!obstacle) finish_on_loop(remote->client, stop_volunteering, &volunteering);
    error_free(obstacle);
    env_uv_stop(volunteering.store_env);
    size_t ran = volunteering.succeeded;
    if (ran) print_note("ran %zu plan%s here", ran, plural(ran));
    return err;
}

struct error *lake_ask_for_rewrites(const struct remote *remote, struct args *args,
                                    const Puku__LakeRequest *request, Puku__LakeReply **reply) {
    TRY(ask_lake(remote, args, PUKU__LAKE_REQUEST__WORK__NONE, reply));
    bool volunteers = (*reply)->is_standalone && (*reply)->has_exported;
    return (volunteers ? ask_as_volunteer : lake_ask)(remote, args, request, reply);
}

static struct error *rewrite(struct args *args, Puku__LakeRequest__Work kind, const char *done) {
    struct remote remote CLEANUP(remote_close) = {0};
    Puku__LakeReply *lake;
    TRY(connect_to_table(&remote, args));
    Puku__LakeRequest request = lake_request(args, kind);
    TRY(lake_ask_for_rewrites(&remote, args, &request, &lake));
    print_done(done, lake);
    return NULL;
}

static struct error *run_sync(struct args *args) {
    bool afresh = args_text(args, &afresh_flag);
    return work(args,
                afresh ? PUKU__LAKE_REQUEST__WORK__EXPORT_AFRESH : PUKU__LAKE_REQUEST__WORK__SYNC,
                "is up to date");
}

static struct error *run_compact(struct args *args) {
    return rewrite(args, PUKU__LAKE_REQUEST__WORK__COMPACT, "is compacted");
}

static struct error *run_cluster(struct args *args) {
    return rewrite(args, PUKU__LAKE_REQUEST__WORK__CLUSTER, "is clustered");
}

static struct error *run_clean(struct args *args) {
    return work(args, PUKU__LAKE_REQUEST__WORK__CLEAN, "is clean");
}

const struct command lake_status_command = {
    .name = "lake status",
    .operands = {"TABLE"},
    .summary = "Show where a table's lake copy is, and how far behind",
    .details = "A table has one once it is given a format:\n"
               "puku table set orders lake.format=iceberg lake.interval=1m",
    .examples = "puku lake status orders\npuku lake status orders --format jsonl",
    .flags = FLAGS(&format_flag, CLIENT_FLAGS),
    .run = run_status,
};

const struct command lake_log_command = {
    .name = "lake log",
    .operands = {"TABLE"},
    .summary = "List the commits of a table's lake copy",
    .details = "Each holds what puku scan --as-of gives for its as_of.",
    .examples = "puku lake log orders",
    .flags = FLAGS(&format_flag, CLIENT_FLAGS),
    .run = run_log,
};

const struct command lake_sync_command = {
    .name = "lake sync",
    .operands = {"TABLE"},
    .summary = "Export a table's changes now, and wait for the commit",
    .details = "Afterwards the lake has every write that had been acknowledged before.\n"
               "Like compact, cluster and clean, it waits as long as that takes unless --timeout "
               "is given.",
    .examples = "puku lake sync orders\npuku lake sync orders --afresh",
    .flags = FLAGS(&afresh_flag, CLIENT_FLAGS),
    .run = run_sync,
};

const struct command lake_compact_command = {
    .name = "lake compact",
    .operands = {"TABLE"},
    .summary = "Fold a lake copy's deletes and logs into its files, and merge small ones",
    .details = "Also runs every plan that is pending. If lake.services is standalone, this\n"
               "process does the work. Otherwise the servers do, and would by themselves.",
    .examples = "puku lake compact orders",
    .flags = FLAGS(CLIENT_FLAGS),
    .run = run_compact,
};

const struct command lake_cluster_command = {
    .name = "lake cluster",
    .operands = {"TABLE"},
    .summary = "Rewrite a lake copy in the order of its lake.cluster-by",
    .examples =
        "puku table set orders 'lake.cluster-by=zorder(customer,total)'\npuku lake cluster orders",
    .flags = FLAGS(CLIENT_FLAGS),
    .run = run_cluster,
};

const struct command lake_clean_command = {
    .name = "lake clean",
    .operands = {"TABLE"},
    .summary = "Expire a lake copy's old commits, and remove their files",
    .details = "A commit is kept for lake.keep after the next one was made.",
    .examples = "puku lake clean orders",
    .flags = FLAGS(CLIENT_FLAGS),
    .run = run_clean,
};
