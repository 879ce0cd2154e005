#include "tools/backup/staging.h"

#include <inttypes.h>

#include "base/checksum.h"
#include "base/text.h"
#include "base/utf8.h"
#include "client/core/catalog.h"
#include "model/ordering.h"
#include "model/range_settings.h"
#include "tools/backup/blueprint.h"

#define MARK ".unfinished-restore-"

enum { DIGITS = 16 }; /* After the mark: half of them for the final name, and half at random. */

/* Names */

/* It begins as the final name does, so that a grant on a prefix covers both. */
static char *interim_stem(const char *name) {
    size_t size = MIN(strlen(name), SCHEMA_MAX_NAME - strlen(MARK) - DIGITS);
    while (!utf8_is_valid(slice_of(name, size))) size--;
    return xformat("%.*s" MARK "%08" PRIx32, (int)size, name,
                   (uint32_t)checksum(slice_of_text(name)));
}

bool is_staging_name(const char *table_name) {
    size_t size = strlen(table_name);
    if (size <= strlen(MARK) + DIGITS) return false;
    const char *digits = table_name + size - DIGITS;
    return slice_starts_with(slice_of_text(digits - strlen(MARK)), MARK) &&
           strspn(digits, "0123456789abcdef") == DIGITS;
}

static struct error *drop(puku_client *client, const char *name) {
    return error_from_puku(puku_client_drop_table_if_exists(client, name, NULL));
}

struct error *staging_clear_way(const struct staging *staging, puku_client *client,
                                const puku_names *tables) {
    char *stem AUTO_FREE = interim_stem(staging->name);
    for (size_t i = 0; i < puku_names_count(tables); i++) {
        const char *name = puku_names_get(tables, i);
        if (!is_staging_name(name) || !slice_starts_with(slice_of_text(name), stem)) continue;
        print_note("dropping table \"%s\", which an earlier restore did not finish", name);
        TRY(drop(client, name));
    }
    return NULL;
}

/* Creating */

struct creating {
    struct client *core;
    const struct table_plan *plan;
};

static void start_creating(void *arg, done_fn *done, void *waiter) {
    const struct creating *creating = arg;
    client_create_table(creating->core, &creating->plan->definition,
                        row_writer_ops(&creating->plan->bounds), done, waiter);
}

struct error *staging_create(struct staging *staging, puku_client *client, int replicas) {
    char *stem AUTO_FREE = interim_stem(staging->name);
    staging->interim_name = xformat("%s%08" PRIx32, stem, (uint32_t)env_random(client->env));
    struct table_plan plan CLEANUP(table_plan_release);
    TRY(blueprint_draw(staging->image, &plan));
    plan.definition.name = staging->interim_name;
    plan.definition.replicas = replicas;
    struct error *err =
        run_on_loop(client, start_creating, &(struct creating){client->core, &plan});
    if (error_is(err, ERR_DENIED)) {
        free(staging->interim_name);
        staging->interim_name = NULL;
        return error_wrap(err, "it is filled under a longer name first, so that takes admin on %s*",
                          staging->name);
    }
    if (err && err->code != ERR_EXISTS) return err; /* With that name, it is a repeat's own work. */
    error_free(err);
    return error_from_puku(puku_table_open(client, staging->interim_name, &staging->table));
}

/* Publishing */

static bool has_setting(const struct staging *staging, const char *key) {
    const struct client_table_definition *model = &staging->image->description->definition;
    for (size_t i = 0; i < model->setting_count; i++)
        if (strcmp(model->settings[i].key, key) == 0) return true;
    return false;
}

static struct error *rename_and_set(const struct staging *staging, bool with_lake) {
    const struct client_table_definition *model = &staging->image->description->definition;
    puku_alter *alter = puku_alter_new(staging->table);
    puku_alter_set_id(alter, staging->interim_name);
    puku_alter_rename(alter, staging->name);
    for (size_t i = 0; i < model->setting_count; i++) {
        const struct client_setting *setting = &model->settings[i];
        if (setting_comes_last(setting->key) &&
            (with_lake || strcmp(setting->key, SETTING_LAKE_FORMAT) != 0))
            puku_alter_set_setting(alter, setting->key, setting->value);
    }
    struct error *err = error_from_puku(puku_alter_apply(alter));
    puku_alter_free(alter);
    return err;
}

/* Expiry is left out: it would drop the very rows that an old backup was restored for. So is
 * range.from then, which would bring back every range that has ever expired. */
static void resume_ranges(const struct staging *staging) {
    const struct client_table_definition *model = &staging->image->description->definition;
    puku_alter *alter = puku_alter_new(staging->table);
    bool any = false, expires = has_setting(staging, SETTING_RANGE_EXPIRY);
    for (size_t i = 0; i < model->setting_count; i++) {
        const struct client_setting *setting = &model->settings[i];
        if (strcmp(setting->key, SETTING_RANGE_EXPIRY) == 0) {
            print_note("table \"%s\" is restored without %s=%s, and keeps its old rows until that "
                       "is set again",
                       staging->name, setting->key, setting->value);
        } else if (setting_is_of_ranges(setting->key) &&
                   !(expires && strcmp(setting->key, SETTING_RANGE_FROM) == 0)) {
            puku_alter_set_setting(alter, setting->key, setting->value);
            any = true;
        }
    }
    struct error *err = any ? error_from_puku(puku_alter_apply(alter)) : NULL;
    if (err)
        print_note("table \"%s\" may be restored without " SETTING_RANGE_EVERY ": %s",
                   staging->name, err->text);
    error_free(err);
    puku_alter_free(alter);
}

struct error *staging_publish(struct staging *staging, bool with_lake) {
    with_lake &= has_setting(staging, SETTING_LAKE_FORMAT);
    struct error *err = rename_and_set(staging, with_lake);
    if (with_lake && (error_is(err, ERR_INVALID) || error_is(err, ERR_UNSUPPORTED))) {
        print_note("table \"%s\" is restored without lake.format: %s", staging->name, err->text);
        error_free(err);
        err = rename_and_set(staging, with_lake = false);
    }
    TRY(err);
    free(staging->interim_name);
    staging->interim_name = NULL;
    resume_ranges(staging);
    if (with_lake)
        print_note("table \"%s\" is exported to a new folder of the lake; any earlier copy there "
                   "is left as it is",
                   staging->name);
    if (has_setting(staging, SETTING_ORDER_BY))
        print_note("table \"%s\" does not remember the deletes before its backup, so a late write "
                   "can bring such a row back",
                   staging->name);
    return NULL;
}

void staging_release(struct staging *staging, puku_client *client) {
    struct error *err = staging->interim_name ? drop(client, staging->interim_name) : NULL;
    if (err) print_note("%s; the next restore to that name will drop it", err->text);
    error_free(err);
    puku_table_close(staging->table);
    free(staging->interim_name);
}
