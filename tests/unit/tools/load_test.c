#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "model/text/chars.h"
#include "tests/unit/tools/rig.h"
#include "tools/load/csv.h"
#include "tools/load/source.h"

enum road { FROM_FILE, FROM_PIPE };

struct feed {
    int fd;
    struct slice bytes;
};

static void *feed_pipe(void *arg) {
    struct feed *feed = arg;
    error_free(output_write(feed->fd, feed->bytes)); /* The reader may stop early. */
    close(feed->fd);
    return NULL;
}

/* Loads bytes as standard input. */
static void load_bytes(enum road road, struct slice bytes, const char *flags,
                       struct table_def *table, enum output_format format, struct buffer *out) {
    int ends[2] = {-1, -1};
    if (road == FROM_PIPE)
        assert_int_equal(pipe(ends), 0);
    else
        ends[0] = memory_file(bytes);
    struct feed feed = {ends[1], bytes};
    pthread_t feeder;
    if (road == FROM_PIPE)
        assert_int_equal(pthread_create(&feeder, NULL, feed_pipe, &feed), 0);
    else
        lseek(ends[0], 0, SEEK_SET);
    int saved = dup(STDIN_FILENO);
    dup2(ends[0], STDIN_FILENO);
    close(ends[0]);
    load_and_print("-", flags, table, format, out);
    dup2(saved, STDIN_FILENO);
    close(saved);
    if (road == FROM_PIPE) pthread_join(feeder, NULL);
}

/* The command is "[(columns)] [flags]". In the input, <0d> is that byte. */
static void run_case(const char *command, const char *input, struct buffer *output) {
    struct table_def table CLEANUP(table_def_release) = {0};
    struct buffer bytes CLEANUP(buffer_release) = {0};
    const char *flags = command[0] == '(' ? strrchr(command, ')') + 1 : command;
    if (flags != command)
        assert_ok(ddl_parse(
            arena_format(&table.arena, "CREATE TABLE t %.*s", (int)(flags - command), command),
            &table));
    for (const char *c = input; *c; c++) {
        bool escape = c[0] == '<' && hex_value(c[1]) >= 0 && hex_value(c[2]) >= 0 && c[3] == '>';
        put_u8(&bytes, (uint8_t)(escape ? hex_value(c[1]) * 16 + hex_value(c[2]) : *c));
        if (escape) c += 3;
    }
    load_bytes(FROM_FILE, buffer_slice(&bytes), flags + (*flags == ' '), &table, OUTPUT_JSONL,
               output);
}

static void test_csv(void **state UNUSED) {
    script_run("scripts/csv.txt", run_case);
}

static void test_jsonl(void **state UNUSED) {
    script_run("scripts/jsonl.txt", run_case);
}

static void test_inference(void **state UNUSED) {
    script_run("scripts/infer.txt", run_case);
}

static void print_random_rows(struct random random, const struct schema *schema,
                              enum output_format format, struct buffer *out) {
    struct arena arena CLEANUP(arena_release) = {0};
    int fd = memory_file((struct slice){0});
    struct output *output = output_open(fd, (struct output_options){.format = format},
                                        schema->columns, schema->column_count);
    struct cell *row = ARENA_NEW(&arena, struct cell, schema->column_count);
    for (int r = 0; r < 20; r++) {
        for (size_t i = 0; i < schema->column_count; i++)
            row[i] = schema->columns[i].nullable && random_one_in(&random, 3)
                         ? cell_null()
                         : random_value(&random, &schema->columns[i], &arena);
        assert_ok(output_row(output, row));
    }
    assert_ok(output_close(output, NULL));
    memory_file_read(fd, out);
}

static void random_schema(struct random *random, struct table_def *table) {
    struct column columns[4];
    size_t count = 1 + random_below(random, COUNT_OF(columns));
    for (size_t i = 0; i < count; i++) {
        columns[i] = random_column(random, i == 0);
        columns[i].name =
            arena_format(&table->arena, "%s#%zu%s", random_text(random, &table->arena), i,
                         random_text(random, &table->arena));
    }
    assert_ok(schema_new(columns, count, 1, &table->schema));
}

