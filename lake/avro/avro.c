#include "lake/avro/avro.h"

#include "base/checksum.h"

enum { MARKER_SIZE = 16 };

static const uint8_t MAGIC[] = {'O', 'b', 'j', 1};

bool avro_read_more(struct reader *in, size_t *left) {
    if (!*left) {
        int64_t count = avro_read_long(in);
        if (count < 0) avro_read_long(in); /* A size in bytes, for those who would skip them. */
        *left = count < 0 ? -(uint64_t)count : (uint64_t)count;
        in->overrun |= *left > in->rest.size;
    }
    if (in->overrun || !*left) return false;
    --*left;
    return true;
}

static void put_property(struct buffer *out, const char *key, struct slice value) {
    avro_put_text(out, key);
    avro_put_bytes(out, value);
}

void avro_container_write(struct buffer *out, const char *schema,
                          const struct avro_property *properties, size_t property_count,
                          struct slice records, size_t count) {
    /* It need only be unlikely among the records, which a hash of them is. */
    uint8_t marker[MARKER_SIZE];
    store_u64(marker, checksum_seeded(records, 1));
    store_u64(marker + 8, checksum_seeded(records, 2));

    put_bytes(out, slice_of(MAGIC, sizeof MAGIC));
    avro_put_count(out, 2 + property_count);
    put_property(out, "avro.schema", slice_of_text(schema));
    put_property(out, "avro.codec", slice_of_text("null"));
    for (size_t i = 0; i < property_count; i++)
        put_property(out, properties[i].key, properties[i].value);
    avro_put_end(out);
    put_bytes(out, slice_of(marker, sizeof marker));
    if (!count) return;

    avro_put_long(out, (int64_t)count);
    avro_put_bytes(out, records);
    put_bytes(out, slice_of(marker, sizeof marker));
}

struct error *avro_container_open(struct slice file, struct avro_container *out) {
    struct reader in = {.rest = file};
    if (!slice_equal(read_bytes(&in, sizeof MAGIC), slice_of(MAGIC, sizeof MAGIC)))
        return error_new(ERR_CORRUPT, "not an Avro file");
    *out = (struct avro_container){.properties = in.rest};
    for (size_t left = 0; avro_read_more(&in, &left);) {
        avro_read_bytes(&in);
        avro_read_bytes(&in);
    }
    out->marker = read_bytes(&in, MARKER_SIZE);
    if (in.overrun) return error_new(ERR_CORRUPT, "the Avro file ends within its header");
    out->blocks = in;

    struct slice codec = avro_container_property(out, "avro.codec");
    if (codec.size && !slice_equal(codec, slice_of_text("null")))
        return error_new(ERR_UNSUPPORTED, "the Avro file is compressed");
    return NULL;
}

struct slice avro_container_property(const struct avro_container *container, const char *key) {
    struct reader in = {.rest = container->properties};
    for (size_t left = 0; avro_read_more(&in, &left);) {
        bool found = slice_equal(avro_read_bytes(&in), slice_of_text(key));
        struct slice value = avro_read_bytes(&in);
        if (found) return value;
    }
    return (struct slice){0};
}

bool avro_container_next(struct avro_container *container) {
    struct reader *blocks = &container->blocks, *record = &container->record;
    while (!container->left && !record->overrun && !record->rest.size && !blocks->overrun &&
           blocks->rest.size) {
        container->left = (uint64_t)avro_read_long(blocks);
        record->rest = avro_read_bytes(blocks);
        struct slice marker = read_bytes(blocks, MARKER_SIZE);
        blocks->overrun |= !slice_equal(marker, container->marker);
        blocks->overrun |= container->left > record->rest.size;
    }
    if (!container->left || record->overrun || blocks->overrun) return false;
    container->left--;
    return true;
}

struct error *avro_container_check(const struct avro_container *container) {
    if (container->blocks.overrun) return error_new(ERR_CORRUPT, "an Avro block is malformed");
    if (container->record.overrun || container->record.rest.size || container->left ||
        container->blocks.rest.size)
        return error_new(ERR_CORRUPT, "Avro records do not fit their block");
    return NULL;
}
