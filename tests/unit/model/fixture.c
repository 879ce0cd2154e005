#include "tests/unit/model/fixture.h"

struct schema *make_schema(size_t key_count, const struct column *columns, size_t count) {
    struct schema *schema;
    assert_ok(schema_new(columns, count, key_count, &schema));
    return schema;
}

void assert_hex(struct slice bytes, const char *hex) {
    struct buffer got CLEANUP(buffer_release) = {0}, wanted CLEANUP(buffer_release) = {0};
    for (size_t i = 0; i < bytes.size; i++) buffer_format(&got, "%02x", bytes.data[i]);
    for (; *hex; hex++)
        if (*hex != ' ') put_u8(&wanted, (uint8_t)*hex);
    put_u8(&got, 0);
    put_u8(&wanted, 0);
    assert_string_equal((char *)got.data, (char *)wanted.data);
}