static void test_output_loads_back_as_the_same_rows(void **state UNUSED) {
    for (uint64_t seed = 0; seed < 3000; seed++) {
        struct random random = {seed};
        struct table_def table CLEANUP(table_def_release) = {0};
        struct buffer file CLEANUP(buffer_release) = {0}, rows CLEANUP(buffer_release) = {0},
                           back CLEANUP(buffer_release) = {0};
        random_schema(&random, &table);
        print_random_rows(random, table.schema, seed % 3 ? OUTPUT_CSV : OUTPUT_JSONL, &file);
        print_random_rows(random, table.schema, OUTPUT_JSONL, &rows);
        load_bytes(FROM_FILE, buffer_slice(&file), "", &table, OUTPUT_JSONL, &back);
        if (!slice_equal(buffer_slice(&rows), buffer_slice(&back)))
            FAIL("seed %d:\n%.*s\nloaded as:\n%.*s", (int)seed, SLICE_ARGS(buffer_slice(&file)),
                 SLICE_ARGS(buffer_slice(&back)));
    }
}

static void test_damaged_files_give_rows_or_placed_errors(void **state UNUSED) {
    for (uint64_t seed = 0; seed < 2000; seed++) {
        struct random random = {seed};
        struct table_def table CLEANUP(table_def_release) = {0};
        struct buffer file CLEANUP(buffer_release) = {0}, back CLEANUP(buffer_release) = {0};
        random_schema(&random, &table);
        print_random_rows(random, table.schema, seed % 2 ? OUTPUT_CSV : OUTPUT_JSONL, &file);
        for (int i = 0; i < 4; i++)
            file.data[random_below(&random, file.size)] =
                "\0\"\\,\n\r{}[\xff"[random_below(&random, 10)];
        load_bytes(FROM_FILE, buffer_slice(&file), "", &table, OUTPUT_JSONL, &back);
        for (struct slice rest = buffer_slice(&back); rest.size;) {
            if (!text_take(&rest, "{") && !text_take(&rest, "error: <stdin>:"))
                FAIL("seed %d: %.*s", (int)seed, SLICE_ARGS(rest));
            size_t length, size;
            line_find(rest, true, &length, &size);
            rest = text_after(rest, size);
        }
    }
}

/* The window may end anywhere, so a prefix must give the same record, or none yet. */
static void test_a_record_is_the_same_wherever_the_window_ends(void **state UNUSED) {
    struct random random = {5};
    struct record whole CLEANUP(record_release) = {0}, part CLEANUP(record_release) = {0};
    for (int i = 0; i < 20000; i++) {
        uint8_t text[12];
        for (size_t j = 0; j < sizeof text; j++) text[j] = "a,,\"\"\r\n "[random_below(&random, 8)];
        struct csv_dialect dialect = {',', random_one_in(&random, 2)};
        assert_true(csv_split(slice_of(text, sizeof text), true, dialect, &whole));
        for (size_t size = 1; size < sizeof text; size++) {
            if (!csv_split(slice_of(text, size), false, dialect, &part)) continue;
            assert_int_equal(part.size, whole.size);
            assert_int_equal(part.line_count, whole.line_count);
            assert_int_equal(part.fields.count, whole.fields.count);
            assert_int_equal(!part.fault, !whole.fault);
        }
    }
}

static void put_gzip(struct buffer *out, struct slice bytes) {
    int fd = memory_file((struct slice){0});
    gzFile file = gzdopen(dup(fd), "w1");
    assert_int_equal(gzwrite(file, bytes.data, (unsigned)bytes.size), bytes.size);
    assert_int_equal(gzclose(file), Z_OK);
    memory_file_read(fd, out);
}

static void assert_ends_with(const struct buffer *out, const char *ending) {
    struct slice text = buffer_slice(out);
    if (!text_take_end(&text, ending))
        FAIL("got ...%.*s", SLICE_ARGS(text_after(text, text.size - MIN(text.size, 300))));
}

/* Well past the sample, with whole numbers until the last line, which is line 20002. */
static void put_long_file(struct buffer *out) {
    put_text(out, "id,n,text\n");
    for (int i = 0; i < 10000; i++) buffer_format(out, "%d,%d,\"é\n%500d\"\n", i, i, i);
    put_text(out, "10000,0.5,last\n");
}

static void test_types_come_from_all_of_a_file_but_the_start_of_a_pipe(void **state UNUSED) {
    struct buffer file CLEANUP(buffer_release) = {0}, zipped CLEANUP(buffer_release) = {0};
    put_long_file(&file);
    put_gzip(&zipped, slice_of(file.data, 1000));
    put_gzip(&zipped, text_after(buffer_slice(&file), 1000));
    for (int i = 0; i < 4; i++) {
        struct table_def table CLEANUP(table_def_release) = {0};
        struct buffer out CLEANUP(buffer_release) = {0};
        enum road road = i % 2 ? FROM_PIPE : FROM_FILE;
        load_bytes(road, buffer_slice(i < 2 ? &file : &zipped), "--key id", &table, OUTPUT_CSV,
                   &out);
        assert_ends_with(&out, road == FROM_FILE ? " 9999\"\n10000,0.5,last\n"
                                                 : " 9999\"\nerror: <stdin>:20002: column 2 "
                                                   "(\"n\"): \"0.5\" is not a whole number\n");
    }
}

