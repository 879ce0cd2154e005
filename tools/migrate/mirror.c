#include "tools/migrate/mirror.h"

#include <inttypes.h>

#include "base/checksum.h"
#include "base/map.h"
#include "master/settings.h"
#include "model/range_settings.h"
#include "model/type.h"

/* One alter of the target in the making. */
struct changes {
    const struct migration *migration;
    const struct side *source, *target;
    const struct journal *journal;
    puku_alter *alter;
    bool any;
    struct arena arena;
};

static puku_alter *change(struct changes *changes) {
    changes->any = true;
    return changes->alter;
}

static bool differ(const char *a, const char *b) {
    return strcmp(a, b) != 0;
}

/* Settings */

/* A copy must take every write as it comes, and have no ranges but its source's, or the two could
 * not be made equal. */
static bool stays_behind(const char *key) {
    return strncmp(key, "merge.", strlen("merge.")) == 0 ||
           strncmp(key, SETTING_RANGE_PREFIX, strlen(SETTING_RANGE_PREFIX)) == 0;
}

static bool is_kudu_setting(const char *key) {
    return strncmp(key, "kudu.", strlen("kudu.")) == 0;
}

/* The two stores keep history for different times unless told, so a table that changes stores is
 * always told, under the key that both know. */
static void list_settings(const struct migration *migration, const puku_table *source,
                          struct arena *arena, struct map *out) {
    bool with_kudu = puku_client_is_kudu(migration->source.client) ||
                     puku_client_is_kudu(migration->target.client);
    for (size_t i = 0; i < puku_table_setting_count(source); i++) {
        const char *key = puku_table_setting_key(source, i);
        if (with_kudu ? is_kudu_setting(key) : !stays_behind(key))
            map_put(out, slice_of_text(key),
                    arena_text(arena, slice_of_text(puku_table_setting_value(source, i))));
    }
    if (with_kudu)
        map_put(out, slice_of_text(SETTING_HISTORY_SECONDS),
                arena_format(arena, "%" PRId64,
                             MIN(migration_history_s(migration, source), INT32_MAX)));
}

/* Naming what Kudu does anyway would make its table an altered one, which is costly to follow. */
static bool is_implied(const struct site *site, const struct map_entry *setting) {
    return puku_client_is_kudu(site->client) &&
           slice_equal(setting->key, slice_of_text(SETTING_HISTORY_SECONDS)) &&
           strtoll(setting->value, NULL, 10) == site->history_s;
}

/* If any differs, all are sent: Kudu cannot read back a boolean one that it has stored. */
static void mirror_settings(struct changes *changes) {
    const puku_table *target = changes->target->table;
    struct map wanted CLEANUP(map_release) = {0}, present CLEANUP(map_release) = {0};
    list_settings(changes->migration, changes->source->table, &changes->arena, &wanted);
    bool same = true;
    for (size_t i = 0; i < puku_table_setting_count(target); i++) {
        const char *key = puku_table_setting_key(target, i);
        const char *value = map_get(&wanted, slice_of_text(key));
        map_put(&present, slice_of_text(key), changes);
        if (!value) puku_alter_set_setting(change(changes), key, NULL);
        same &= value && !differ(value, puku_table_setting_value(target, i));
    }
    MAP_EACH (entry, &wanted)
        same &= map_get(&present, entry->key) || is_implied(&changes->migration->target, entry);
    if (same) return;
    MAP_EACH (entry, &wanted)
        puku_alter_set_setting(change(changes), arena_text(&changes->arena, entry->key),
                               entry->value);
}

/* Two tables may have swapped their names. Then the first to get here steps aside. */
static void mirror_name(struct changes *changes) {
    const puku_table *target = changes->target->table;
    const char *name = puku_table_name(changes->source->table);
    if (!differ(name, puku_table_name(target))) return;
    if (site_has_table(&changes->migration->target, name) &&
        site_has_table(&changes->migration->source, puku_table_name(target)))
        name = arena_format(&changes->arena, "renaming_%s", puku_table_id(target));
    puku_alter_rename(change(changes), name);
}

static void mirror_traits(struct changes *changes) {
    const puku_table *source = changes->source->table, *target = changes->target->table;
    mirror_name(changes);
    if (puku_table_owner(source)[0] && differ(puku_table_owner(source), puku_table_owner(target)))
        puku_alter_set_owner(change(changes), puku_table_owner(source));
    if (differ(puku_table_comment(source), puku_table_comment(target)))
        puku_alter_set_comment(change(changes), puku_table_comment(source));
    int replicas = migration_replicas(changes->migration, source);
    if (replicas != puku_table_replicas(target)) puku_alter_set_replicas(change(changes), replicas);
    mirror_settings(changes);
}

