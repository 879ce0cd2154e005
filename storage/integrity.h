/* integrity.h: finding damage in a tablet's files, and what can be done about it without a peer.
 * Threads: any, but one at a time for each checked file. Calls that can fail block. */
#pragma once

#include "storage/tablet.h"

/* Whether an error from reading a file says that its contents are not to be had. */
static inline bool error_is_damage(const struct error *err) {
    return error_is(err, ERR_CORRUPT) || error_is(err, ERR_IO);
}

/* A file of an image, read past the block cache. No byte comes out that has not just passed the
 * checksum that it was written with. Reading in order reads each page once. */
struct checked_file;

struct checked_file *checked_file_new(struct store *store, const char *folder,
                                      const struct tablet_file *file); /* Copies, opens nothing. */
/* The bytes last until the next call. A file that is gone, or of another size, is ERR_CORRUPT. */
MUST_USE struct error *checked_file_read(struct checked_file *file, uint64_t offset, size_t size,
                                         struct slice *out);
void checked_file_free(struct checked_file *file); /* Lets NULL through. */

/* Reads the manifest in the tablet's folder. If it is damaged, the next flush replaces it. */
MUST_USE struct error *tablet_check_manifest(struct tablet *tablet);
/* A file of one of its images is damaged. Says whether the tablet has lost rows by that. It has not
 * if the file has been compacted since, or holds deaths: the next flush writes those from memory.
 */
bool tablet_suffer_damage(struct tablet *tablet, const char *name);

/* Leaves a note in its folder, by which it is suspect whenever it is opened. */
MUST_USE struct error *tablet_note_damage(struct tablet *tablet);
bool tablet_is_suspect(const struct tablet *tablet);
/* Reads one more file of a suspect tablet, which is not in use yet. It is suspect no more after an
 * error, or after the last file, which also removes the note. */
MUST_USE struct error *tablet_recheck_step(struct tablet *tablet);

/* For a tablet that is not open. */

/* Its durable position. This fails unless all but the rowsets is sound. */
MUST_USE struct error *tablet_peek(struct store *store, const char *folder, struct position *out);

/* Makes a tablet of the rowsets that are sound. A row whose live version was in another is gone. */
struct salvage {
    uint64_t below_index; /* A tablet that has reached this is left as it is. */
    size_t kept;          /* These two are zero at first. */
    bool done;
};

/* Deals with one rowset, and moves it to aside if it is damaged. That is a folder on the same disk,
 * made if need be. After a crash, start again. */
MUST_USE struct error *salvage_step(struct store *store, const char *folder, const char *aside,
                                    struct salvage *salvage);
