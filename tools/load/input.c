#include "tools/load/input.h"

#include <inttypes.h>

#include "model/text/chars.h"
#include "model/text/value.h"
#include "tools/load/jsonl.h"
#include "tools/text/output.h"

enum { DOS_END_OF_FILE = 0x1a, BINARY_PROBE_BYTES = 64 };

struct error *input_at_line(const struct input *input, uint64_t line, struct error *cause) {
    return error_wrap(cause, "%s:%" PRIu64, input->source.name, line);
}

struct error *input_at_column(const struct input *input, uint32_t column, struct error *cause) {
    if (!cause) return NULL;
    struct excerpt name = excerpt(slice_of_text(input->columns.items[column]->name));
    if (input->format == INPUT_JSONL) return error_wrap(cause, "column %s", name.text);
    return error_wrap(cause, "column %u (%s)", column + 1, name.text);
}

/* Columns */

static struct error *add_column(struct input *input, struct slice name) {
    if (text_length(name) < 0 || (name.size && memchr(name.data, 0, name.size)))
        return error_new(ERR_INVALID,
                         "the name %s is not UTF-8; name the file's encoding, as in --encoding "
                         "windows-1252",
                         excerpt(name).text);
    struct input_column *column = ARENA_NEW(&input->arena, struct input_column, 1);
    *column = (struct input_column){.name = arena_text(&input->arena, name),
                                    .index = (uint32_t)input->columns.count,
                                    .spelling = input->options.spelling};
    VEC_PUSH(&input->columns, column);
    if (name.size) input->named_count = input->columns.count;
    return NULL;
}

static struct error *find_json_column(void *arg, struct slice key, uint32_t *index) {
    struct input *input = arg;
    struct input_column *column = map_get(&input->by_key, key);
    if (!column) {
        if (input->columns.count == RECORD_MAX_FIELDS)
            return error_new(ERR_INVALID, "the file has over %d different keys", RECORD_MAX_FIELDS);
        if (key.size > SCHEMA_MAX_NAME) return name_check("key", key);
        TRY(add_column(input, key));
        column = VEC_LAST(&input->columns);
        map_put(&input->by_key, key, column);
    }
    *index = column->index;
    return NULL;
}

/* Opening */

static struct slice skip_blanks(struct slice text) {
    while (text_peek(text) > 0 && strchr(" \t\r\n", text.data[0])) text = text_after(text, 1);
    return text;
}

static struct error *refuse_other_formats(struct slice sample) {
    static const struct {
        const char *magic, *what;
    } formats[] = {{"PK\3\4", "a zip file or a workbook"},
                   {"\xd0\xcf\x11\xe0", "a workbook"},
                   {"PAR1\x15", "Parquet"},
                   {"\x28\xb5\x2f\xfd", "zstd data"},
                   {"\3757zXZ", "xz data"},
                   {"BZh91AY", "bzip2 data"}};
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (text_take(&sample, formats[i].magic))
            return error_new(ERR_INVALID,
                             "this is %s; load reads CSV and JSON Lines, plain or gzip",
                             formats[i].what);
    for (size_t i = 0; i < MIN(sample.size, BINARY_PROBE_BYTES) && sample.data[i] != '\n'; i++)
        if (!sample.data[i])
            return error_new(ERR_INVALID, "this is not UTF-8 text; if it is UTF-16 with no "
                                          "byte-order mark, pass --encoding utf-16le or utf-16be");
    return NULL;
}

static bool is_comment(struct slice line) {
    line = skip_blanks(line);
    return text_take(&line, "#") || text_take(&line, "//");
}

/* A CSV header may start with # too, so what follows comments must be more plainly JSON. */
static bool is_json_after_comments(struct slice sample) {
    while (is_comment(sample)) {
        size_t length, size;
        sample = skip_blanks(sample);
        if (!line_find(sample, true, &length, &size)) return false;
        sample = text_after(sample, size);
    }
    sample = skip_blanks(sample);
    return text_take_byte(&sample, '{') && text_peek(skip_blanks(sample)) == '"';
}

