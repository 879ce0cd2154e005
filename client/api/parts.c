/* parts.c: the parts of a scan, and their form as text. */
#include "client/api/scanner.h"

static const char HEX_DIGITS[] = "0123456789abcdef";

static void put_key(struct buffer *out, struct slice key) {
    put_u8(out, '.');
    for (size_t i = 0; i < key.size; i++) {
        put_u8(out, (uint8_t)HEX_DIGITS[key.data[i] >> 4]);
        put_u8(out, (uint8_t)HEX_DIGITS[key.data[i] & 15]);
    }
}

const char *part_format(struct scan_part part, struct arena *arena) {
    struct buffer text CLEANUP(buffer_release) = {0};
    buffer_format(&text, "%s", id_format(part.tablet).text);
    put_key(&text, part.keys.lower);
    put_key(&text, part.keys.upper);
    return arena_text(arena, buffer_slice(&text));
}

static bool take_key(const char **text, struct arena *arena, struct slice *key) {
    if (**text != '.') return false;
    const char *digits = *text + 1;
    size_t size = strspn(digits, HEX_DIGITS) / 2;
    uint8_t *bytes = arena_alloc(arena, size);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)((strchr(HEX_DIGITS, digits[2 * i]) - HEX_DIGITS) << 4 |
                             (strchr(HEX_DIGITS, digits[2 * i + 1]) - HEX_DIGITS));
    *key = slice_of(bytes, size);
    *text = digits + 2 * size;
    return true;
}

struct error *part_parse(const char *text, struct arena *arena, struct scan_part *out) {
    size_t id_size = strcspn(text, ".");
    const char *rest = text + id_size;
    *out = (struct scan_part){0};
    if (id_parse(slice_of(text, id_size), &out->tablet) &&
        take_key(&rest, arena, &out->keys.lower) && take_key(&rest, arena, &out->keys.upper) &&
        *rest == '\0')
        return NULL;
    return error_new(ERR_INVALID, "the part is not one that puku_parts_get gave");
}

struct splitting {
    struct client_table *core;
    const struct table_scan_spec *spec;
    uint64_t part_bytes;
    struct arena *arena;
    struct scan_parts *out;
};

static void start_split(void *arg, done_fn *done, void *waiter) {
    struct splitting *splitting = arg;
    scan_split(splitting->core, splitting->spec, splitting->part_bytes, splitting->arena,
               splitting->out, done, waiter);
}

struct error *split_scan(const puku_table *table, const struct table_scan_spec *spec,
                         uint64_t part_bytes, struct arena *arena, struct scan_parts *out) {
    return run_on_loop(table->client, start_split,
                       &(struct splitting){table->core, spec, part_bytes, arena, out});
}

struct described_part {
    const char *text;
    struct id_text tablet;
    uint64_t bytes;
};

struct puku_parts {
    struct arena arena;
    struct described_part *items;
    size_t count;
};

static struct error *fill_parts(const puku_scanner *scanner, uint64_t part_bytes,
                                puku_parts *parts) {
    struct table_scan_spec spec;
    struct scan_parts found;
    TRY(scanner_spec(scanner, &spec));
    spec.mode = TABLE_SCAN_LATEST; /* A part has no time. */
    TRY(split_scan(scanner->table, &spec, part_bytes, &parts->arena, &found));
    parts->items = ARENA_NEW(&parts->arena, struct described_part, found.count);
    parts->count = found.count;
    for (size_t i = 0; i < found.count; i++)
        parts->items[i] =
            (struct described_part){part_format(found.items[i], &parts->arena),
                                    id_format(found.items[i].tablet), found.items[i].bytes};
    return NULL;
}

puku_error *puku_scanner_split(const puku_scanner *scanner, uint64_t part_bytes, puku_parts **out) {
    puku_parts *parts = xcalloc(1, sizeof *parts);
    struct error *err = fill_parts(scanner, part_bytes, parts);
    *out = err ? NULL : parts;
    if (err) puku_parts_free(parts);
    return error_publish(err);
}

size_t puku_parts_count(const puku_parts *parts) {
    return parts->count;
}

const char *puku_parts_get(const puku_parts *parts, size_t index) {
    return index < parts->count ? parts->items[index].text : NULL;
}

const char *puku_parts_tablet_id(const puku_parts *parts, size_t index) {
    return index < parts->count ? parts->items[index].tablet.text : NULL;
}

uint64_t puku_parts_bytes(const puku_parts *parts, size_t index) {
    return index < parts->count ? parts->items[index].bytes : 0;
}

void puku_parts_free(puku_parts *parts) {
    if (!parts) return;
    arena_release(&parts->arena);
    free(parts);
}
