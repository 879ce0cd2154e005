/*     table:   id | name | owner | comment | schema | partitioning | replication | history |
 *              count, then each key and value | count, then each tablet
 *     tablet:  id | partition | count, then each server id and whether the replica existed (u8)
 *
 * Numbers are varints, and texts have a varint size. */
#include "master/table.h"

enum { DEFAULT_HISTORY_MS = 15 * 60 * 1000 };
#define DAY_MS (24ULL * 60 * 60 * 1000)
#define MAX_HISTORY_MS (36500 * DAY_MS)

void table_free(struct table *table) {
    schema_unref(table->schema);
    arena_release(&table->arena);
    free(table);
}

static void tablet_encode(const struct tablet_record *tablet, struct buffer *out) {
    put_id(out, tablet->id);
    partition_encode(&tablet->partition, out);
    put_varint(out, tablet->replica_count);
    for (size_t i = 0; i < tablet->replica_count; i++) {
        put_id(out, tablet->replicas[i].server);
        put_u8(out, tablet->replicas[i].existed);
    }
}

void table_encode(const struct table *table, struct buffer *out) {
    put_id(out, table->id);
    put_sized(out, slice_of_text(table->name));
    put_sized(out, slice_of_text(table->owner));
    put_sized(out, slice_of_text(table->comment));
    schema_encode(table->schema, out);
    partitioning_encode(&table->partitioning, out);
    put_varint(out, table->replication);
    put_varint(out, table->history_ms);
    put_varint(out, table->setting_count);
    for (size_t i = 0; i < table->setting_count; i++) {
        put_sized(out, slice_of_text(table->settings[i].key));
        put_sized(out, slice_of_text(table->settings[i].value));
    }
    put_varint(out, table->tablet_count);
    for (size_t i = 0; i < table->tablet_count; i++) tablet_encode(&table->tablets[i], out);
}

static void tablet_decode(struct reader *in, struct table *table, struct tablet_record *tablet) {
    tablet->table = table;
    tablet->id = read_id(in);
    tablet->partition = partition_decode(in, &table->arena);
    tablet->replica_count = read_varint(in);
    in->overrun |= tablet->replica_count > TABLE_MAX_REPLICAS;
    if (in->overrun) return;
    tablet->span = partition_span(&tablet->partition, &table->arena);
    for (size_t i = 0; i < tablet->replica_count; i++) {
        tablet->replicas[i].server = read_id(in);
        tablet->replicas[i].existed = read_u8(in);
    }
}

static struct error *decode_into(struct reader *in, struct table *table) {
    struct arena *arena = &table->arena;
    table->id = read_id(in);
    table->name = arena_text(arena, read_sized(in));
    table->owner = arena_text(arena, read_sized(in));
    table->comment = arena_text(arena, read_sized(in));
    TRY(schema_decode(in, &table->schema));
    table->partitioning = partitioning_decode(in, arena);
    table->replication = (uint32_t)read_varint(in);
    table->history_ms = read_varint(in);
    table->setting_count = read_count(in, 2);
    table->settings = ARENA_NEW(arena, struct setting, table->setting_count);
    for (size_t i = 0; i < table->setting_count; i++) {
        table->settings[i].key = arena_text(arena, read_sized(in));
        table->settings[i].value = arena_text(arena, read_sized(in));
    }
    table->tablet_count = read_count(in, sizeof(struct id));
    table->tablets = ARENA_NEW(arena, struct tablet_record, table->tablet_count);
    for (size_t i = 0; i < table->tablet_count; i++) tablet_decode(in, table, &table->tablets[i]);
    if (in->overrun) return error_new(ERR_CORRUPT, "a table's record is cut short");
    return partitioning_check(&table->partitioning, table->schema);
}

struct error *table_decode(struct reader *in, struct table **out) {
    struct table *table = xcalloc(1, sizeof *table);
    struct error *err = decode_into(in, table);
    if (err)
        table_free(table);
    else
        *out = table;
    return err;
}

size_t table_find_tablet(const struct table *table, struct slice key) {
    size_t low = 0, high = table->tablet_count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        *(slice_compare(table->tablets[middle].span.lower, key) <= 0 ? &low : &high) = middle;
    }
    return low;
}

/* A whole number and a unit, or several of them as in "1h30m". A number alone is seconds. */
static bool parse_duration(const char *text, uint64_t *total_ms) {
    static const struct {
        const char *name;
        uint64_t ms;
    } units[] = {{"ms", 1}, {"s", 1000}, {"m", 60000}, {"h", 3600000}, {"d", DAY_MS}};
    const char *rest = text;
    *total_ms = 0;
    do {
        size_t digits = strspn(rest, "0123456789");
        if (digits == 0 || digits > 10) return false;
        struct slice unit = {(const uint8_t *)rest + digits, strcspn(rest + digits, "0123456789")};
        uint64_t unit_ms = rest == text && unit.size == 0 ? 1000 : 0;
        for (size_t i = 0; i < COUNT_OF(units); i++)
            if (slice_equal(unit, slice_of_text(units[i].name))) unit_ms = units[i].ms;
        *total_ms += strtoull(rest, NULL, 10) * unit_ms;
        if (unit_ms == 0 || *total_ms > MAX_HISTORY_MS) return false;
        rest += digits + unit.size;
    } while (*rest);
    return true;
}

/* Kudu's scheduling hints are kept and echoed, so that its tables can be created as they are. */
static bool is_kudu_hint(const char *key) {
    return strcmp(key, "kudu.table.maintenance_priority") == 0 ||
           strcmp(key, "kudu.table.disable_compaction") == 0;
}

struct error *settings_history_ms(const struct setting *settings, size_t count,
                                  uint64_t *history_ms) {
    const char *chosen_by = NULL;
    *history_ms = DEFAULT_HISTORY_MS;
    for (size_t i = 0; i < count; i++) {
        const char *key = settings[i].key, *value = settings[i].value;
        bool in_seconds = strcmp(key, "kudu.table.history_max_age_sec") == 0;
        if (is_kudu_hint(key)) continue;
        if (!in_seconds && strcmp(key, "history") != 0)
            return error_new(ERR_INVALID, "setting \"%s\" is unknown; a table can have \"history\"",
                             key);
        uint64_t ms;
        if (!parse_duration(value, &ms) || (in_seconds && value[strspn(value, "0123456789")]))
            return error_new(
                ERR_INVALID, "setting %s is \"%s\"; expected %s, up to 100 years", key, value,
                in_seconds ? "a number of seconds" : "a duration such as 90s, 15m, 1h30m or 7d");
        if (chosen_by && ms != *history_ms)
            return error_new(ERR_INVALID, "settings %s and %s disagree; give only one", chosen_by,
                             key);
        chosen_by = key;
        *history_ms = ms;
    }
    return NULL;
}
