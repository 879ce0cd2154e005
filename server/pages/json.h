/* json.h: building JSON with jansson. None of these can fail, so no text or number from elsewhere
 * can spoil a reply. Threads: any. */
#pragma once

#include <jansson.h>

#include "base/id.h"

/* NULL gives null. A byte that is no part of a character gives U+FFFD. */
json_t *json_of_text(const char *text);
json_t *json_of_slice(struct slice text);
json_t *json_of_id(struct id id);
json_t *json_of_count(uint64_t count);
json_t *json_of_rate(double rate); /* 0 unless it is finite. */

static inline json_t *json_of_count_if(bool is_known, uint64_t count) {
    return is_known ? json_of_count(count) : json_null();
}

/* JSON_OF({"name", json_of_text(name)}, {"rows", json_of_count(rows)}) takes its values over. */
struct json_member {
    const char *name;
    json_t *value;
};

#define JSON_MEMBERS(...)                                                                          \
    (const struct json_member[]) {                                                                 \
        __VA_ARGS__, {                                                                             \
            0                                                                                      \
        }                                                                                          \
    }
#define JSON_OF(...) json_add_members(json_object(), JSON_MEMBERS(__VA_ARGS__))
#define JSON_ADD(object, ...) json_add_members(object, JSON_MEMBERS(__VA_ARGS__))

json_t *json_add_members(json_t *object, const struct json_member *members); /* Gives object. */
void json_push(json_t *array, json_t *value);                                /* Takes value over. */