static struct error *detect_format(struct input *input, struct slice sample) {
    sample = skip_blanks(sample);
    if (input->format != INPUT_DETECT) return NULL;
    bool is_json = text_peek(sample) == '{' || is_json_after_comments(sample);
    input->format = is_json ? INPUT_JSONL : INPUT_CSV;
    if (text_take_byte(&sample, '[') && text_peek(skip_blanks(sample)) == '{')
        return error_new(ERR_INVALID, "this is a JSON array; jq -c '.[]' turns it into JSON Lines");
    return NULL;
}

static struct error *too_long(void) {
    return error_new(ERR_INVALID,
                     "the line is over the limit of %d MiB, or a quote is never closed",
                     SOURCE_MAX_LINE >> 20);
}

static struct error *read_header(struct input *input, const char *const *keys, size_t key_count) {
    struct slice sample = source_window(&input->source);
    bool ended = input->source.ended;
    size_t length, size;
    if (!line_find(sample, ended, &length, &size) || length > SOURCE_MAX_LINE) return too_long();
    TRY(csv_find_header(sample, ended, input->options.delimiter, input->options.header_line, keys,
                        key_count, &input->layout));
    struct slice text = text_after(sample, input->layout.header_offset);
    CHECK(csv_split(text, ended, input->layout.dialect, &input->record));
    VEC_EACH (field, &input->record.fields) {
        input->quotes_all |= field->kind == FIELD_QUOTED && !csv_needs_quotes(field->text);
        TRY(add_column(input, field->kind == FIELD_BARE ? text_trim(field->text) : field->text));
    }
    input->header_size = input->record.size;
    input->header_lines = input->record.line_count;
    text.size = input->header_size;
    while (text_take_end(&text, "\n") || text_take_end(&text, "\r")) {
    }
    input->header = arena_copy(&input->arena, text);
    return NULL;
}

static struct error *find_layout(struct input *input, const char *const *keys, size_t key_count) {
    const struct input_options *options = &input->options;
    struct slice sample = source_window(&input->source);
    TRY(refuse_other_formats(sample));
    TRY(detect_format(input, sample));
    if (input->format == INPUT_JSONL) {
        input->jsonl = jsonl_new(find_json_column, input);
    } else if (options->name_count) {
        input->layout =
            csv_find_rows(sample, input->source.ended, options->delimiter, options->name_count);
        for (size_t i = 0; i < options->name_count; i++)
            TRY(add_column(input, slice_of_text(options->names[i])));
    } else if (skip_blanks(sample).size || !input->source.ended) {
        TRY(read_header(input, keys, key_count));
    }
    return NULL;
}

struct error *input_open(struct input *input, const char *path, const struct input_options *options,
                         const char *const *keys, size_t key_count) {
    *input = (struct input){.options = *options,
                            .format = options->format,
                            .layout = {.dialect.delimiter = ',', .header_line = 1}};
    struct error *err = source_open(&input->source, path, options->encoding);
    if (!err) err = find_layout(input, keys, key_count);
    return err ? error_wrap(err, "%s", input->source.name) : input_rewind(input, true);
}

void input_close(struct input *input) {
    source_close(&input->source);
    record_release(&input->record);
    jsonl_free(input->jsonl);
    map_release(&input->by_key);
    VEC_RELEASE(&input->columns);
    arena_release(&input->arena);
}

struct error *input_rewind(struct input *input, bool sampling) {
    struct source *source = &input->source;
    TRY(error_wrap(source_rewind(source, sampling), "%s", source->name));
    size_t start = input->layout.header_offset + input->header_size;
    if (start > source_window(source).size)
        return error_new(ERR_IO, "%s changed while it was being read", source->name);
    source_consume(source, start);
    input->next_line = input->layout.header_line + input->header_lines;
    input->repeated_headers = 0;
    return NULL;
}

/* Records */

/* "","" is an empty row only from a program that quotes everything. Otherwise it is two values. */
static bool is_blank(const struct input *input) {
    VEC_EACH (field, &input->record.fields) {
        struct slice text = field->text;
        if (field->kind == FIELD_BARE)
            text = text_trim(text);
        else if (!input->quotes_all)
            return false;
        if (field->kind == FIELD_BARE) text_take_byte(&text, DOS_END_OF_FILE);
        if (text.size) return false;
    }
    return !input->record.fault;
}

