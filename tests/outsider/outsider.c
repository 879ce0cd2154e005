#include "tests/outsider/outsider.h"

#include "base/text.h"
#include "base/timestamp.h"
#include "tests/outsider/view.h"

enum { JOURNAL_FILES = 4 };

void outsider_release(struct outsider *outsider) {
    map_release(&outsider->published);
}

void sighting_release(struct sighting *sighting) {
    VEC_RELEASE(&sighting->rows);
    arena_release(&sighting->arena);
}

static const struct view_format *format_of(const struct outsider *outsider) {
    return outsider->format == LAKE_HUDI ? &hudi_view : &iceberg_view;
}

const char *outsider_folder(const struct outsider *outsider) {
    return strchr(outsider->location + strlen("s3://"), '/') + 1;
}

bool outsider_is_commit(const struct outsider *outsider, const char *key) {
    struct slice path = slice_of_text(key);
    return slice_skip(&path, outsider_folder(outsider)) && slice_skip(&path, "/") &&
           format_of(outsider)->is_commit((const char *)path.data);
}

struct error *outsider_look(struct outsider *outsider, struct sighting *out) {
    struct view view CLEANUP(lake_view_release) = {.outsider = outsider};
    TRY(format_of(outsider)->open(&view));
    if (view.timestamp < outsider->timestamp)
        return error_new(ERR_MISMATCH, "its snapshot has gone back from %s to %s",
                         timestamp_format(outsider->timestamp).text,
                         timestamp_format(view.timestamp).text);
    if (view.files.count && !view.timestamp)
        return error_new(ERR_MISMATCH, "%s is live before any export", view.files.items->key);
    out->is_news =
        view.timestamp != outsider->timestamp || view.fingerprint != outsider->fingerprint;
    if (!out->is_news) return NULL;
    outsider->timestamp = view.timestamp;
    outsider->fingerprint = view.fingerprint;
    MAP_EACH (entry, &view.needed) map_put(&outsider->published, entry->key, outsider);
    return format_of(outsider)->read(&view, out);
}

struct error *outsider_account(const struct outsider *outsider, bool is_cleaned) {
    struct view view CLEANUP(lake_view_release) = {.outsider = outsider};
    TRY(format_of(outsider)->open(&view));
    TRY(format_of(outsider)->account(&view));
    struct names journal = view_list(&view, "_puku/"), keys = view_list(&view, "");
    if (journal.count > JOURNAL_FILES)
        return error_new(ERR_MISMATCH, "the journal still has %s", journal.items[0]);
    for (size_t i = 0; i < journal.count; i++) view_need(&view, journal.items[i]);
    for (size_t i = 0; i < keys.count; i++) {
        struct slice key = slice_of_text(keys.items[i]);
        if (map_get(&view.needed, key)) continue;
        if (!map_get(&outsider->published, key))
            return error_new(ERR_MISMATCH, "%s is an orphan", keys.items[i]);
        if (is_cleaned) return error_new(ERR_MISMATCH, "%s has not been cleaned", keys.items[i]);
    }
    return NULL;
}
