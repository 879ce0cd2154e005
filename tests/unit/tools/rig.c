#include "tests/unit/tools/rig.h"

#include <fcntl.h>
#include <math.h>
#include <sys/mman.h>
#include <unistd.h>

#include "model/text/chars.h"
#include "model/text/moment.h"
#include "model/text/value.h"
#include "tools/load/infer.h"
#include "tools/load/input_flags.h"
#include "tools/load/mapping.h"

/* Files */

int memory_file(struct slice bytes) {
    int fd = memfd_create("test", 0);
    assert_ok(output_write(fd, bytes));
    return fd;
}

void memory_file_read(int fd, struct buffer *out) {
    off_t size = lseek(fd, 0, SEEK_END);
    assert_true(size >= 0);
    assert_int_equal(pread(fd, buffer_extend(out, (size_t)size), (size_t)size, 0), size);
    close(fd);
}

/* Scripts */

void put_error(struct buffer *out, struct error *err) {
    if (err) buffer_format(out, "error: %s\n", err->text);
    error_free(err);
}

/* Ends the text at the line that is mark, and gives what follows that line. */
static char *cut_at(char *text, const char *mark) {
    char *found = strstr(text, mark);
    if (!found) FAIL("no %s in: %s", mark, text);
    found[1] = '\0';
    return found + strlen(mark);
}

void script_run(const char *path, script_fn *run) {
    struct buffer script CLEANUP(buffer_release) = {0}, redone CLEANUP(buffer_release) = {0};
    bool rewrite = getenv("PUKU_REWRITE");
    memory_file_read(open(path, O_RDONLY), &script);
    assert_true(script.size > 0);
    put_u8(&script, 0);
    for (char *head = (char *)script.data, *next; *head; head = next) {
        next = cut_at(head, "\n====\n");
        const char *expected = cut_at(head, "\n----\n");
        buffer_format(&redone, "%s----\n", head);
        while (*head == '#' || *head == '\n') head = strchr(head, '\n') + 1;
        char *input = head;
        strsep(&input, "\n");
        if (*input) input[strlen(input) - 1] = '\0';

        struct buffer output CLEANUP(buffer_release) = {0};
        run(head, input, &output);
        buffer_format(&redone, "%.*s====\n", SLICE_ARGS(buffer_slice(&output)));
        if (!rewrite && !slice_equal(buffer_slice(&output), slice_of_text(expected)))
            FAIL("%s: %s\n%s\nexpected:\n%sgot:\n%.*s", path, head, input, expected,
                 SLICE_ARGS(buffer_slice(&output)));
    }
    if (!rewrite) return;
    int fd = open(path, O_WRONLY | O_TRUNC);
    assert_ok(output_write(fd, buffer_slice(&redone)));
    close(fd);
}

/* Loading */

static const struct flag key_flag = {"key", "A,B", .help = ""};
static const struct flag skip_flag = {"skip", .help = ""};
static const struct command load = {.name = "load",
                                    .flags = FLAGS(&key_flag, &skip_flag, INPUT_FLAGS)};

static struct error *print_rows(struct input *input, const struct schema *schema,
                                enum output_format format, struct buffer *out) {
    struct mapping mapping CLEANUP(mapping_release);
    struct buffer errors CLEANUP(buffer_release) = {0};
    TRY(mapping_open(&mapping, input, schema));
    int fd = memory_file((struct slice){0});
    struct output *output = output_open(fd, (struct output_options){.format = format},
                                        schema->columns, schema->column_count);
    struct error *err;
    for (bool found; !(err = input_next(input, &found)) && found;) {
        struct error *bad = mapping_fill_row(&mapping);
        if (bad)
            put_error(&errors, input_at_line(input, input->line, bad));
        else
            assert_ok(output_row(output, mapping.row));
    }
    err = output_close(output, err);
    memory_file_read(fd, out);
    put_bytes(out, buffer_slice(&errors));
    return err;
}

