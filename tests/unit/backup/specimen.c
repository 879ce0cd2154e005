#include "tests/unit/backup/specimen.h"

#include "rpc/convert.h"

static struct description *describe(void) {
    static const struct column columns[] = {
        {.name = "k", .id = 0, .type = TYPE_INT32},
        {.name = "v", .id = 3, .type = TYPE_STRING, .nullable = true},
    };
    struct arena arena CLEANUP(arena_release) = {0};
    struct schema *schema CLEANUP(schema_unref_indirect) = NULL;
    struct description *description = NULL;
    CHECK(!schema_new(columns, COUNT_OF(columns), 1, &schema));
    Kudu__GetTableSchemaReply pb = KUDU__GET_TABLE_SCHEMA_REPLY__INIT;
    pb.schema = schema_to_pb(schema, true, &arena);
    struct key_columns key = {(uint32_t[]){0}, 1};
    struct partitioning partitioning = {.hashes =
                                            &(struct hash_dimension){.columns = key, .buckets = 2},
                                        .hash_count = 1,
                                        .range = key};
    pb.partitioning = partitioning_to_pb(&partitioning, schema, true, &arena);
    pb.settings = settings_to_pb(&(struct client_setting){"history", "1h"}, 1, &arena);
    pb.n_settings = 1;
    PB_SET(&pb, table_id, pb_text("0123456789abcdef0123456789abcdef"));
    PB_SET(&pb, name, pb_text("specimen"));
    CHECK(!description_read(&pb, &description));
    return description;
}

struct manifest specimen_backup(const struct archive *archive, uint64_t id, int32_t rows,
                                size_t file_bytes) {
    struct table_image table = {.description = describe(), .range_count = 1, .tablet_count = 1};
    table.ranges = ARENA_NEW(&table.arena, struct key_range, 1);
    table.ranges->lower = slice_of("\x80\0\0\0", 4);
    table.tablets = ARENA_NEW(&table.arena, struct tablet_image, 1);
    table.tablets->rows = (uint64_t)rows;
    struct row_file_writer writer CLEANUP(row_file_writer_release) = {
        .archive = archive,
        .namer = &(struct file_namer){.backup = id},
        .schema = table.description->definition.schema,
        .kind = FILE_OF_ROWS,
        .file_bytes = file_bytes,
        .tablet = table.tablets};
    struct batch batch CLEANUP(batch_release);
    batch_init(&batch, writer.schema, NULL, 2);
    for (int32_t key = 0; key < rows; key++) {
        vector_append(&batch.columns[0], cell_of(slice_of(&key, sizeof key)));
        vector_append(&batch.columns[1], key % 2 ? cell_null() : cell_of(slice_of_text("\xff")));
        CHECK(!row_file_write(&writer, &batch, batch.row_count++, 1));
    }
    CHECK(!row_file_flush(&writer));
    struct manifest manifest = {.id = id, .as_of = 1};
    VEC_PUSH(&manifest.tables, table);
    return manifest;
}