static void test_a_late_value_is_not_bent_to_an_inferred_type(void **state UNUSED) {
    struct buffer file CLEANUP(buffer_release) = {0}, out CLEANUP(buffer_release) = {0};
    struct table_def table CLEANUP(table_def_release) = {0};
    put_text(&file, "id,x,ok,text\n");
    for (int i = 0; i < 100; i++) buffer_format(&file, "%d,0.5,true,x%60000d\n", i, i);
    put_text(&file, "007,1,true,\n+4930123456,1,true,\n1,9007199254740993,true,\n1,1,n,\n");
    load_bytes(FROM_PIPE, buffer_slice(&file), "--key id", &table, OUTPUT_CSV, &out);
    put_u8(&out, 0);
    static const char *const causes[] = {"\"007\" would lose", "456\" is not a plain number",
                                         "993\" has more digits", "\"n\" is not true"};
    for (size_t i = 0; i < COUNT_OF(causes); i++)
        assert_non_null(strstr((char *)out.data, causes[i]));
}

static void test_gzip_that_is_cut_short_is_an_error(void **state UNUSED) {
    struct buffer file CLEANUP(buffer_release) = {0}, zipped CLEANUP(buffer_release) = {0},
                       out CLEANUP(buffer_release) = {0};
    struct table_def table CLEANUP(table_def_release) = {0};
    put_long_file(&file);
    put_gzip(&zipped, buffer_slice(&file));
    zipped.size -= 4;
    load_bytes(FROM_PIPE, buffer_slice(&zipped), "--key id", &table, OUTPUT_CSV, &out);
    assert_ends_with(&out, "the gzip data is damaged: it ends early\n");
}

static void test_a_line_past_the_limit_is_refused(void **state UNUSED) {
    static const char *const starts[] = {"id,v\n1,a\n2,", "id,v\n1,a\n2,\"",
                                         "{\"id\":1}\n\n{\"v\":\""};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        struct buffer file CLEANUP(buffer_release) = {0}, out CLEANUP(buffer_release) = {0};
        struct table_def table CLEANUP(table_def_release) = {0};
        assert_ok(ddl_parse("CREATE TABLE t (id INT PRIMARY KEY, v STRING)", &table));
        put_text(&file, starts[i]);
        memset(buffer_extend(&file, 2 * SOURCE_MAX_LINE), 'x', 2 * SOURCE_MAX_LINE);
        load_bytes(FROM_PIPE, buffer_slice(&file), "", &table, OUTPUT_CSV, &out);
        assert_ends_with(&out, "\nerror: <stdin>:3: the line is over the limit of 4 MiB, or a "
                               "quote is never closed\n");
    }
}

static void test_a_table_aligns_text_and_disarms_it(void **state UNUSED) {
    struct table_def table CLEANUP(table_def_release) = {0};
    struct buffer out CLEANUP(buffer_release) = {0};
    const char *file = "id,text,n\n1,日本,5\n20,\"\033[2J\n\u202e\",\n3,\"NULL\",-1.5\n4,,7\n";
    assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
    load_bytes(FROM_FILE, slice_of_text(file), "--key id", &table, OUTPUT_TABLE, &out);
    assert_ends_with(&out, "id  text                      n\n"
                           "--  ---------------------  ----\n"
                           " 1  日本                    5.0\n"
                           "20  \\x1b[2J\\n\\xe2\\x80\\xae  NULL\n"
                           " 3  \"NULL\"                 -1.5\n"
                           " 4  NULL                    7.0\n");
}

int main(void) {
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_csv),
        cmocka_unit_test(test_jsonl),
        cmocka_unit_test(test_inference),
        cmocka_unit_test(test_output_loads_back_as_the_same_rows),
        cmocka_unit_test(test_damaged_files_give_rows_or_placed_errors),
        cmocka_unit_test(test_a_record_is_the_same_wherever_the_window_ends),
        cmocka_unit_test(test_types_come_from_all_of_a_file_but_the_start_of_a_pipe),
        cmocka_unit_test(test_a_late_value_is_not_bent_to_an_inferred_type),
        cmocka_unit_test(test_gzip_that_is_cut_short_is_an_error),
        cmocka_unit_test(test_a_line_past_the_limit_is_refused),
        cmocka_unit_test(test_a_table_aligns_text_and_disarms_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
