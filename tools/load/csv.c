#include "tools/load/csv.h"

#include "model/text/chars.h"

enum { HEADER_SEARCH_LINES = 100 };

static const uint8_t usual_delimiters[] = {',', ';', '\t', '|'};

/* Splitting */

enum step { STEP_DONE, STEP_UNCLOSED, STEP_STRAY_TEXT };

static void skip_spaces(struct slice *text, uint8_t delimiter) {
    while (delimiter != ' ' && text_take_byte(text, ' ')) {
    }
}

static bool ends_field(int c, uint8_t delimiter) {
    return c == delimiter || c == '\n' || c == '\r' || c < 0;
}

static struct slice take_bare(struct slice *text, uint8_t delimiter) {
    size_t size = 0;
    while (size < text->size && !ends_field(text->data[size], delimiter)) size++;
    struct slice field = slice_of(text->data, size);
    *text = text_after(*text, size);
    return field;
}

static struct slice undouble_quotes(struct slice text, struct arena *arena) {
    uint8_t *plain = arena_alloc(arena, text.size);
    size_t size = 0;
    for (size_t i = 0; i < text.size; i += text.data[i] == '"' ? 2 : 1)
        plain[size++] = text.data[i];
    return slice_of(plain, size);
}

static size_t count_line_breaks(struct slice text) {
    size_t count = 0;
    for (size_t i = 0; i < text.size; i++)
        count += text.data[i] == '\r' || (text.data[i] == '\n' && (!i || text.data[i - 1] != '\r'));
    return count;
}

/* text starts after the opening quote. */
static enum step take_quoted(struct slice *text, uint8_t delimiter, struct record *record,
                             struct slice *field) {
    const uint8_t *start = text->data, *quote;
    bool doubled = false;
    for (;; doubled = true) {
        quote = memchr(text->data, '"', text->size);
        if (!quote) return STEP_UNCLOSED;
        *text = text_after(*text, (size_t)(quote + 1 - text->data));
        if (!text_take_byte(text, '"')) break;
    }
    *field = slice_of(start, (size_t)(quote - start));
    record->line_count += count_line_breaks(*field);
    if (doubled) *field = undouble_quotes(*field, &record->arena);
    skip_spaces(text, delimiter);
    return ends_field(text_peek(*text), delimiter) ? STEP_DONE : STEP_STRAY_TEXT;
}

/* ="00123" is how exports keep a spreadsheet from dropping the zeros. */
static void unwrap_formula(struct field *field) {
    struct slice inside = field->text;
    if (text_take(&inside, "=\"") && text_take_end(&inside, "\"") &&
        !memchr(inside.data, '"', inside.size))
        *field = (struct field){inside, FIELD_QUOTED, field->column};
}

static enum step take_fields(struct slice *text, struct csv_dialect dialect,
                             struct record *record) {
    do {
        struct field field = {.column = (uint32_t)record->fields.count};
        if (dialect.padded) skip_spaces(text, dialect.delimiter);
        if (text_take_byte(text, '"')) {
            field.kind = FIELD_QUOTED;
            enum step step = take_quoted(text, dialect.delimiter, record, &field.text);
            if (step != STEP_DONE) return step;
        } else {
            field.text = take_bare(text, dialect.delimiter);
            if (dialect.padded) field.text = text_trim(field.text);
            if (text_peek(field.text) == '=') unwrap_formula(&field);
        }
        if (record->fields.count < RECORD_MAX_FIELDS)
            VEC_PUSH(&record->fields, field);
        else if (!record->fault)
            record->fault =
                error_new(ERR_INVALID, "the line has over %d fields", RECORD_MAX_FIELDS);
    } while (text_take_byte(text, (char)dialect.delimiter));
    return STEP_DONE;
}

bool csv_split(struct slice text, bool ended, struct csv_dialect dialect, struct record *record) {
    record_clear(record);
    struct slice rest = text;
    enum step step = take_fields(&rest, dialect, record);
    if (step == STEP_UNCLOSED && !ended) return false;
    if (step != STEP_DONE) {
        /* A stray quote must not swallow the lines below it, so only its own is given up. */
        error_free(record->fault);
        record->fault = error_new(ERR_INVALID, "column %zu: %s", record->fields.count + 1,
                                  step == STEP_UNCLOSED
                                      ? "its quote is never closed"
                                      : "text follows the closing quote; write a quote inside "
                                        "quotes as \"\"");
        record->line_count = 1;
        rest = text;
    }
    size_t length, size;
    if (!line_find(rest, ended, &length, &size)) return false;
    record->size = text.size - rest.size + size;
    return true;
}

