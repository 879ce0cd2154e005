/* metadata.h: Iceberg's JSON. The same arguments give the same text. Threads: any. */
#pragma once

#include "lake/iceberg/table.h"

struct slice schema_json(const struct schema *schema, uint32_t id, struct arena *arena);
struct slice spec_fields_json(const struct spec *spec, uint32_t id, const struct schema *schema,
                              struct arena *arena);
/* The metadata file of a table that has a version. */
struct slice metadata_json(const struct lake_state *state, const struct iceberg_table *table,
                           struct arena *arena);
/* Whether a metadata file is that version, even if another release of Puku spelled it. */
bool metadata_is_of(struct slice json, const struct iceberg_table *table);
