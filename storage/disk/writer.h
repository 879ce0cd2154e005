/* writer.h: writes a DiskRowSet from rows in key order. It holds a block and a page per column, and
 * a few bytes per block written. Threads: one at a time, from jobs. */
#pragma once

#include "storage/disk/rowset.h"

struct disk_writer;

/* Creates or empties the file. The first key_count columns are the key, in order. Copies path and
 * columns. */
MUST_USE struct error *disk_writer_open(struct env *env, const char *path,
                                        const struct disk_column *columns, size_t column_count,
                                        size_t key_count, struct disk_writer **out);
/* Rows come in runs of any length: first a vector for each key column, then each of the other
 * columns in turn. So a caller needs room for only one of those, and it is encoded while the CPU
 * still has it cached. The vectors' bytes may move. Keys must never descend, and a file holds fewer
 * than DISK_NO_ROW rows. After an error, only close. */
MUST_USE struct error *disk_writer_add_keys(struct disk_writer *writer, struct vector *keys);
MUST_USE struct error *disk_writer_add_column(struct disk_writer *writer, struct vector *cells);
/* Bytes encoded so far, for deciding when to start another file. */
uint64_t disk_writer_size(const struct disk_writer *writer);
/* Bytes of the rows that wait for their block to fill. Only a file's last block may be short, so
 * the caller ends the file when they are too many. */
size_t disk_writer_pending(const struct disk_writer *writer);
size_t disk_writer_footprint(const struct disk_writer *writer); /* About the memory it holds. */
/* Completes and syncs the file, which needs at least one row. The caller syncs the folder. */
MUST_USE struct error *disk_writer_finish(struct disk_writer *writer);
/* Lets NULL through. An unfinished file stays, for the caller to remove. */
void disk_writer_close(struct disk_writer *writer);