static struct error *load_file(const char *path, struct args *args, struct table_def *table,
                               enum output_format format, struct buffer *out) {
    struct input_options options;
    struct words keys = {0};
    TRY(args_input(args, &options));
    TRY(args_names(args, &key_flag, &keys));
    if (table->schema) {
        keys.items = ARENA_NEW(&args->arena, const char *, table->schema->key_count);
        for (; keys.count < table->schema->key_count; keys.count++)
            keys.items[keys.count] = table->schema->columns[keys.count].name;
    }
    struct input input CLEANUP(input_close);
    TRY(input_open(&input, path, &options, keys.items, keys.count));
    if (!table->schema) {
        TRY(infer_table(&input, keys.items, keys.count, args_text(args, &skip_flag), table, out));
        for (size_t i = 0; i < table->schema->column_count; i++) {
            ddl_print_type(&table->schema->columns[i], out);
            put_u8(out, i + 1 < table->schema->column_count ? ' ' : '\n');
        }
    }
    return print_rows(&input, table->schema, format, out);
}

void load_and_print(const char *path, const char *flags, struct table_def *table,
                    enum output_format format, struct buffer *out) {
    char *copy AUTO_FREE = xstrdup(flags), *words[16] = {0};
    char *rest = *copy ? copy : NULL;
    for (size_t i = 0; rest && i + 1 < COUNT_OF(words); i++) words[i] = strsep(&rest, " ");
    struct args args CLEANUP(args_release);
    assert_ok(args_parse(&args, &load, words));
    put_error(out, load_file(path, &args, table, format, out));
}

/* Chance */

const char *random_text(struct random *random, struct arena *arena) {
    static const char *const pieces[] = {
        "a",       "B",  "7",   " ",    ",",    ";",      "\t",     "|",      "\"",   "'",
        "`",       "\\", "\\n", "\\x4", "\n",   "\r",     "\r\n",   "\033[m", "NA",   "NULL",
        "\\N",     "=",  "--",  "/*",   "é",    "\u00a0", "\ufeff", "\u202e", "日本", "😀",
        "primary", "if", "{",   "sep=", "\x1a", "\x7f",   "-",      "_"};
    const char *text = "";
    for (uint64_t n = random_below(random, 5); n > 0; n--)
        text = arena_format(arena, "%s%s", text, pieces[random_below(random, COUNT_OF(pieces))]);
    return text;
}

struct column random_column(struct random *random, bool key) {
    static const enum type types[] = {TYPE_INT8,   TYPE_INT16,      TYPE_INT32,  TYPE_INT64,
                                      TYPE_STRING, TYPE_VARCHAR,    TYPE_BINARY, TYPE_TIMESTAMP,
                                      TYPE_DATE,   TYPE_DECIMAL128, TYPE_BOOL,   TYPE_FLOAT,
                                      TYPE_DOUBLE};
    struct column column = {.type = types[random_below(random, COUNT_OF(types) - (key ? 3 : 0))],
                            .nullable = !key && !random_one_in(random, 3)};
    if (column.type == TYPE_VARCHAR) column.length = 40;
    if (column.type == TYPE_DECIMAL128) {
        column.precision = 1 + (int)random_below(random, 38);
        column.scale = (int)random_below(random, (uint64_t)column.precision + 1);
        column.type = type_of_decimal((unsigned)column.precision);
    }
    return column;
}

struct cell random_value(struct random *random, const struct column *column, struct arena *arena) {
    if (column->type == TYPE_STRING || column->type == TYPE_VARCHAR)
        return cell_of(slice_of_text(random_text(random, arena)));
    size_t size = physical_width(type_physical(column->type));
    __int128 bits =
        (int64_t)random_next(random) >> (random_one_in(random, 2) ? random_below(random, 64) : 0);
    if (column->type == TYPE_BINARY) size = random_below(random, 6);
    if (column->type == TYPE_BOOL) bits &= 1;
    if (column->type == TYPE_DATE)
        bits = DATE_FIRST_DAY + (int64_t)random_below(random, DATE_LAST_DAY - DATE_FIRST_DAY + 1);
    if (type_is_decimal(column->type)) {
        int sign = bits < 0 ? -1 : 1;
        bits = 0;
        for (uint64_t n = random_below(random, (uint64_t)column->precision + 1); n > 0; n--)
            bits = bits * 10 + sign * (int)random_below(random, 10);
    }
    if (column->type == TYPE_DOUBLE && random_one_in(random, 2))
        memcpy(&bits, &(double){(double)bits / pow(10, (double)random_below(random, 6))}, size);
    struct slice value = slice_of(&bits, size);
    if (value_is_nan(type_physical(column->type), value)) /* Text has just one NaN. */
        value = column->type == TYPE_FLOAT ? slice_of("\0\0\xc0\x7f", 4)
                                           : slice_of("\0\0\0\0\0\0\xf8\x7f", 8);
    return cell_of(arena_copy(arena, value));
}
