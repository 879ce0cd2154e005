#include "tools/ingest/event.h"

#include "base/text.h"
#include "base/utf8.h"
#include "model/text/chars.h"

enum { MYSQL_POSITION_BITS = 40, MYSQL_FILE_BITS = 23 };

void decoder_open(struct decoder *decoder, const struct route *route, const char *topic) {
    *decoder =
        (struct decoder){.values.route = route, .keys.route = route, .constants.route = route};
    for (size_t i = 0; i < route->constants.count; i++) {
        struct pair constant = route->constants.items[i];
        const char *text = route_expand(route, topic, constant.value, &decoder->constants.arena);
        struct field *field = fields_get(&decoder->constants, slice_of_text(constant.name));
        field->is_selected = true;
        field->coding.kind = CODING_PLAIN;
        VEC_PUSH(&decoder->constant_items.items,
                 (struct item){field, {JSON_STRING, slice_of_text(text)}});
    }
}

void decoder_close(struct decoder *decoder) {
    fields_release(&decoder->values);
    fields_release(&decoder->keys);
    fields_release(&decoder->constants);
    VEC_RELEASE(&decoder->constant_items.items);
    VEC_RELEASE(&decoder->outer);
    VEC_RELEASE(&decoder->inner);
    buffer_release(&decoder->origin);
    VEC_RELEASE(&decoder->event.row.items);
    VEC_RELEASE(&decoder->event.before.items);
    VEC_RELEASE(&decoder->event.key.items);
}

/* Kafka Connect's wrapper: {"schema": ..., "payload": ...} */

/* Most of such a message is the schema of the last one, which need not be parsed again. */
static bool skip_known_schema(const struct fields *fields, struct slice *text) {
    struct slice rest = *text, known = buffer_slice(&fields->schema);
    if (!known.size || !slice_skip(&rest, "{\"schema\":") || rest.size < known.size ||
        memcmp(rest.data, known.data, known.size) != 0)
        return false;
    rest = text_after(rest, known.size);
    if (!slice_skip(&rest, ",\"payload\":") || !text_take_end(&rest, "}")) return false;
    *text = rest;
    return true;
}

/* Gives the payload and its members, whether or not it is wrapped. */
static struct error *unwrap(struct fields *fields, struct slice text, bool is_envelope,
                            struct arena *arena, struct json *payload, json_members *members) {
    struct slice inside = text;
    struct json schema = {JSON_OBJECT, buffer_slice(&fields->schema)};
    if (skip_known_schema(fields, &inside)) {
        struct error *err = json_read(inside, arena, payload, members);
        if (!err) return fields_start(fields, schema, is_envelope);
        error_free(err);
    }
    TRY(json_read(text, arena, payload, members));
    schema = members->count == 2 ? json_find(members, "schema") : (struct json){0};
    struct json inner = schema.kind ? json_find(members, "payload") : schema;
    if (!inner.kind || (schema.kind != JSON_OBJECT && schema.kind != JSON_NULL))
        return fields_start(fields, (struct json){0}, is_envelope);
    *payload = inner;
    json_open(inner, arena, members);
    return fields_start(fields, schema, is_envelope);
}

/* Keys */

/* Producers put anything there, so no key is a mistake. */
static void read_key(struct decoder *decoder, struct slice text, struct arena *arena) {
    struct event *event = &decoder->event;
    struct json key = {0};
    bool may_be_json = text_peek(text) == '{' || text_peek(text) == '"';
    struct error *err =
        may_be_json ? unwrap(&decoder->keys, text, false, arena, &key, &decoder->inner) : NULL;
    if (err || !may_be_json) key = (struct json){text.size ? JSON_STRING : JSON_ABSENT, text};
    error_free(err);
    if (key.kind == JSON_OBJECT)
        fields_fill(&decoder->keys, &decoder->inner, &event->key);
    else
        event->bare_key = key;
}

static void complete_image(struct decoder *decoder, struct image *image) {
    struct words chosen = decoder->values.route->key;
    if (!image->exists) return;
    VEC_EACH (item, &decoder->event.key.items)
        if ((!chosen.count || words_have(chosen, (const char *)item->field->name.data)) &&
            !image_find(image, item->field->name))
            VEC_PUSH(&image->items, *item);
    VEC_EACH (item, &decoder->constant_items.items) VEC_PUSH(&image->items, *item);
}

/* Debezium */

/* MySQL's is a file's number and a place in it. The time is a last resort, since a statement that
 * waited for an ALTER TABLE began before it. */
static int64_t find_position(const json_members *source) {
    struct slice name = json_find(source, "file").text;
    size_t start = name.size;
    while (start && is_digit(name.data[start - 1])) start--;
    int64_t file, place;
    if (json_to_int64((struct json){JSON_STRING, text_after(name, start)}, &file) &&
        json_to_int64(json_find(source, "pos"), &place) && !(file >> MYSQL_FILE_BITS) &&
        !(place >> MYSQL_POSITION_BITS))
        return file << MYSQL_POSITION_BITS | place;
    bool found = json_to_int64(json_find(source, "lsn"), &place) ||
                 json_to_int64(json_find(source, "ts_ms"), &place);
    return found ? MAX(place, 0) : 0;
}

