/* range_settings.h: the names of the settings by which masters add and drop a table's ranges.
 * Clients and tools name them too. */
#pragma once

#include "model/key.h"

#define SETTING_RANGE_PREFIX "range."
#define SETTING_RANGE_EVERY SETTING_RANGE_PREFIX "every"
#define SETTING_RANGE_AHEAD SETTING_RANGE_PREFIX "ahead"
#define SETTING_RANGE_FROM SETTING_RANGE_PREFIX "from"
#define SETTING_RANGE_EXPIRY SETTING_RANGE_PREFIX "expire-after"

/* The one DATE or TIMESTAMP that a table with these range columns is divided by, or NULL. */
static inline const struct column *range_time_column(const struct schema *schema,
                                                     struct key_columns range) {
    const struct column *column = range.count == 1 ? &schema->columns[range.indexes[0]] : NULL;
    return column && (column->type == TYPE_DATE || column->type == TYPE_TIMESTAMP) ? column : NULL;
}
