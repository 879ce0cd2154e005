/* parquet_sample PATH SEED ROWS GROUP_ROWS MEMORY_KIB iceberg|hudi writes a sample as a Parquet
 * file. It prints a line for each field: its name, its id, and each cell in hex or as "-" for NULL.
 */
#include <stdio.h>

#include "tests/unit/parquet/sample.h"

static void print_field(const struct parquet_field *field, const struct vector *vector) {
    printf("%s,%d", field->name, field->id);
    for (size_t row = 0; row < vector->count; row++) {
        struct cell cell = vector_cell(vector, row);
        fputs(cell.state == CELL_NULL ? ",-" : ",", stdout);
        for (size_t i = 0; i < 2 * (size_t)cell.size; i++)
            putchar_unlocked("0123456789abcdef"[cell.data[i / 2] >> (i % 2 ? 0 : 4) & 0xf]);
    }
    putchar('\n');
}

int main(int argc, char **argv) {
    CHECK(argc == 7);
    struct random random = {strtoull(argv[2], NULL, 10)};
    struct sample sample CLEANUP(sample_release);
    sample_init(&sample, &random, strtoull(argv[3], NULL, 10));
    bool is_hudi = strcmp(argv[6], "hudi") == 0;
    struct parquet_property property = {"format", slice_of_text(argv[6])};
    struct parquet_options options = {.group_rows = strtoull(argv[4], NULL, 10),
                                      .memory_bytes = strtoull(argv[5], NULL, 10) * KIB,
                                      .fixed_decimals = is_hudi,
                                      .delta_encodings = is_hudi,
                                      .properties = &property,
                                      .property_count = 1};
    struct buffer bytes CLEANUP(buffer_release) =
        sample_file(&sample, &random, SAMPLE_FIELDS, &options);
    FILE *file = fopen(argv[1], "wb");
    CHECK(file && fwrite(bytes.data, 1, bytes.size, file) == bytes.size && fclose(file) == 0);
    for (size_t i = 0; i < SAMPLE_FIELDS; i++)
        print_field(&sample.fields[i], &sample.rows.columns[i]);
    return 0;
}