struct error *mirror_create(const struct migration *migration, puku_table *source) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct map settings CLEANUP(map_release) = {0};
    puku_spec *spec;
    TRY(error_from_puku(puku_table_spec(source, &spec)));
    for (size_t i = 0; i < puku_table_setting_count(source); i++)
        puku_spec_unset_setting(spec, puku_table_setting_key(source, i));
    list_settings(migration, source, &arena, &settings);
    MAP_EACH (entry, &settings)
        puku_spec_set_setting(spec, arena_text(&arena, entry->key), entry->value);
    puku_spec_set_replicas(spec, migration_replicas(migration, source));
    struct error *err = error_from_puku(puku_client_create_table(migration->target.client, spec));
    puku_spec_free(spec);
    return err;
}

/* Columns */

static bool same_type(const puku_column *a, const puku_column *b) {
    return puku_column_type(a) == puku_column_type(b) &&
           puku_column_is_nullable(a) == puku_column_is_nullable(b) &&
           puku_column_precision(a) == puku_column_precision(b) &&
           puku_column_scale(a) == puku_column_scale(b) &&
           puku_column_length(a) == puku_column_length(b) &&
           puku_column_is_auto_incrementing(a) == puku_column_is_auto_incrementing(b);
}

/* Whether the source's key column may once have been as the target's is. */
static bool has_same_key_bytes(const puku_column *source, const puku_column *target) {
    if (puku_column_type(target) == PUKU_VARCHAR)
        return puku_column_type(source) == PUKU_STRING ||
               puku_column_length(source) >= puku_column_length(target);
    int precision = puku_column_precision(source), earlier = puku_column_precision(target);
    if (!earlier) return same_type(source, target);
    return precision >= earlier && puku_column_scale(source) == puku_column_scale(target) &&
           type_of_decimal((unsigned)precision) == type_of_decimal((unsigned)earlier);
}

bool mirror_types_are_equal(const puku_table *source, const puku_table *target) {
    bool same = puku_table_column_count(source) == puku_table_column_count(target);
    for (size_t i = 0; same && i < puku_table_column_count(source); i++)
        same = same_type(puku_table_column(source, i), puku_table_column(target, i));
    return same;
}

static void add_link(struct journal *journal, const puku_column *source,
                     const puku_column *target) {
    VEC_PUSH(&journal->columns,
             (struct column_link){puku_column_id(source), puku_column_id(target)});
}

/* Columns can only be added at the end, so the first that is missing or out of order ends it. */
void mirror_link_columns(const puku_table *source, const puku_table *target,
                         struct journal *journal) {
    journal->columns.count = 0;
    for (size_t i = 0, next = 0; i < puku_table_column_count(source); i++) {
        const puku_column *column = puku_table_column(source, i);
        bool is_key = i < puku_table_key_count(source);
        size_t index = is_key ? i : puku_table_find_column(target, puku_column_name(column));
        if (index == PUKU_NO_COLUMN || index < next ||
            !(is_key ? has_same_key_bytes : same_type)(column, puku_table_column(target, index)))
            return;
        add_link(journal, column, puku_table_column(target, index));
        next = index + 1;
    }
}

static bool are_linked(const struct journal *journal, const puku_column *source,
                       const puku_column *target) {
    if (!source || !target) return false;
    VEC_EACH (link, &journal->columns)
        if (link->source == puku_column_id(source)) return link->target == puku_column_id(target);
    return false;
}

bool mirror_columns_are_linked(const puku_table *source, const puku_table *target,
                               const struct journal *journal) {
    size_t count = MAX(puku_table_column_count(source), puku_table_column_count(target));
    for (size_t i = 0; i < count; i++)
        if (!are_linked(journal, puku_table_column(source, i), puku_table_column(target, i)))
            return false;
    return true;
}

static bool same_value(puku_value a, puku_value b) {
    struct buffer first CLEANUP(buffer_release) = {0}, second CLEANUP(buffer_release) = {0};
    put_value(&first, a);
    put_value(&second, b);
    return slice_equal(buffer_slice(&first), buffer_slice(&second));
}

static void mirror_type(struct changes *changes, const puku_column *source) {
    const char *name = puku_column_name(source);
    puku_column *wider = puku_alter_widen_column(change(changes), name, puku_column_type(source));
    if (puku_column_precision(source))
        puku_column_set_decimal(wider, puku_column_precision(source), puku_column_scale(source));
    if (puku_column_length(source)) puku_column_set_length(wider, puku_column_length(source));
    if (puku_column_is_nullable(source)) puku_alter_make_nullable(changes->alter, name);
}

