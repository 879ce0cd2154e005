/* The parts of a request that describe a table, whether it is new or altered. */
#include "master/calendar/ranges.h"
#include "master/lake/tiering/tiering.h"
#include "master/ops/define.h"

enum { MAX_SETTINGS = 256 };

struct error *take_text(struct request *request, const char *what, ProtobufCBinaryData text,
                        const char **out) {
    if (text.len) TRY(name_check(what, pb_slice(text)));
    *out = arena_text(request->arena, pb_slice(text));
    return NULL;
}

struct error *take_settings(struct request *request, Kudu__Setting *const *changes, size_t count,
                            struct settings *settings) {
    if (count == 0) return NULL;
    if (count > MAX_SETTINGS)
        return error_new(ERR_INVALID, "a table has at most %d settings", MAX_SETTINGS);
    struct setting_change *taken = ARENA_NEW(request->arena, struct setting_change, count);
    for (size_t i = 0; i < count; i++)
        taken[i] = (struct setting_change){pb_slice(changes[i]->key), pb_slice(changes[i]->value)};
    return settings_change(settings, taken, count, request->arena);
}

struct error *check_lake_settings(struct request *request, const struct table *table,
                                  const struct traits *before, const struct traits *traits) {
    enum lake_format_kind format = settings_lake_format(traits->settings);
    enum lake_format_kind was = before ? settings_lake_format(before->settings) : 0;
    if (format && format != was) TRY(lakes_check_root(&request->master->lakes));
    if (was && format != was) TRY(tiering_check_all_hot(request->master, table));
    if (settings_lake(traits->settings).tiers) {
        TRY(level_require(request->master->server, LEVEL_COLD_RANGES, "cold ranges"));
        TRY(calendar_require_column(table, SETTING_TIER_AFTER));
    }
    return settings_clustering(traits->settings, traits->schema, &(struct clustering){0});
}

struct error *follow_range_settings(struct request *request, const struct table *table,
                                    const struct traits *before, struct table_change *change) {
    if (!settings_mention_ranges(change->traits.settings)) return NULL;
    const struct server *server = request->master->server;
    TRY(level_require(server, LEVEL_RANGES, "automatic ranges"));
    return calendar_amend(table, before, (int64_t)hybrid_clock_wall_us(server->clock),
                          request->arena, change);
}

struct error *prepare_new_column(Kudu__Column *column) {
    if (column->has_id)
        return error_new(ERR_INVALID, "new column \"%.*s\" must not have an id",
                         SLICE_ARGS(name_shown(column->name)));
    /* Clients send a default as the one, and Java reads it back as the other. */
    if (column->has_read_default && !column->has_write_default)
        PB_SET(column, write_default, column->read_default);
    return NULL;
}
