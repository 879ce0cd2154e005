#include "server/pages/json.h"

#include <math.h>

#include "base/error.h"
#include "base/utf8.h"

json_t *json_of_slice(struct slice text) {
    if (utf8_is_valid(text))
        return json_stringn_nocheck(text.size ? (const char *)text.data : "", text.size);
    struct buffer mended CLEANUP(buffer_release) = {0};
    for (struct reader in = {.rest = text}; in.rest.size;) {
        size_t size = utf8_first_size(in.rest);
        struct slice taken = read_bytes(&in, size ?: 1);
        put_bytes(&mended, size ? taken : slice_of_text("\xef\xbf\xbd"));
    }
    return json_stringn_nocheck((const char *)mended.data, mended.size);
}

json_t *json_of_text(const char *text) {
    return text ? json_of_slice(slice_of_text(text)) : json_null();
}

json_t *json_of_id(struct id id) {
    return json_string_nocheck(id_format(id).text);
}

json_t *json_of_count(uint64_t count) {
    return json_integer((json_int_t)MIN(count, (uint64_t)INT64_MAX));
}

json_t *json_of_rate(double rate) {
    return json_real(isfinite(rate) ? rate : 0);
}

json_t *json_add_members(json_t *object, const struct json_member *members) {
    for (; members->name; members++)
        CHECK(json_object_set_new_nocheck(object, members->name, members->value) == 0);
    return object;
}

void json_push(json_t *array, json_t *value) {
    CHECK(json_array_append_new(array, value) == 0);
}
