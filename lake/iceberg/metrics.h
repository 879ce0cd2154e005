/* metrics.h: what a manifest says of a file's columns. A task puts them in Avro as it ends a file,
 * and from then on they are only copied. Threads: any. */
#pragma once

#include "lake/parquet/writer.h"

/* The last fields of a `data_file` record, for its Avro schema. */
extern const char METRICS_AVRO_FIELDS[];

void metrics_put(struct buffer *out, const struct parquet_field *fields, size_t field_count,
                 const struct parquet_summary *summary);
struct slice metrics_read(struct reader *in); /* All their bytes. */
