#include "tools/load/jsonl.h"

#include <yajl/yajl_parse.h>

#include "model/text/chars.h"

struct jsonl {
    jsonl_key_fn *find_column;
    void *arg;
    yajl_handle parser; /* Serves line after line, and is replaced after a bad one. */

    /* Of the line in hand. */
    struct slice line;
    struct record *record;
    size_t depth, nested_start;
    uint32_t column;
    size_t object_end; /* 0 until the object is closed. */
};

/* YAJL's callbacks return 0 to stop it. */

static int stop(struct jsonl *jsonl, struct error *fault) {
    jsonl->record->fault = fault;
    return 0;
}

static struct error *not_one_object(void) {
    return error_new(ERR_INVALID, "each line must be one whole JSON object, as jq -c writes them");
}

static int add_field(struct jsonl *jsonl, enum field_kind kind, struct slice text) {
    if (jsonl->depth == 0) return stop(jsonl, not_one_object());
    if (jsonl->depth > 1) return 1;
    struct record *record = jsonl->record;
    if (record->fields.count == RECORD_MAX_FIELDS)
        return stop(jsonl, error_new(ERR_INVALID, "the line has over %d keys", RECORD_MAX_FIELDS));
    /* Text that had escapes is in a buffer that YAJL is about to use again. */
    if ((uintptr_t)text.data - (uintptr_t)jsonl->line.data >= jsonl->line.size &&
        kind != FIELD_BOOL)
        text = arena_copy(&record->arena, text);
    VEC_PUSH(&record->fields, (struct field){text, kind, jsonl->column});
    return 1;
}

static int on_null(void *arg) {
    return add_field(arg, FIELD_NULL, (struct slice){0});
}

static int on_bool(void *arg, int value) {
    return add_field(arg, FIELD_BOOL, slice_of_text(value ? "true" : "false"));
}

static int on_number(void *arg, const char *text, size_t size) {
    return add_field(arg, FIELD_NUMBER, slice_of(text, size));
}

static int on_string(void *arg, const unsigned char *text, size_t size) {
    return add_field(arg, FIELD_STRING, slice_of(text, size));
}

static int on_key(void *arg, const unsigned char *text, size_t size) {
    struct jsonl *jsonl = arg;
    if (jsonl->depth > 1) return 1;
    struct error *fault = jsonl->find_column(jsonl->arg, slice_of(text, size), &jsonl->column);
    return fault ? stop(jsonl, fault) : 1;
}

static int on_object(void *arg) {
    struct jsonl *jsonl = arg;
    if (jsonl->object_end) return stop(jsonl, not_one_object());
    if (++jsonl->depth == 2) jsonl->nested_start = yajl_get_bytes_consumed(jsonl->parser) - 1;
    return 1;
}

static int on_array(void *arg) {
    struct jsonl *jsonl = arg;
    return jsonl->depth ? on_object(jsonl) : stop(jsonl, not_one_object());
}

static int on_end(void *arg) {
    struct jsonl *jsonl = arg;
    if (--jsonl->depth == 0) jsonl->object_end = yajl_get_bytes_consumed(jsonl->parser);
    if (jsonl->depth != 1) return 1;
    struct slice so_far = slice_of(jsonl->line.data, yajl_get_bytes_consumed(jsonl->parser));
    return add_field(jsonl, FIELD_STRING, text_after(so_far, jsonl->nested_start));
}

static void renew_parser(struct jsonl *jsonl) {
    static const yajl_callbacks callbacks = {
        .yajl_null = on_null,
        .yajl_boolean = on_bool,
        .yajl_number = on_number,
        .yajl_string = on_string,
        .yajl_start_map = on_object,
        .yajl_map_key = on_key,
        .yajl_end_map = on_end,
        .yajl_start_array = on_array,
        .yajl_end_array = on_end,
    };
    if (jsonl->parser) yajl_free(jsonl->parser);
    jsonl->parser = yajl_alloc(&callbacks, NULL, jsonl);
    CHECK(jsonl->parser);
    yajl_config(jsonl->parser, yajl_allow_multiple_values, 1);
    yajl_config(jsonl->parser, yajl_dont_validate_strings, 1); /* Each cell is checked later. */
}

struct jsonl *jsonl_new(jsonl_key_fn *find_column, void *arg) {
    struct jsonl *jsonl = NEW(struct jsonl, .find_column = find_column, .arg = arg);
    renew_parser(jsonl);
    return jsonl;
}

void jsonl_free(struct jsonl *jsonl) {
    if (jsonl) yajl_free(jsonl->parser);
    free(jsonl);
}

/* YAJL turns the first half of a surrogate pair, when it is alone, into "?" or a wrong letter. */
static bool has_half_a_pair(struct slice line) {
    for (const uint8_t *at; line.size && (at = memchr(line.data, '\\', line.size));) {
        line = text_after(line, (size_t)(at + 1 - line.data));
        const uint8_t *c = line.data;
        bool first_half =
            line.size >= 3 && c[0] == 'u' && hex_value(c[1]) == 13 && hex_value(c[2]) / 4 == 2;
        if (first_half && (line.size < 9 || c[5] != '\\' || c[6] != 'u' || hex_value(c[7]) != 13 ||
                           hex_value(c[8]) < 12))
            return true;
        line = text_after(line, MIN(line.size, 1));
    }
    return false;
}

static struct error *syntax_error(struct jsonl *jsonl) {
    unsigned char *message = yajl_get_error(jsonl->parser, 0, NULL, 0);
    struct slice cause = slice_of_text((const char *)message);
    if (!text_take(&cause, "parse error: ")) text_take(&cause, "lexical error: ");
    text_take_end(&cause, "\n");
    text_take_end(&cause, ".");
    size_t byte = MIN(MAX(yajl_get_bytes_consumed(jsonl->parser), 1), jsonl->line.size);
    struct error *err =
        error_new(ERR_INVALID, "not JSON near byte %zu, %s: %.*s", byte,
                  excerpt(text_after(jsonl->line, byte - 1)).text, SLICE_ARGS(cause));
    yajl_free_error(jsonl->parser, message);
    return err;
}

static struct error *parse_line(struct jsonl *jsonl) {
    struct slice line = jsonl->line;
    if (has_half_a_pair(line)) return error_new(ERR_INVALID, "a \\u escape is half of a character");
    yajl_status status = yajl_parse(jsonl->parser, line.data, line.size);
    if (status == yajl_status_client_canceled) return jsonl->record->fault;
    if (status != yajl_status_ok) return syntax_error(jsonl);
    if (jsonl->object_end != line.size) return not_one_object();
    return jsonl->record->fields.count ? NULL : error_new(ERR_INVALID, "the object is empty");
}

bool jsonl_split(struct jsonl *jsonl, struct slice text, bool ended, struct record *record) {
    record_clear(record);
    size_t length;
    if (!line_find(text, ended, &length, &record->size)) return false;
    jsonl->line = slice_of(text.data, length);
    while (text_take_end(&jsonl->line, " ") || text_take_end(&jsonl->line, "\t") ||
           text_take_end(&jsonl->line, "\x1a")) {
    }
    if (!jsonl->line.size) return true;
    jsonl->record = record;
    jsonl->depth = jsonl->object_end = 0;
    record->fault = parse_line(jsonl);
    if (record->fault) renew_parser(jsonl);
    return true;
}