static void mirror_attributes(struct changes *changes, const puku_column *source,
                              const puku_column *target) {
    const char *name = puku_column_name(source);
    if (!same_type(source, target)) mirror_type(changes, source);
    if (!same_value(puku_column_default(source), puku_column_default(target)))
        puku_alter_set_default(change(changes), name, puku_column_default(source));
    if (differ(puku_column_comment(source), puku_column_comment(target)))
        puku_alter_set_column_comment(change(changes), name, puku_column_comment(source));
    if (puku_column_is_immutable(source) != puku_column_is_immutable(target))
        puku_alter_set_immutable(change(changes), name, puku_column_is_immutable(source));
    for (puku_hint hint = PUKU_ENCODING; hint <= PUKU_BLOCK_SIZE; hint++)
        if (puku_column_hint(source, hint) != puku_column_hint(target, hint))
            puku_alter_set_hint(change(changes), name, hint, puku_column_hint(source, hint));
}

/* Names may have been swapped, so a column that is renamed first steps aside. */
static const char *name_aside(struct changes *changes, size_t index) {
    return arena_format(&changes->arena, "%s.%zu", puku_table_id(changes->target->table), index);
}

static void mirror_columns(struct changes *changes) {
    const puku_table *source = changes->source->table, *target = changes->target->table;
    const puku_column **kept =
        ARENA_NEW(&changes->arena, const puku_column *, puku_table_column_count(target));
    size_t kept_count = 0;
    for (size_t i = 0; i < puku_table_column_count(target); i++) {
        const puku_column *own = puku_table_column(target, i),
                          *model = puku_table_column(source, kept_count);
        if (!are_linked(changes->journal, model, own)) {
            puku_alter_drop_column(change(changes), puku_column_name(own));
            continue;
        }
        if (differ(puku_column_name(model), puku_column_name(own)))
            puku_alter_rename_column(change(changes), puku_column_name(own),
                                     name_aside(changes, kept_count));
        kept[kept_count++] = own;
    }
    for (size_t i = 0; i < kept_count; i++) {
        const puku_column *model = puku_table_column(source, i);
        if (differ(puku_column_name(model), puku_column_name(kept[i])))
            puku_alter_rename_column(change(changes), name_aside(changes, i),
                                     puku_column_name(model));
        mirror_attributes(changes, model, kept[i]);
    }
    if (kept_count < puku_table_column_count(target)) return; /* New ones come in the next alter. */
    for (size_t i = kept_count; i < puku_table_column_count(source); i++)
        puku_alter_copy_column(change(changes), puku_table_column(source, i));
}

/* Ranges */

bool mirror_is_possible(const puku_table *source, const puku_table *target) {
    bool same = puku_table_key_count(source) == puku_table_key_count(target) &&
                puku_table_hash_count(source) == puku_table_hash_count(target);
    for (size_t i = 0; same && i < puku_table_key_count(source); i++) {
        same = has_same_key_bytes(puku_table_column(source, i), puku_table_column(target, i)) &&
               puku_table_range_column(source, i) == puku_table_range_column(target, i);
        for (size_t hash = 0; same && hash < puku_table_hash_count(source); hash++)
            same = puku_table_hash_column(source, hash, i) ==
                       puku_table_hash_column(target, hash, i) &&
                   puku_table_hash_buckets(source, hash) == puku_table_hash_buckets(target, hash) &&
                   puku_table_hash_seed(source, hash) == puku_table_hash_seed(target, hash);
    }
    return same;
}

/* Bytes that are equal for two ranges with the same bounds and hashes. */
static struct slice describe_range(const struct side *side, size_t range, struct buffer *out) {
    out->size = 0;
    for (size_t i = 0; i < puku_table_range_column_count(side->table); i++) {
        put_value(out, puku_layout_range_lower(side->layout, range, i));
        put_value(out, puku_layout_range_upper(side->layout, range, i));
    }
    for (size_t hash = 0; hash < puku_table_hash_count(side->table); hash++) {
        put_varint(out, puku_layout_hash_buckets(side->layout, range, hash));
        put_varint(out, puku_layout_hash_seed(side->layout, range, hash));
        for (size_t i = 0; i < puku_table_key_count(side->table); i++)
            put_varint(out, puku_layout_hash_column(side->layout, range, hash, i));
    }
    return buffer_slice(out);
}

