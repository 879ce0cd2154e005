#include "tools/migrate/blockers.h"

#include <inttypes.h>

#include "tools/migrate/mirror.h"

static struct buffer *another(struct buffer *reasons) {
    if (reasons->size) buffer_format(reasons, "; and ");
    return reasons;
}

static void check_columns(const struct site *site, const puku_table *source,
                          struct buffer *reasons) {
    int64_t count = (int64_t)puku_table_column_count(source);
    if (site->max_columns && count > site->max_columns)
        buffer_format(another(reasons),
                      "it has %" PRId64 " columns, and %s allows %" PRId64
                      " (drop some, or raise --max_num_columns on its masters)",
                      count, site->kind, site->max_columns);
}

static void check_replicas(const struct site *site, int replicas, struct buffer *reasons) {
    if (replicas > site->live_servers)
        buffer_format(another(reasons),
                      "it has %d replica%s, and %s has %" PRId64
                      " live tablet server%s (start more, or give --replicas)",
                      replicas, plural((uint64_t)replicas), site->kind, site->live_servers,
                      plural((uint64_t)site->live_servers));
}

/* Kudu lets a table without copies have any number of tablets. */
static void check_tablets(const struct site *site, size_t tablets, int replicas,
                          struct buffer *reasons) {
    int64_t total = (int64_t)tablets * replicas,
            limit = site->max_new_replicas_per_server * site->live_servers;
    if (limit && replicas > 1 && total > limit)
        buffer_format(another(reasons),
                      "its %zu tablets have %" PRId64 " replicas, and %s creates at most %" PRId64
                      " at once (raise --max_create_tablets_per_ts on its masters)",
                      tablets, total, site->kind, limit);
}

struct error *blockers_check(const struct migration *migration, const struct side *source,
                             const puku_table *target) {
    struct buffer reasons CLEANUP(buffer_release) = {0};
    const struct site *site = &migration->target;
    int replicas = migration_replicas(migration, source->table);
    check_columns(site, source->table, &reasons);
    if (!target || replicas > puku_table_replicas(target)) check_replicas(site, replicas, &reasons);
    if (!target) check_tablets(site, puku_parts_count(source->parts), replicas, &reasons);
    if (target && !mirror_is_possible(source->table, target))
        buffer_format(
            another(&reasons),
            "%s has a table of that name with another key or partitioning (rename or drop it)",
            site->kind);
    if (!reasons.size) return NULL;
    return error_new(ERR_UNSUPPORTED, "%.*s", SLICE_ARGS(buffer_slice(&reasons)));
}