/* Layout */

static int take_name_byte(struct slice *name) {
    while (name->size) {
        if (text_take(name, "\u00a0")) continue;
        uint8_t c = name->data[0];
        *name = text_after(*name, 1);
        if (c > ' ' && c != '_' && c != '-') return to_lower(c);
    }
    return -1;
}

bool names_alike(struct slice a, struct slice b) {
    for (int c = 0; c >= 0;)
        if ((c = take_name_byte(&a)) != take_name_byte(&b)) return false;
    return true;
}

/* Takes Excel's "sep=;" if it comes next, and gives its delimiter, or 0. */
static uint8_t take_sep_line(struct slice *text, bool ended) {
    size_t length, size;
    if (!line_find(*text, ended, &length, &size)) return 0;
    struct slice line = slice_of(text->data, length);
    if (text_take_byte(&line, '"') && !text_take_end(&line, "\"")) return 0;
    if (line.size != 5 || !text_is(slice_of(line.data, 4), "sep=")) return 0;
    *text = text_after(*text, size);
    return line.data[4];
}

/* Starts a layout, and leaves in text what follows any "sep=" line. */
static struct csv_layout begin_layout(struct slice *text, bool ended, uint8_t delimiter) {
    size_t size = text->size;
    uint8_t declared = take_sep_line(text, ended);
    return (struct csv_layout){.dialect.delimiter = delimiter ? delimiter : declared,
                               .header_offset = size - text->size,
                               .header_line = declared ? 2 : 1};
}

static bool is_padded(struct slice text, bool ended, uint8_t delimiter, struct record *record) {
    csv_split(text, ended, (struct csv_dialect){.delimiter = delimiter}, record);
    bool before = true, after = true;
    for (size_t i = 1; i < record->fields.count; i++) {
        struct field left = record->fields.items[i - 1], right = record->fields.items[i];
        before &= right.kind == FIELD_BARE && text_peek(right.text) == ' ';
        after &= left.kind == FIELD_BARE && text_take_end(&left.text, " ");
    }
    return record->fields.count > 1 && (before || after);
}

/* How well one line would do as the header. */
struct candidate {
    struct csv_layout layout;
    size_t keys_named, field_count, filled_count;
    bool has_label; /* A field such as "Filter:". */
    const char *missing_key;
};

static bool names_column(const struct record *record, const char *name) {
    VEC_EACH (field, &record->fields)
        if (names_alike(field->text, slice_of_text(name))) return true;
    return false;
}

static struct candidate try_line(struct slice text, bool ended, struct csv_layout layout,
                                 const char *const *keys, size_t key_count) {
    struct record record CLEANUP(record_release) = {0};
    struct candidate best = {.layout = layout, .missing_key = keys[0]};
    uint8_t given = layout.dialect.delimiter;
    for (size_t d = 0; d < (given ? 1 : COUNT_OF(usual_delimiters)); d++) {
        layout.dialect = (struct csv_dialect){given ? given : usual_delimiters[d], .padded = true};
        if (!csv_split(text, ended, layout.dialect, &record) || record.fault) continue;
        struct candidate tried = {.layout = layout, .field_count = record.fields.count};
        VEC_EACH (field, &record.fields) {
            struct slice name = field->text;
            tried.filled_count += name.size > 0;
            tried.has_label |= text_take_end(&name, ":");
        }
        for (size_t k = key_count; k-- > 0;) {
            if (names_column(&record, keys[k]))
                tried.keys_named++;
            else
                tried.missing_key = keys[k];
        }
        if (tried.keys_named > best.keys_named ||
            (tried.keys_named == best.keys_named && tried.field_count > best.field_count))
            best = tried;
    }
    if (!best.missing_key)
        best.layout.dialect.padded = is_padded(text, ended, best.layout.dialect.delimiter, &record);
    return best;
}

