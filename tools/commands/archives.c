#include "tools/commands/archives.h"

#include <signal.h>
#include <unistd.h>

#include "base/curl/curl_http.h"
#include "base/timestamp.h"
#include "base/uv/env_uv.h"
#include "tools/commands/commands.h"

enum { DEFAULT_JOBS = 4, MAX_JOBS = 64 };

const struct flag jobs_flag = {"jobs", "N", .help = "tablets or files at once (default: 4)"};
const struct flag backup_flag = {"backup", "ID",
                                 .help = "that backup, by its id or the number it begins with"};

static atomic_bool stopping;

struct error *visit_open(struct archive_visit *visit, struct args *args, const struct flag *flag,
                         const char *location) {
    uint64_t jobs = DEFAULT_JOBS;
    TRY(args_output(args, &visit->output));
    TRY(args_number(args, &jobs_flag, MAX_JOBS, &jobs));
    if (jobs == 0) return usage_error(args, "--jobs must be at least 1");
    if (!location) return usage_error(args, "name the backups' place with --%s", flag->name);
    struct error *err = lake_location_parse(location, &args->arena, &location);
    TRY(flag ? flag_error(args, flag, err) : err);
    visit->crew = (struct crew){.threads = jobs, .stopping = &stopping};
    struct env *env;
    TRY(env_uv_start(&(struct env_uv_options){.loops = 1, .http = curl_http}, &env));
    return archive_open(&visit->archive, env, location, NULL);
}

void visit_close(struct archive_visit *visit) {
    archive_close(&visit->archive);
    if (visit->archive.env) env_uv_stop(visit->archive.env);
}

static void on_signal(int number UNUSED) {
    static const char note[] = "puku: stopping in good order; a second signal stops at once\n";
    stopping = true;
    (void)!write(STDERR_FILENO, note, sizeof note - 1);
}

void visit_catch_signals(void) {
    struct sigaction action = {.sa_handler = on_signal,
                               .sa_flags = (int)(SA_RESETHAND | SA_RESTART)};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

struct error *unless_interrupted(struct error *err, const char *meaning) {
    if (!error_is(err, ERR_CANCELLED)) return err;
    error_free(err);
    return error_new(ERR_IO, "interrupted; %s", meaning);
}

static bool is_named(uint64_t id, const char *text) {
    char *end;
    uint64_t number = strtoull(text, &end, 10);
    if (*text >= '0' && *text <= '9' && !*end) return number == backup_number(id);
    return strcmp(text, backup_id_format(id).text) == 0;
}

struct error *visit_list(const struct archive_visit *visit, struct args *args,
                         struct backup_ids *out) {
    const char *named = args_text(args, &backup_flag), *location = visit->archive.location;
    TRY(archive_list_manifests(&visit->archive, &args->arena, out));
    if (out->count == 0) return error_new(ERR_NOT_FOUND, "there is no backup in %s", location);
    if (!named) return NULL;
    size_t kept = 0;
    for (size_t i = 0; i < out->count; i++)
        if (is_named(out->items[i], named)) out->items[kept++] = out->items[i];
    out->count = kept;
    if (kept == 1) return NULL;
    return error_new(ERR_NOT_FOUND, "%s has %s backup \"%s\"; puku backups list shows their ids",
                     location, kept ? "more than one" : "no", named);
}

static const struct column IMAGE_COLUMNS[] = {
    {"backup", .type = TYPE_STRING},     {"table", .type = TYPE_STRING},
    {"as_of", .type = TYPE_TIMESTAMP},   {"kind", .type = TYPE_STRING},
    {"rows", .type = TYPE_INT64},        {"bytes", .type = TYPE_INT64},
    {"copied_rows", .type = TYPE_INT64}, {"copied_bytes", .type = TYPE_INT64},
};

struct output *images_open(const struct archive_visit *visit) {
    return output_open(STDOUT_FILENO, visit->output, IMAGE_COLUMNS, COUNT_OF(IMAGE_COLUMNS));
}

struct error *images_print(struct output *output, const struct manifest *manifest) {
    struct backup_text id = backup_id_format(manifest->id);
    uint64_t as_of_us = timestamp_to_us(manifest->as_of);
    VEC_EACH (table, &manifest->tables) {
        struct table_totals totals = table_image_totals(table, manifest->id);
        struct cell row[COUNT_OF(IMAGE_COLUMNS)] = {
            cell_of_text(id.text),
            cell_of_text(table_image_name(table)),
            cell_of_number(&as_of_us),
            cell_of_text(table->parent ? "incremental" : "full"),
            cell_of_number(&totals.rows),
            cell_of_number(&totals.bytes),
            cell_of_number(&totals.own_rows),
            cell_of_number(&totals.own_bytes),
        };
        TRY(output_row(output, row));
    }
    return NULL;
}
