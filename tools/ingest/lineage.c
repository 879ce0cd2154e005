#include "tools/ingest/lineage.h"

#include <inttypes.h>

#include "model/text/chars.h"
#include "tools/text/output.h"

enum { MAX_DEPARTURES = 64, MAX_BYTES = 64 * 1024 };

const char *table_setting(const struct table_def *table, const char *key) {
    VEC_EACH (setting, &table->settings)
        if (strcmp(setting->key, key) == 0) return setting->value;
    return NULL;
}

void lineage_release(struct lineage *lineage) {
    VEC_RELEASE(&lineage->fields);
    VEC_RELEASE(&lineage->gone);
}

void lineage_read(const struct table_def *table, struct arena *arena, struct lineage *out) {
    const char *text = table ? table_setting(table, LINEAGE_SETTING) : NULL;
    if (!text) return;
    json_members keys CLEANUP(json_members_release) = {0}, list CLEANUP(json_members_release) = {0};
    struct json whole;
    struct error *err = json_read(slice_of_text(text), arena, &whole, &keys);
    out->exists = true;
    out->is_merged = err || !json_to_int64(json_find(&keys, "at"), &out->position);
    error_free(err);
    if (out->is_merged) return;
    out->origin = json_find(&keys, "origin").text;
    json_open(json_find(&keys, "fields"), arena, &list);
    VEC_EACH (each, &list) VEC_PUSH(&out->fields, each->value.text);
    json_open(json_find(&keys, "gone"), arena, &list);
    VEC_EACH (each, &list) {
        json_open(each->value, arena, &keys);
        struct departure departure = {each->name, json_find(&keys, "to").text, 0};
        if (json_to_int64(json_find(&keys, "at"), &departure.position))
            VEC_PUSH(&out->gone, departure);
    }
}

static void put_departures(struct buffer *out, const struct lineage *lineage) {
    size_t count = lineage->gone.count, first = count - MIN(count, (size_t)MAX_DEPARTURES);
    for (size_t i = first; i < count; i++) {
        struct departure departure = lineage->gone.items[i];
        put_text(out, i == first ? ",\"gone\":{" : ",");
        json_put_string(out, departure.field);
        buffer_format(out, ":{\"at\":%" PRId64, departure.position);
        if (departure.renamed_to.size) {
            put_text(out, ",\"to\":");
            json_put_string(out, departure.renamed_to);
        }
        put_text(out, i + 1 < count ? "}" : "}}");
    }
}

const char *lineage_write(const struct lineage *lineage, struct arena *arena) {
    struct buffer text CLEANUP(buffer_release) = {0};
    put_text(&text, "{\"origin\":");
    json_put_string(&text, lineage->origin);
    buffer_format(&text, ",\"at\":%" PRId64 ",\"fields\":[", lineage->position);
    VEC_EACH (field, &lineage->fields) {
        if (field > lineage->fields.items) put_u8(&text, ',');
        json_put_string(&text, *field);
    }
    put_u8(&text, ']');
    put_departures(&text, lineage);
    put_u8(&text, '}');
    if (lineage->is_merged || text.size > MAX_BYTES) return "{\"merged\":true}";
    return arena_text(arena, buffer_slice(&text));
}

bool lineage_has(const struct lineage *lineage, struct slice field) {
    VEC_EACH (each, &lineage->fields)
        if (slice_equal(*each, field)) return true;
    return false;
}

bool lineage_follow(const struct lineage *lineage, int64_t position, struct slice *field) {
    VEC_EACH (departure, &lineage->gone) {
        if (!position || departure->position <= position || !slice_equal(departure->field, *field))
            continue;
        if (!departure->renamed_to.size) return false;
        *field = departure->renamed_to;
        position = departure->position;
    }
    return true;
}