static bool says_something(struct slice line) {
    for (size_t i = 0; i < line.size; i++)
        if (line.data[i] > ' ' && !strchr(",;|\"", line.data[i])) return true;
    return false;
}

/* A title may name the keys too, and so may a row. A later line that does is a rival if it follows
 * a gap or is fuller, or if the first has a label. text starts at the first. */
static struct error *check_for_rival(struct slice text, bool ended, struct csv_layout layout,
                                     struct candidate first, const char *const *keys,
                                     size_t key_count) {
    struct record record CLEANUP(record_release) = {0};
    struct slice first_line = {0};
    bool after_gap = false;
    size_t length, size;
    while (text.size && layout.header_line <= HEADER_SEARCH_LINES &&
           csv_split(text, ended, first.layout.dialect, &record) &&
           line_find(text, ended, &length, &size)) {
        struct slice line = slice_of(text.data, length);
        text_take(&line, "\ufeff");
        if (layout.header_line == first.layout.header_line) first_line = line;
        struct candidate tried = try_line(text, ended, layout, keys, key_count);
        if (!tried.missing_key && !slice_equal(line, first_line) &&
            (after_gap || first.has_label || tried.filled_count > first.filled_count))
            return error_new(ERR_INVALID,
                             "the header may be line %zu, %s, or line %zu, %s; choose with "
                             "--header-line %zu or --header-line %zu",
                             first.layout.header_line, excerpt(first_line).text, layout.header_line,
                             excerpt(line).text, first.layout.header_line, layout.header_line);
        after_gap = !says_something(line);
        text = text_after(text, record.size);
        layout.header_line += record.line_count;
    }
    return NULL;
}

struct error *csv_find_header(struct slice sample, bool ended, uint8_t delimiter,
                              uint64_t header_line, const char *const *keys, size_t key_count,
                              struct csv_layout *out) {
    struct slice text = sample, closest_line = {0};
    struct csv_layout layout = begin_layout(&text, ended, delimiter);
    struct candidate closest = {.layout = layout, .missing_key = keys[0]};
    size_t length, size, last_line = header_line ? header_line : HEADER_SEARCH_LINES;
    while (text.size && layout.header_line <= last_line && line_find(text, ended, &length, &size)) {
        struct slice line = slice_of(text.data, length);
        struct candidate tried = {.missing_key = keys[0]};
        if (layout.header_line >= header_line)
            tried = try_line(text, ended, layout, keys, key_count);
        if (!tried.missing_key) {
            *out = tried.layout;
            return header_line ? NULL
                               : check_for_rival(text, ended, layout, tried, keys, key_count);
        }
        if (tried.keys_named > closest.keys_named ||
            (closest.field_count < 2 && tried.field_count > closest.field_count)) {
            closest = tried;
            closest_line = line;
        }
        text = text_after(text, size);
        layout.header_offset += size;
        layout.header_line++;
        layout.title_lines += says_something(line);
    }
    if (header_line && !closest.field_count)
        return error_new(ERR_INVALID, "found no header at line %zu", last_line);
    return error_new(ERR_INVALID,
                     "found no header that names the key column %s; line %zu is %s. Pass --columns "
                     "if the file has no header, or --delimiter if it is not , ; | or tab",
                     excerpt(slice_of_text(closest.missing_key)).text, closest.layout.header_line,
                     excerpt(closest_line).text);
}

struct csv_layout csv_find_rows(struct slice sample, bool ended, uint8_t delimiter,
                                size_t field_count) {
    struct record record CLEANUP(record_release) = {0};
    struct csv_layout layout = begin_layout(&sample, ended, delimiter);
    while (text_take_byte(&sample, '\r') || text_take_byte(&sample, '\n')) {
    }
    for (size_t d = 0; !layout.dialect.delimiter && d < COUNT_OF(usual_delimiters); d++) {
        struct csv_dialect dialect = {.delimiter = usual_delimiters[d]};
        if (csv_split(sample, ended, dialect, &record) && record.fields.count == field_count)
            layout.dialect = dialect;
    }
    if (!layout.dialect.delimiter) layout.dialect.delimiter = ',';
    return layout;
}
