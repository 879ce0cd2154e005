#include "lake/parquet/form.h"

static size_t decimal_width(int32_t precision) {
    size_t width = 1;
    while (decimal_highest(precision) >> (8 * width - 1)) width++;
    return width;
}

static enum converted_type converted_type_of(enum type type) {
    if (type == TYPE_STRING || type == TYPE_VARCHAR) return CONVERTED_UTF8;
    if (type == TYPE_DATE) return CONVERTED_DATE;
    if (type == TYPE_TIMESTAMP) return CONVERTED_TIMESTAMP_MICROS;
    return type_is_decimal(type) ? CONVERTED_DECIMAL : CONVERTED_NONE;
}

struct form form_of(const struct column *column, bool fixed_decimals) {
    static const enum stored_type types[PHYS_COUNT] = {
        [PHYS_I8] = STORED_INT32,   [PHYS_I16] = STORED_INT32,   [PHYS_I32] = STORED_INT32,
        [PHYS_I64] = STORED_INT64,  [PHYS_I128] = STORED_FIXED,  [PHYS_F32] = STORED_FLOAT,
        [PHYS_F64] = STORED_DOUBLE, [PHYS_BYTES] = STORED_BYTES,
    };
    enum physical physical = type_physical(column->type);
    struct form form = {.physical = physical,
                        .type = column->type == TYPE_BOOL ? STORED_BOOLEAN : types[physical],
                        .converted = converted_type_of(column->type),
                        .width = physical_width(physical),
                        .optional = column->nullable};
    if (form.converted == CONVERTED_DECIMAL) {
        form.precision = column->precision;
        form.scale = column->scale;
        if (fixed_decimals) form.type = STORED_FIXED;
    }
    if (form.type == STORED_INT32) form.width = sizeof(int32_t);
    if (form.type == STORED_FIXED) form.width = decimal_width(form.precision);
    return form;
}

bool form_holds(const struct form *form, struct slice value) {
    if (form->type != STORED_FIXED) return true;
    __int128 excess = value_to_integer(value) >> (8 * form->width - 1);
    return excess == 0 || excess == -1;
}

static void store_big_endian(const uint8_t *values, size_t width, size_t count, uint8_t *out,
                             size_t stored_width) {
    for (size_t i = 0; i < count; i++, values += width)
        for (size_t byte = stored_width; byte--;) *out++ = values[byte];
}

/* A word at a time, for as long as one can be read. Gives how many values that was. */
static size_t load_words(const uint8_t *stored, size_t stored_width, size_t count, uint8_t *out,
                         size_t width) {
    count -= MIN(count, (sizeof(uint64_t) - 1) / stored_width);
    for (size_t i = 0; i < count; i++, stored += stored_width) {
        int64_t value = (int64_t)__builtin_bswap64(load_u64(stored)) >> (64 - 8 * stored_width);
        if (width == sizeof value)
            store_u64(out + i * sizeof value, (uint64_t)value);
        else
            store_u32(out + i * sizeof(uint32_t), (uint32_t)value);
    }
    return count;
}

static void load_big_endian(const uint8_t *stored, size_t stored_width, size_t count, uint8_t *out,
                            size_t width) {
    size_t i = width <= sizeof(uint64_t) ? load_words(stored, stored_width, count, out, width) : 0;
    for (stored += i * stored_width, out += i * width; i < count; i++, out += width) {
        uint32_t sign = *stored & 0x80 ? UINT32_MAX : 0;
        for (size_t byte = 0; byte < width; byte += sizeof sign) store_u32(out + byte, sign);
        for (size_t byte = stored_width; byte--;) out[byte] = *stored++;
    }
}

void form_store(const struct form *form, const uint8_t *values, size_t count, uint8_t *out) {
    size_t width = physical_width(form->physical);
    if (form->type == STORED_FIXED)
        store_big_endian(values, width, count, out, form->width);
    else if (width == form->width)
        copy_bytes(out, values, count * width);
    else if (width == 1)
        for (size_t i = 0; i < count; i++) store_u32(out + 4 * i, (uint32_t)(int8_t)values[i]);
    else
        for (size_t i = 0; i < count; i++)
            store_u32(out + 4 * i, (uint32_t)(int16_t)load_u16(values + 2 * i));
}

void form_load(const struct form *form, const uint8_t *stored, size_t count, uint8_t *out) {
    size_t width = physical_width(form->physical);
    if (form->type == STORED_FIXED)
        load_big_endian(stored, form->width, count, out, width);
    else if (width == form->width)
        copy_bytes(out, stored, count * width);
    else if (width == 1)
        for (size_t i = 0; i < count; i++) out[i] = stored[4 * i];
    else
        for (size_t i = 0; i < count; i++) store_u16(out + 2 * i, load_u16(stored + 4 * i));
}