static void read_source(struct decoder *decoder, struct arena *arena) {
    static const char *const parts[] = {"name", "db", "schema", "table"};
    json_open(json_find(&decoder->outer, "source"), arena, &decoder->inner);
    decoder->origin.size = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        struct json part = json_find(&decoder->inner, parts[i]);
        if (part.kind != JSON_STRING) continue;
        if (decoder->origin.size) put_u8(&decoder->origin, '.');
        put_bytes(&decoder->origin, part.text);
    }
    decoder->event.origin = buffer_slice(&decoder->origin);
    decoder->event.position = find_position(&decoder->inner);
}

static struct error *read_image(struct decoder *decoder, const char *name, bool needed,
                                struct arena *arena, struct image *out) {
    struct json image = json_find(&decoder->outer, name);
    if (!json_is_given(image) && !needed) return NULL;
    if (image.kind != JSON_OBJECT)
        return error_new(ERR_INVALID, "the event's \"%s\" is not an object", name);
    json_open(image, arena, &decoder->inner);
    fields_fill(&decoder->values, &decoder->inner, out);
    return NULL;
}

/* Heartbeats, schema changes and the bounds of transactions, which a pattern may well match. */
static bool is_bookkeeping(const json_members *members) {
    return (members->count == 1 && json_find(members, "ts_ms").kind) ||
           (json_find(members, "ddl").kind && json_find(members, "source").kind) ||
           (json_find(members, "status").kind && json_find(members, "data_collections").kind);
}

static struct error *read_envelope(struct decoder *decoder, struct arena *arena) {
    struct event *event = &decoder->event;
    struct json op = json_find(&decoder->outer, "op");
    if (slice_is(op.text, "m") || (!op.kind && is_bookkeeping(&decoder->outer))) return NULL;
    if (!op.kind)
        return error_new(ERR_INVALID, "not a Debezium event: it has no \"op\"; plain rows need "
                                      "format: json");
    read_source(decoder, arena);
    event->is_described = decoder->values.schema.size > 0;
    if (slice_is(op.text, "t")) {
        event->kind = EVENT_TRUNCATE;
        return NULL;
    }
    if (slice_is(op.text, "d")) {
        event->kind = EVENT_DELETE;
        TRY(read_image(decoder, "before", false, arena, &event->row));
        event->is_complete = event->is_described && event->row.exists;
        event->row.exists = true;
        return NULL;
    }
    if (!slice_is(op.text, "c") && !slice_is(op.text, "r") && !slice_is(op.text, "u"))
        return error_new(ERR_INVALID, "the event's \"op\" is %s; expected c, r, u, d or t",
                         excerpt(op.text).text);
    event->kind = slice_is(op.text, "u") ? EVENT_UPDATE : EVENT_UPSERT;
    event->is_complete = true;
    TRY(read_image(decoder, "before", false, arena, &event->before));
    return read_image(decoder, "after", true, arena, &event->row);
}

/* Messages */

static void clear_image(struct image *image) {
    image->items.count = image->own_count = 0;
    image->exists = false;
}

/* Taken for a row, it would make a table of envelopes, and its offset would be committed. */
static struct error *check_is_no_envelope(const struct route *route, const json_members *members) {
    if (route->is_format_given || json_find(members, "op").kind != JSON_STRING ||
        (json_find(members, "after").kind != JSON_OBJECT &&
         json_find(members, "before").kind != JSON_OBJECT))
        return NULL;
    return error_new(ERR_MISMATCH,
                     "it looks like a Debezium event; give the route on line %zu format: "
                     "debezium-json, or format: json to store it as it is",
                     route->line);
}

static struct error *read_value(struct decoder *decoder, struct slice text, struct arena *arena) {
    bool is_debezium = decoder->values.route->format == FORMAT_DEBEZIUM;
    struct event *event = &decoder->event;
    struct json value = {.kind = JSON_NULL};
    if (text.size >= 5 && text.data[0] == 0)
        return error_new(ERR_INVALID, "not JSON: it starts like a schema registry's framing");
    slice_skip(&text, "\ufeff");
    if (text.data) TRY(unwrap(&decoder->values, text, is_debezium, arena, &value, &decoder->outer));
    if (value.kind == JSON_NULL) {
        if (event->bare_key.kind && !utf8_is_valid(event->bare_key.text))
            return error_new(ERR_INVALID, "the tombstone's key is not UTF-8");
        event->kind = EVENT_TOMBSTONE;
        event->row.exists = true;
        return NULL;
    }
    if (value.kind != JSON_OBJECT) return error_new(ERR_INVALID, "not a JSON object");
    if (is_debezium) return read_envelope(decoder, arena);
    TRY(check_is_no_envelope(decoder->values.route, &decoder->outer));
    event->kind = EVENT_UPSERT;
    fields_fill(&decoder->values, &decoder->outer, &event->row);
    return NULL;
}

struct error *decoder_read(struct decoder *decoder, struct message message, struct arena *arena) {
    struct event *event = &decoder->event;
    *event = (struct event){.row = event->row, .before = event->before, .key = event->key};
    clear_image(&event->row);
    clear_image(&event->before);
    clear_image(&event->key);
    read_key(decoder, message.key, arena);
    TRY(read_value(decoder, message.value, arena));
    complete_image(decoder, &event->row);
    complete_image(decoder, &event->before);
    return NULL;
}
