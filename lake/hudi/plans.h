/* plans.h: the timeline's files that are Avro containers. Readers resolve them by name against
 * Hudi's own schemas, so those here have only the fields that say something, and no unions.
 * Each call appends one file. Threads: any. */
#pragma once

#include "lake/hudi/names.h"

/* For the state's first plan_count plans of the round's kind. It is empty unless that is a service
 * that rewrites groups. */
void hudi_service_plan(const struct lake_state *state, enum round_kind kind, size_t plan_count,
                       struct buffer *out);

/* Of the round that made this state. */
void hudi_cleaning_plan(const struct lake_state *state, struct buffer *out);
void hudi_cleaning_report(const struct lake_state *state, struct buffer *out);

void hudi_rollback_plan(const struct round *abandoned, struct buffer *out);
void hudi_rollback_report(const struct round *abandoned, uint64_t wall_ms, struct buffer *out);
