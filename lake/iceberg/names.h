/* names.h: what a table's files are called. R is the number and the time of the round that made
 * one: numbers start over if the journal is out of sight, as when a folder is not mounted. T is the
 * number of its task, and V counts the table's versions from 1.
 *
 *     data/R-T-N.parquet            rows              metadata/R-manifest-N.avro
 *     data/R-T-N-deletes.parquet    deleted rows      metadata/R-snapshot.avro
 *     data/R-T-scratch-N            while sorting     metadata/vV.metadata.json
 *
 * Threads: any. */
#pragma once

#include "lake/task.h"

#define VERSION_HINT_PATH "metadata/version-hint.text"

const char *data_path(const struct lake_task *task, size_t index, struct arena *arena);
const char *deletes_path(const struct lake_task *task, size_t index, struct arena *arena);
const char *scratch_prefix(const struct lake_task *task, struct arena *arena);
const char *manifest_path(const struct round *round, size_t index, struct arena *arena);
const char *manifest_list_path(const struct round *round, struct arena *arena);
const char *version_path(uint64_t version, struct arena *arena);
uint64_t version_of_path(const char *path); /* 0 for any other file. */
bool path_is_of_round(const char *path, const struct round *round);

/* As one file names another. */
const char *full_path(const char *location, const char *path, struct arena *arena);