typedef void range_step_fn(puku_alter *alter, const puku_layout *layout, size_t range);

/* Adds a step for each range that side has and other lacks. */
static void step_for_ranges(struct changes *changes, const struct side *side,
                            const struct side *other, range_step_fn *step) {
    struct buffer scratch CLEANUP(buffer_release) = {0};
    struct map shared CLEANUP(map_release) = {0};
    for (size_t i = 0; i < puku_layout_range_count(other->layout); i++)
        map_put(&shared, describe_range(other, i, &scratch), changes);
    for (size_t i = 0; i < puku_layout_range_count(side->layout); i++)
        if (!map_get(&shared, describe_range(side, i, &scratch)))
            step(change(changes), side->layout, i);
}

static void mirror_ranges(struct changes *changes) {
    step_for_ranges(changes, changes->target, changes->source, puku_alter_drop_range_of);
    step_for_ranges(changes, changes->source, changes->target, puku_alter_add_range_of);
}

/* The whole */

static void put_sized_text(struct buffer *out, const char *text) {
    put_sized(out, slice_of_text(text));
}

uint64_t mirror_fingerprint(const struct side *side) {
    const puku_table *table = side->table;
    struct buffer all CLEANUP(buffer_release) = {0};
    put_sized_text(&all, puku_table_name(table));
    put_sized_text(&all, puku_table_owner(table));
    put_sized_text(&all, puku_table_comment(table));
    put_varint(&all, (uint64_t)puku_table_replicas(table));
    for (size_t i = 0; i < puku_table_setting_count(table); i++) {
        put_sized_text(&all, puku_table_setting_key(table, i));
        put_sized_text(&all, puku_table_setting_value(table, i));
    }
    for (size_t i = 0; i < puku_table_column_count(table); i++) {
        const puku_column *column = puku_table_column(table, i);
        put_varint(&all, puku_column_id(column));
        put_sized_text(&all, puku_column_name(column));
        put_sized_text(&all, puku_column_comment(column));
        put_value(&all, puku_column_default(column));
        put_u8(&all, puku_column_is_immutable(column));
        for (puku_hint hint = PUKU_ENCODING; hint <= PUKU_BLOCK_SIZE; hint++)
            put_u32le(&all, (uint32_t)puku_column_hint(column, hint));
    }
    for (size_t i = 0; i < puku_parts_count(side->parts); i++)
        put_sized_text(&all, puku_parts_tablet_id(side->parts, i));
    return checksum(buffer_slice(&all)) | 1;
}

static struct error *alter_target(const struct migration *migration, const struct side *source,
                                  struct side *target, struct journal *journal,
                                  void (*plan)(struct changes *)) {
    struct changes changes = {migration, source, target, journal,
                              .alter = puku_alter_new(target->table)};
    plan(&changes);
    struct error *err = NULL;
    if (changes.any) {
        journal->fingerprint = 0;
        err = journal_save(migration, puku_table_id(source->table), journal);
        if (!err) err = error_from_puku(puku_alter_apply(changes.alter));
    }
    puku_alter_free(changes.alter);
    arena_release(&changes.arena);
    if (error_is(err, ERR_EXISTS)) err->code = ERR_UNAVAILABLE; /* The name may come free. */
    if (err || !changes.any) return err;
    TRY(side_open(target, &migration->target, id_format(journal->target).text, NULL));
    if (plan == mirror_columns) mirror_link_columns(source->table, target->table, journal);
    return NULL;
}

/* In separate alters. Kudu may lose writes after one that drops a column and adds its like, and may
 * hang on one that has both columns and hashed ranges. */
struct error *mirror_update(const struct migration *migration, const struct side *source,
                            struct side *target, struct journal *journal) {
    TRY(alter_target(migration, source, target, journal, mirror_columns));
    if (!mirror_columns_are_linked(source->table, target->table, journal))
        TRY(alter_target(migration, source, target, journal, mirror_columns));
    TRY(alter_target(migration, source, target, journal, mirror_ranges));
    TRY(alter_target(migration, source, target, journal, mirror_traits));
    journal->fingerprint = mirror_fingerprint(target);
    if (differ(puku_table_name(source->table), puku_table_name(target->table)))
        return error_new(ERR_UNAVAILABLE, "another table of the target still has its new name");
    if (!mirror_columns_are_linked(source->table, target->table, journal) ||
        puku_parts_count(source->parts) != puku_parts_count(target->parts))
        return error_new(ERR_UNAVAILABLE, "someone else is altering the target");
    return NULL;
}
