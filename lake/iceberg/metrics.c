#include "lake/iceberg/metrics.h"

#include "lake/avro/avro.h"

/* Avro's own maps have only text for keys. */
#define MAP_FIELD(name, id, key_id, value_id, value_type)                                          \
    "{\"name\":\"" name "\",\"field-id\":" #id ",\"default\":null,\"type\":[\"null\","             \
    "{\"type\":\"array\",\"logicalType\":\"map\",\"items\":{\"type\":\"record\","                  \
    "\"name\":\"k" #key_id "_v" #value_id "\",\"fields\":["                                        \
    "{\"name\":\"key\",\"type\":\"int\",\"field-id\":" #key_id "},"                                \
    "{\"name\":\"value\",\"type\":\"" value_type "\",\"field-id\":" #value_id "}]}}]},"

/* clang-format off */
const char METRICS_AVRO_FIELDS[] =
    MAP_FIELD("column_sizes", 108, 117, 118, "long")
    MAP_FIELD("value_counts", 109, 119, 120, "long")
    MAP_FIELD("null_value_counts", 110, 121, 122, "long")
    MAP_FIELD("nan_value_counts", 137, 138, 139, "long")
    MAP_FIELD("lower_bounds", 125, 126, 127, "bytes")
    MAP_FIELD("upper_bounds", 128, 129, 130, "bytes")
    "{\"name\":\"split_offsets\",\"field-id\":132,\"default\":null,\"type\":[\"null\","
    "{\"type\":\"array\",\"items\":\"long\",\"element-id\":133}]}";
/* clang-format on */

enum metric { SIZES, VALUES, NULLS, NANS, LOWER_BOUNDS, UPPER_BOUNDS, METRIC_COUNT };

/* Big-endian, in as few bytes as keep its sign. */
static void put_decimal(struct buffer *out, struct slice value) {
    size_t size = value.size;
    while (size > 1 && value.data[size - 1] == (value.data[size - 2] & 0x80 ? 0xff : 0)) size--;
    avro_put_long(out, (int64_t)size);
    while (size) put_u8(out, value.data[--size]);
}

static void put_bound(struct buffer *out, enum type type, struct slice value) {
    if (type_is_decimal(type)) {
        put_decimal(out, value);
    } else if (type == TYPE_INT8 || type == TYPE_INT16) {
        int32_t wide = (int32_t)value_to_integer(value);
        avro_put_bytes(out, slice_of(&wide, sizeof wide));
    } else {
        avro_put_bytes(out, value);
    }
}

static bool has_metric(enum metric metric, enum type type,
                       const struct parquet_statistics *statistics) {
    if (metric == NANS) return type == TYPE_FLOAT || type == TYPE_DOUBLE;
    if (metric < LOWER_BOUNDS) return true;
    /* Bounds leave NaN out, and a reader that sorts it last would skip it for `x > upper`. */
    struct cell bound = metric == LOWER_BOUNDS ? statistics->lower : statistics->upper;
    return !statistics->nans && bound.state == CELL_VALUE;
}

static void put_metric(struct buffer *out, enum metric metric, enum type type, uint64_t rows,
                       const struct parquet_statistics *statistics) {
    switch (metric) {
    case SIZES: avro_put_long(out, (int64_t)statistics->bytes); break;
    case VALUES: avro_put_long(out, (int64_t)rows); break;
    case NULLS: avro_put_long(out, (int64_t)statistics->nulls); break;
    case NANS: avro_put_long(out, (int64_t)statistics->nans); break;
    case LOWER_BOUNDS: put_bound(out, type, cell_value(statistics->lower)); break;
    case UPPER_BOUNDS: put_bound(out, type, cell_value(statistics->upper)); break;
    case METRIC_COUNT: UNREACHABLE();
    }
}

void metrics_put(struct buffer *out, const struct parquet_field *fields, size_t field_count,
                 const struct parquet_summary *summary) {
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        size_t count = 0;
        for (size_t i = 0; i < field_count; i++)
            count += has_metric(metric, fields[i].column.type, &summary->fields[i]);
        avro_put_present(out, true);
        avro_put_count(out, count);
        for (size_t i = 0; i < field_count; i++) {
            if (!has_metric(metric, fields[i].column.type, &summary->fields[i])) continue;
            avro_put_long(out, fields[i].id);
            put_metric(out, metric, fields[i].column.type, summary->rows, &summary->fields[i]);
        }
        avro_put_end(out);
    }
    avro_put_present(out, true);
    avro_put_count(out, summary->group_count);
    for (size_t i = 0; i < summary->group_count; i++)
        avro_put_long(out, (int64_t)summary->group_offsets[i]);
    avro_put_end(out);
}

struct slice metrics_read(struct reader *in) {
    struct slice start = in->rest;
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        in->overrun |= !avro_read_present(in);
        for (size_t left = 0; avro_read_more(in, &left);) {
            avro_read_long(in);
            if (metric < LOWER_BOUNDS)
                avro_read_long(in);
            else
                avro_read_bytes(in);
        }
    }
    in->overrun |= !avro_read_present(in);
    for (size_t left = 0; avro_read_more(in, &left);) avro_read_long(in);
    return slice_of(start.data, start.size - in->rest.size);
}