/* Files that were joined end to end each bring their header. */
static bool repeats_header(const struct input *input, struct slice text) {
    text_take(&text, "\ufeff");
    size_t size = input->header.size;
    return size && text.size >= size && memcmp(text.data, input->header.data, size) == 0 &&
           (text.size == size || text.data[size] == '\n' || text.data[size] == '\r');
}

/* Empty fields past the last name, as a delimiter at the end of each line makes, are dropped. */
static struct error *check_field_count(struct input *input) {
    struct record *record = &input->record;
    size_t count = record->fields.count;
    while (record->fields.count > input->named_count &&
           !text_trim(VEC_LAST(&record->fields).text).size)
        record->fields.count--;
    if (record->fields.count >= input->named_count && record->fields.count <= input->columns.count)
        return NULL;
    if (count > input->columns.count)
        return error_new(ERR_INVALID,
                         "column %zu: the line has %zu fields, and there are only %zu columns",
                         input->columns.count + 1, count, input->columns.count);
    return input_at_column(input, (uint32_t)count,
                           error_new(ERR_INVALID,
                                     "the line ends before it, after %zu of %zu fields", count,
                                     input->named_count));
}

static struct error *split_next(struct input *input, struct slice *text, bool *found) {
    struct source *source = &input->source;
    for (;;) {
        *text = source_window(source);
        *found =
            text->size &&
            (input->jsonl ? jsonl_split(input->jsonl, *text, source->ended, &input->record)
                          : csv_split(*text, source->ended, input->layout.dialect, &input->record));
        if (*found) text->size = input->record.size;
        if (text->size > SOURCE_MAX_LINE) return too_long();
        if (*found || source->ended || source->sampling) return NULL;
        TRY(source_extend(source));
    }
}

struct error *input_next(struct input *input, bool *found) {
    struct record *record = &input->record;
    for (;;) {
        struct slice text;
        input->line = input->next_line;
        struct error *err = split_next(input, &text, found);
        if (err || !*found) return input_at_line(input, input->line, err);
        source_consume(&input->source, record->size);
        input->next_line += record->line_count;
        if (repeats_header(input, text))
            input->repeated_headers++;
        else if (!is_blank(input) && !(input->jsonl && is_comment(text)))
            break;
    }
    if (!input->jsonl && !record->fault) record->fault = check_field_count(input);
    return NULL;
}

/* Spellings */

bool input_favors_point(const struct input *input) {
    return input->jsonl || input->layout.dialect.delimiter == ',';
}

void input_assume_point(struct input *input) {
    if (!input_favors_point(input)) return;
    VEC_EACH (column, &input->columns)
        if ((*column)->spelling.mark.shown & MARK_COMMA) return;
    VEC_EACH (column, &input->columns) {
        struct habit *mark = &(*column)->spelling.mark;
        if (!mark->shown) *mark = (struct habit){.shown = MARK_POINT, .assumed = true};
    }
}

static bool is_null_word(const struct input_options *options, struct slice text) {
    for (size_t i = 0; i < options->null_count; i++)
        if (slice_equal(text, slice_of_text(options->nulls[i]))) return true;
    return !options->null_count && text_means_null(text);
}

/* For files that quote everything, a word may be given with its quotes: --null '""'. */
static bool is_quoted_null_word(const struct input_options *options, struct slice text) {
    for (size_t i = 0; i < options->null_count; i++) {
        struct slice word = slice_of_text(options->nulls[i]);
        if (text_take(&word, "\"") && text_take_end(&word, "\"") && slice_equal(text, word))
            return true;
    }
    return false;
}

bool input_is_null(const struct input *input, const struct field *field, bool as_text) {
    static const char *const other_words[] = {"na", "n/a", "null", "none", "nil", "<na>", "nat"};
    const struct input_options *options = &input->options;
    if (field->kind == FIELD_NULL) return true;
    if (field->kind == FIELD_QUOTED && is_quoted_null_word(options, field->text)) return true;
    if (as_text) return field->kind == FIELD_BARE && is_null_word(options, field->text);
    if (field->kind == FIELD_NUMBER) return false;
    if (!options->null_count && is_digit(text_peek(field->text))) return false;
    struct slice text = text_trim(field->text);
    return !text.size || is_null_word(options, text) ||
           (!options->null_count && text_index(text, other_words, COUNT_OF(other_words)) >= 0);
}
