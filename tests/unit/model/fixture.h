/* fixture.h: short ways to write schemas, cells and bytes in the model's tests. */
#pragma once

#include "model/partition.h"
#include "tests/unit/test.h"

#define I8(n) cell_of(slice_of(&(int8_t){n}, 1))
#define I16(n) cell_of(slice_of(&(int16_t){n}, 2))
#define I32(n) cell_of(slice_of(&(int32_t){n}, 4))
#define I64(n) cell_of(slice_of(&(int64_t){n}, 8))
#define F64(n) cell_of(slice_of(&(double){n}, 8))
#define TEXT(literal) cell_of(slice_of(literal, sizeof(literal) - 1))
#define UNSET ((struct cell){0})
#define ROW(...) ((struct cell[]){__VA_ARGS__})
#define COLUMNS(...) (struct column[]){__VA_ARGS__}, COUNT_OF(((struct column[]){__VA_ARGS__}))
#define COLUMN(text, kind, ...)                                                                    \
    { .name = text, .type = TYPE_##kind, __VA_ARGS__ }
#define OWNED CLEANUP(schema_unref_indirect)

struct schema *make_schema(size_t key_count, const struct column *columns, size_t count);
void assert_hex(struct slice bytes, const char *hex); /* Spaces in hex are ignored. */
