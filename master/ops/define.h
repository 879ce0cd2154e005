/* define.h: what CreateTable and AlterTable share. Threads: the master's loop. */
#pragma once

#include "master/ops/request.h"

/* traits.c. Results come from the request's arena. */

/* A name, or else empty. what is "comment" or the like. */
MUST_USE struct error *take_text(struct request *request, const char *what,
                                 ProtobufCBinaryData text, const char **out);
MUST_USE struct error *take_settings(struct request *request, Kudu__Setting *const *changes,
                                     size_t count, struct settings *settings);
/* Checks what the settings say of the lake against the rest. before is NULL for a new table. */
MUST_USE struct error *check_lake_settings(struct request *request, const struct table *table,
                                           const struct traits *before,
                                           const struct traits *traits);
/* Checks the change's range.* settings, and adds to it the ranges that they newly ask for. */
MUST_USE struct error *follow_range_settings(struct request *request, const struct table *table,
                                             const struct traits *before,
                                             struct table_change *change);
/* Checks a column that a user defines, and completes it. */
MUST_USE struct error *prepare_new_column(Kudu__Column *column);

/* place.c */

/* The count must be odd, and there must be as many live tablet servers. */
MUST_USE struct error *check_replication(struct request *request, int32_t wanted);

/* Gives the tablets that change adds their ids and replicas, holds the request until the change has
 * been applied, and answers with its outcome. A table that is not in the catalog is created. What
 * the two point to must be in the catalog's table or the request's arena, or be change's schema. */
MUST_USE struct error *place_and_commit(struct request *request, const struct table *table,
                                        const struct table_change *change);

/* alter.c */

/* Sets the change's version, and goes on as place_and_commit. */
MUST_USE struct error *commit_change(struct request *request, const struct table *table,
                                     struct table_change *change);
MUST_USE struct error *refuse_soft_deleted(struct request *request, const struct table *table);
