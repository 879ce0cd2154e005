#include "tools/backup/holds.h"

#include "base/text.h"
#include "base/utf8.h"
#include "rpc/consumers.h"
#include "tools/commands/ask.h"

/* A script that names a new place for each backup must not use up a table's 64 consumers. */
enum { MAX_HOLDS = 16, RETRY_MS = 50 };

#define PREFIX "backup "

static char *hold_name(const char *location, uint64_t backup) {
    char *name = xformat(PREFIX "%s to %s", backup_id_format(backup).text, location);
    size_t size = MIN(strlen(name), SCHEMA_MAX_NAME);
    while (!utf8_is_valid(slice_of(name, size))) size--;
    name[size] = '\0';
    return name;
}

static bool parse_hold_name(const char *name, uint64_t *backup) {
    struct slice rest = slice_of_text(name);
    return slice_skip(&rest, PREFIX) && backup_id_parse(slice_take_until(&rest, ' '), backup);
}

struct error *hold_take(const struct remote *remote, const puku_table *table, const char *location,
                        uint64_t backup, uint64_t *from) {
    struct id id;
    char *name AUTO_FREE = hold_name(location, backup);
    if (!id_parse(slice_of_text(puku_table_id(table)), &id))
        return error_new(ERR_CORRUPT, "the master gave the table a malformed id");
    Puku__CommitConsumerRequest request = PUKU__COMMIT_CONSUMER_REQUEST__INIT;
    request.table_id = pb_id(&id);
    request.name = name;
    for (uint64_t due_ms = remote_now_ms(remote) + remote->timeout_ms;; sleep_ms(RETRY_MS)) {
        struct arena arena CLEANUP(arena_release) = {0};
        Puku__ConsumerReply *reply;
        TRY(ask_master(remote, &RPC_COMMIT_CONSUMER, &request, &arena, &reply));
        *from = reply->consumer->timestamp;
        if (reply->is_held) return NULL;
        if (remote_now_ms(remote) >= due_ms)
            return error_new(ERR_TIMEOUT,
                             "not every tablet keeps its history yet; is a tablet server down?");
    }
}

/* One that another user made is left to run out. */
static struct error *drop_consumer(puku_table *table, const char *name) {
    struct error *err = error_from_puku(puku_table_drop_consumer(table, name));
    if (!error_is(err, ERR_NOT_FOUND) && !error_is(err, ERR_DENIED)) return err;
    error_free(err);
    return NULL;
}

struct error *hold_drop(puku_table *table, const char *location, uint64_t backup) {
    char *name AUTO_FREE = hold_name(location, backup);
    return drop_consumer(table, name);
}

static size_t count_later_holds(const puku_consumers *all, size_t index) {
    size_t count = 0;
    for (size_t i = 0; i < puku_consumers_count(all); i++)
        count += parse_hold_name(puku_consumers_name(all, i), &(uint64_t){0}) &&
                 puku_consumers_instant(all, i) > puku_consumers_instant(all, index);
    return count;
}

struct error *holds_sweep(const struct remote *remote, puku_table *table, struct backup_ids ended,
                          uint64_t spared) {
    puku_consumers *all;
    TRY(error_from_puku(puku_client_list_consumers(remote->client, table, &all)));
    struct error *err = NULL;
    for (size_t i = 0; !err && i < puku_consumers_count(all); i++) {
        const char *name = puku_consumers_name(all, i);
        uint64_t backup;
        if (!parse_hold_name(name, &backup) || backup == spared) continue;
        if (backup_ids_have(ended, backup) || count_later_holds(all, i) >= MAX_HOLDS ||
            puku_consumers_lag_ms(all, i) >= puku_consumers_max_lag_ms(all, i))
            err = drop_consumer(table, name);
    }
    puku_consumers_free(all);
    return err;
}
