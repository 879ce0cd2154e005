#include "lake/parquet/survey.h"

#include <math.h>

static struct extreme extreme_of(struct slice value) {
    struct extreme extreme = {.size = (uint8_t)MIN(value.size, sizeof extreme.bytes)};
    copy_bytes(extreme.bytes, value.data, extreme.size);
    return extreme;
}

/* A NaN fails every comparison, so it is never an extreme. */
#define DEFINE_SURVEY(name, T, lowest, highest, is_nan)                                            \
    static struct survey name(const struct vector *values, size_t first) {                         \
        T least = highest, greatest = lowest, value;                                               \
        uint64_t nans = 0;                                                                         \
        for (size_t i = first; i < values->count; i++) {                                           \
            memcpy(&value, values->values.data + i * sizeof value, sizeof value);                  \
            least = MIN(value, least);                                                             \
            greatest = MAX(value, greatest);                                                       \
            nans += (is_nan);                                                                      \
        }                                                                                          \
        return (struct survey){.nans = nans,                                                       \
                               .has_extremes = least <= greatest,                                  \
                               .least = extreme_of(slice_of(&least, sizeof least)),                \
                               .greatest = extreme_of(slice_of(&greatest, sizeof greatest))};      \
    }

#define INT128_HIGHEST ((__int128)(~(unsigned __int128)0 >> 1))

DEFINE_SURVEY(survey_i8, int8_t, INT8_MIN, INT8_MAX, 0)
DEFINE_SURVEY(survey_i16, int16_t, INT16_MIN, INT16_MAX, 0)
DEFINE_SURVEY(survey_i32, int32_t, INT32_MIN, INT32_MAX, 0)
DEFINE_SURVEY(survey_i64, int64_t, INT64_MIN, INT64_MAX, 0)
DEFINE_SURVEY(survey_i128, __int128, -INT128_HIGHEST - 1, INT128_HIGHEST, 0)
DEFINE_SURVEY(survey_f32, float, -INFINITY, INFINITY, isnan(value) != 0)
DEFINE_SURVEY(survey_f64, double, -INFINITY, INFINITY, isnan(value) != 0)

static struct survey survey_strings(const struct vector *values, size_t first) {
    struct slice least = cells_string(values, first), greatest = least;
    for (size_t i = first + 1; i < values->count; i++) {
        struct slice value = cells_string(values, i);
        bool is_inside = value.size && least.size && greatest.size &&
                         value.data[0] > least.data[0] && value.data[0] < greatest.data[0];
        if (is_inside) continue;
        if (slice_compare(value, greatest) > 0)
            greatest = value;
        else if (slice_compare(value, least) < 0)
            least = value;
    }
    return (struct survey){
        .has_extremes = true, .least = extreme_of(least), .greatest = extreme_of(greatest)};
}

struct survey survey_of(const struct vector *values, size_t first) {
    static struct survey (*const kernels[PHYS_COUNT])(const struct vector *, size_t) = {
        [PHYS_I8] = survey_i8,   [PHYS_I16] = survey_i16,       [PHYS_I32] = survey_i32,
        [PHYS_I64] = survey_i64, [PHYS_I128] = survey_i128,     [PHYS_F32] = survey_f32,
        [PHYS_F64] = survey_f64, [PHYS_BYTES] = survey_strings,
    };
    return first < values->count ? kernels[values->physical](values, first) : (struct survey){0};
}

static int compare(enum physical physical, const struct extreme *a, const struct extreme *b) {
    return value_compare(physical, extreme_value(a), extreme_value(b));
}

void survey_merge(struct survey *survey, enum physical physical, const struct survey *other) {
    survey->bytes += other->bytes;
    survey->nulls += other->nulls;
    survey->nans += other->nans;
    if (!other->has_extremes) return;
    if (!survey->has_extremes || compare(physical, &other->least, &survey->least) < 0)
        survey->least = other->least;
    if (!survey->has_extremes || compare(physical, &other->greatest, &survey->greatest) > 0)
        survey->greatest = other->greatest;
    survey->has_extremes = true;
}

static bool continues_character(uint8_t byte) {
    return (byte & 0xc0) == 0x80;
}

static void cut(struct extreme *extreme, bool is_text) {
    do extreme->size--;
    while (is_text && extreme->size && continues_character(extreme->bytes[extreme->size]));
}

/* Makes a prefix greater than all that start with it, if there is a way. In UTF-8 the last byte of
 * a character can be raised unless it is the highest of its kind. */
static bool raise_prefix(struct extreme *prefix, bool is_text) {
    for (; prefix->size; cut(prefix, is_text)) {
        uint8_t *last = &prefix->bytes[prefix->size - 1];
        if (is_text ? *last == 0x7f || *last >= 0xbf : *last == 0xff) continue;
        ++*last;
        return true;
    }
    return false;
}

static struct cell bound_of(struct extreme extreme, const struct form *form, bool is_upper,
                            struct arena *arena) {
    if (form_is_real(form) && value_to_real(extreme_value(&extreme)) == 0)
        extreme.bytes[extreme.size - 1] = is_upper ? 0 : 0x80;
    if (!extreme_is_whole(&extreme)) {
        bool is_text = form->converted == CONVERTED_UTF8;
        cut(&extreme, is_text);
        if (is_upper && !raise_prefix(&extreme, is_text)) return (struct cell){0};
    }
    return cell_of(arena_copy(arena, extreme_value(&extreme)));
}

struct parquet_statistics survey_statistics(const struct survey *survey, const struct form *form,
                                            struct arena *arena) {
    struct parquet_statistics statistics = {
        .bytes = survey->bytes, .nulls = survey->nulls, .nans = survey->nans};
    if (!survey->has_extremes) return statistics;
    statistics.lower = bound_of(survey->least, form, false, arena);
    statistics.upper = bound_of(survey->greatest, form, true, arena);
    return statistics;
}
