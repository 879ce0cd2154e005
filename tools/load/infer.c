#include "tools/load/infer.h"

#include <inttypes.h>

#include "model/text/chars.h"
#include "model/text/moment.h"
#include "model/text/number.h"
#include "model/text/value.h"
#include "tools/load/mapping.h"
#include "tools/load/progress.h"

enum { HASH_BUCKETS = 6, INT64_DIGITS = 19, FEW_TEXTS = 10 };

enum shape { SHAPE_BOOL = 1, SHAPE_NUMBER = 2, SHAPE_MOMENT = 4, SHAPE_TEXT = 8 };

struct witness {
    const char *text; /* NULL until there is one. */
    uint64_t line;
};

/* What one column's values have needed so far. */
struct profile {
    unsigned shapes;
    int whole_digits, fraction_digits;
    bool beyond_int64, beyond_double, has_infinity, has_time;
    bool has_plain_sign;
    uint64_t typed_count, text_count; /* Counted only while the texts are few. */
    uint64_t near_miss_count;
    struct witness first_text, first_fraction;
    struct witness near_miss;  /* The first text that is almost a number or a time, */
    const char *near_miss_why; /* and what it lacks. */
    struct witness rounded;    /* The first value such as 1.23457E+15. */
    struct witness doubt;      /* The first value whose reading hung on the column's spelling. */
};

struct survey {
    struct input *input;
    VEC(struct profile) profiles;
    bool has_rows;
    struct error *first_fault;
    struct buffer *notes;
    struct arena arena;
};

/* Values */

static void keep_first(struct survey *survey, struct witness *witness, struct slice text) {
    if (!witness->text)
        *witness = (struct witness){arena_text(&survey->arena, text), survey->input->line};
}

static void note_near_miss(struct survey *survey, struct profile *profile, struct slice text,
                           const char *why) {
    if (!profile->near_miss_count++) profile->near_miss_why = why;
    keep_first(survey, &profile->near_miss, text);
}

static const char *why_not_a_number(const struct number *number, enum reading reading,
                                    const struct spelling *spelling) {
    if (reading == READ_CONTRARY && spelling->mark.given)
        return "which goes against --decimal-mark";
    if (number->leading_zero && !spelling->drop_leading_zeros)
        return "and a number would lose its leading zeros";
    return NULL;
}

static const char *why_not_a_moment(const struct moment *moment, enum reading reading) {
    if (reading == READ_SHORT_YEAR) return "and a date needs all four digits of its year";
    if (moment->too_fine) return "and a TIMESTAMP holds nothing below a microsecond";
    if (moment->day < DATE_FIRST_DAY || moment->day > DATE_LAST_DAY)
        return "which is outside the years 1 to 9999";
    return NULL;
}

static bool fits_int64(const struct number *number) {
    int digits = number_whole_digits(number);
    if (digits != INT64_DIGITS || number->exponent) return digits < INT64_DIGITS;
    __int128 value = number_scaled(number, 0);
    return value == (int64_t)value;
}

static bool note_number(struct survey *survey, struct profile *profile, struct slice text,
                        struct spelling *spelling) {
    struct number number;
    enum reading reading = number_read(text, &spelling->mark, &number);
    if (reading == READ_MALFORMED || number.ornate) return false;
    const char *why = why_not_a_number(&number, reading, spelling);
    if (why) {
        note_near_miss(survey, profile, text, why);
        return false;
    }
    if (reading != READ_OK || (spelling->mark.shown == MARK_COMMA && number.exponent < 0))
        keep_first(survey, &profile->doubt, text);
    int whole_digits = reading == READ_AMBIGUOUS ? number.count : number_whole_digits(&number);
    int fraction_digits = number_fraction_digits(&number);
    profile->whole_digits = MAX(profile->whole_digits, whole_digits);
    profile->fraction_digits = MAX(profile->fraction_digits, fraction_digits);
    profile->has_plain_sign |= !number.bookkeepers_sign;
    if (number.exponent || number.scientific) keep_first(survey, &profile->first_fraction, text);
    profile->beyond_int64 |= !fits_int64(&number);
    profile->beyond_double |= !profile->beyond_double && !number_fits_double(&number);
    return true;
}

static bool note_moment(struct survey *survey, struct profile *profile, struct slice text,
                        struct spelling *spelling) {
    struct moment moment;
    enum reading reading = moment_read(text, &spelling->order, &moment);
    if (reading == READ_MALFORMED) return false;
    const char *why = why_not_a_moment(&moment, reading);
    if (why) {
        note_near_miss(survey, profile, text, why);
        return false;
    }
    if (reading != READ_OK) keep_first(survey, &profile->doubt, text);
    profile->has_time |= moment.has_time;
    return true;
}

/* Gives 0 for a value that fits any type. */
static unsigned note_field(struct survey *survey, const struct field *field) {
    struct profile *profile = &survey->profiles.items[field->column];
    struct spelling *spelling = &survey->input->columns.items[field->column]->spelling;
    struct slice text = text_trim(field->text);
    double special;
    if (input_is_null(survey->input, field, false)) return 0;
    if (field->kind == FIELD_NUMBER)
        return note_number(survey, profile, text, &SPELLING_OF_PROGRAMS) ? SHAPE_NUMBER
                                                                         : SHAPE_TEXT;
    if (number_read_special(text, &special)) {
        profile->has_infinity |= !text_is(text, "nan");
        return 0;
    }
    if (field->kind != FIELD_STRING) { /* JSON has said that "12" is text. */
        if (text_is(text, "true") || text_is(text, "false")) return SHAPE_BOOL;
        if (note_number(survey, profile, text, spelling)) return SHAPE_NUMBER;
    }
    bool all_digits = true; /* 20240131 may be a date, but nothing says so. */
    for (size_t i = 0; i < text.size && all_digits; i++) all_digits = is_digit(text.data[i]);
    return !all_digits && note_moment(survey, profile, text, spelling) ? SHAPE_MOMENT : SHAPE_TEXT;
}

static void profile_field(struct survey *survey, const struct field *field) {
    CHECK(field->column < survey->profiles.count);
    struct profile *profile = &survey->profiles.items[field->column];
    if (number_looks_rounded(field->text)) keep_first(survey, &profile->rounded, field->text);
    if (profile->text_count > FEW_TEXTS) return;
    unsigned shape = note_field(survey, field);
    profile->shapes |= shape;
    profile->typed_count += shape && shape != SHAPE_TEXT;
    if (shape == SHAPE_TEXT && !profile->text_count++)
        keep_first(survey, &profile->first_text, field->text);
}

/* In the wrong encoding a number may look like text, so no type could be trusted. */
static struct error *profile_record(struct survey *survey) {
    const struct input *input = survey->input;
    if (input->record.fault) {
        if (!survey->first_fault)
            survey->first_fault =
                input_at_line(input, input->line, error_copy(input->record.fault));
        return NULL;
    }
    survey->has_rows = true;
    VEC_EACH (field, &input->record.fields) {
        if (input->columns.items[field->column]->name[0] && text_length(field->text) < 0)
            return input_at_line(
                input, input->line,
                input_at_column(input, field->column, value_not_utf8(field->text)));
        profile_field(survey, field);
    }
    return NULL;
}

static bool is_text(const struct profile *profile) {
    if (profile->shapes == SHAPE_NUMBER) return !profile->has_plain_sign; /* (1), (2), (3) */
    return profile->has_infinity ||
           (profile->shapes != SHAPE_BOOL && profile->shapes != SHAPE_MOMENT);
}

static struct error *survey_file(struct survey *survey, bool sampling) {
    struct input *input = survey->input;
    TRY(input_rewind(input, sampling));
    survey->profiles.count = 0;
    struct progress progress CLEANUP(progress_clear) =
        sampling ? (struct progress){0} : progress_start("finding types");
    for (bool found = true; found;) {
        TRY(input_next(input, &found));
        while (survey->profiles.count < input->columns.count)
            VEC_PUSH(&survey->profiles, (struct profile){0});
        if (found) TRY(profile_record(survey));
        progress_step(&progress, &input->source);
    }
    /* That a column of text holds 1.5 or 31/01/2024 says nothing about the others. */
    for (size_t i = 0; i < survey->profiles.count; i++)
        if (is_text(&survey->profiles.items[i]))
            input->columns.items[i]->spelling = input->options.spelling;
    input_assume_point(input);
    return NULL;
}

/* Columns */

static void choose_number_type(const struct profile *profile, bool key, struct column *column) {
    bool whole = !profile->first_fraction.text && !profile->has_infinity;
    if (whole && !profile->beyond_int64) {
        column->type = TYPE_INT64;
    } else if (!whole && key) {
        column->type = TYPE_STRING; /* 1.1 and 1.10 may be two keys. */
    } else if (!whole && !profile->beyond_double) {
        column->type = TYPE_DOUBLE;
    } else if (!profile->has_infinity &&
               profile->whole_digits + profile->fraction_digits <= DECIMAL_MAX_DIGITS) {
        column->type = TYPE_DECIMAL128;
        column->precision = DECIMAL_MAX_DIGITS;
        column->scale = profile->fraction_digits;
    }
}

/* A doubt stands unless later values have settled it. */
static struct error *check_doubt(const struct input *input, const struct profile *profile,
                                 const struct column *column, struct spelling spelling) {
    struct slice text = slice_of_text(profile->doubt.text), value;
    struct buffer room CLEANUP(buffer_release) = {0};
    TRY(value_parse(column, text, &spelling, &room, &value));
    if (type_is_time(column->type) || spelling.mark.given || spelling.mark.shown != MARK_COMMA ||
        !input_favors_point(input))
        return NULL;
    return error_new(ERR_INVALID,
                     "%s may be a number or a list; pass --decimal-mark , for a number or "
                     "--decimal-mark . for text",
                     excerpt(text).text);
}

static void add_note(const struct survey *survey, const struct column *column, const char *claim,
                     struct witness witness, const char *why) {
    buffer_format(survey->notes, "-- %s %s line %" PRIu64 " has %s%s%s\n",
                  excerpt(slice_of_text(column->name)).text, claim, witness.line,
                  excerpt(slice_of_text(witness.text)).text, why ? ", " : "", why ? why : "");
}

/* For a column that a person would expect to have another type. */
static void explain_string(const struct survey *survey, const struct profile *profile, bool key,
                           const struct column *column) {
    const char *claim = "is STRING because";
    if (2 * profile->near_miss_count > profile->text_count)
        add_note(survey, column, claim, profile->near_miss, profile->near_miss_why);
    else if (profile->text_count && profile->text_count <= FEW_TEXTS &&
             profile->text_count < profile->typed_count)
        add_note(survey, column, claim, profile->first_text, NULL);
    else if (key && profile->shapes == SHAPE_NUMBER && profile->first_fraction.text)
        add_note(survey, column, claim, profile->first_fraction,
                 "and a key with a fraction is kept as written: 1 and 1.0 are two keys");
}

static void choose_type(const struct profile *profile, bool key, struct column *column) {
    if (is_text(profile)) return;
    if (profile->shapes == SHAPE_NUMBER) choose_number_type(profile, key, column);
    if (profile->shapes == SHAPE_MOMENT)
        column->type = profile->has_time ? TYPE_TIMESTAMP : TYPE_DATE;
    if (profile->shapes == SHAPE_BOOL && !key) column->type = TYPE_BOOL;
}

static struct error *refuse_rounded_key(const struct input *input, uint32_t index,
                                        struct witness rounded) {
    struct error *err = error_new(
        ERR_INVALID,
        "%s may have been rounded by a spreadsheet, which makes different keys the same; export "
        "all of its digits, or create the table first to keep it as text",
        excerpt(slice_of_text(rounded.text)).text);
    return input_at_line(input, rounded.line, input_at_column(input, index, err));
}

static struct error *choose_column(const struct survey *survey, uint32_t index, bool key,
                                   struct column *column) {
    const struct input *input = survey->input;
    const struct profile *profile = &survey->profiles.items[index];
    struct input_column *source = input->columns.items[index];
    if (key && profile->rounded.text) return refuse_rounded_key(input, index, profile->rounded);
    *column = (struct column){.name = source->name, .type = TYPE_STRING, .nullable = !key};
    choose_type(profile, key, column);
    source->spelling.inferred = true;
    if (column->type == TYPE_STRING) explain_string(survey, profile, key, column);
    if (profile->rounded.text)
        add_note(survey, column, "may have lost digits:", profile->rounded,
                 "as a spreadsheet rounds a long number");
    if (!profile->doubt.text || column->type == TYPE_STRING) return NULL;
    struct error *err = check_doubt(input, profile, column, source->spelling);
    return input_at_line(input, profile->doubt.line, input_at_column(input, index, err));
}

static struct error *find_key(const struct input *input, const char *key, uint32_t *index) {
    bool found = false;
    VEC_EACH (column, &input->columns) {
        const char *name = (*column)->name;
        if (strcmp(name, key) == 0 ||
            (!found && names_alike(slice_of_text(name), slice_of_text(key)))) {
            *index = (*column)->index;
            found = true;
        }
    }
    if (found) return NULL;
    return error_new(ERR_INVALID, "%s has no column %s for the key", input->source.name,
                     excerpt(slice_of_text(key)).text);
}

static struct error *no_good_row(const struct error *first_fault) {
    return error_new(ERR_INVALID,
                     "%s\nNo table was created: there is no good row to take the types from.",
                     first_fault->text);
}

static struct error *choose_schema(struct survey *survey, const char *const *keys, size_t key_count,
                                   struct schema **out) {
    const struct input *input = survey->input;
    if (!survey->has_rows && survey->first_fault) return no_good_row(survey->first_fault);
    if (!survey->has_rows)
        return error_new(ERR_INVALID, "%s has no row to take the types from", input->source.name);
    struct column *columns =
        ARENA_NEW(&survey->arena, struct column, input->columns.count + key_count);
    bool *is_key = ARENA_NEW(&survey->arena, bool, input->columns.count + 1);
    size_t count = 0;
    for (; count < key_count; count++) {
        uint32_t index = 0;
        TRY(find_key(input, keys[count], &index));
        TRY(choose_column(survey, index, true, &columns[count]));
        is_key[index] = true;
    }
    for (uint32_t i = 0; i < input->columns.count; i++) {
        if (is_key[i]) continue;
        if (input->columns.items[i]->name[0])
            TRY(choose_column(survey, i, false, &columns[count++]));
        else if (survey->profiles.items[i].shapes && !input->options.skip_unknown)
            return error_new(ERR_INVALID,
                             "%s: column %u has values but no name (--skip-unknown leaves it out)",
                             input->source.name, i + 1);
    }
    for (size_t i = 0; i < count; i++) columns[i].id = (uint32_t)i;
    return error_wrap(schema_new(columns, count, key_count, out), "%s", input->source.name);
}

/* Reads the rows as the load will, so that one that is sure to fail leaves no table behind. */
static struct error *rehearse(struct input *input, const struct schema *schema,
                              bool skip_bad_lines) {
    struct mapping mapping CLEANUP(mapping_release);
    TRY(mapping_open(&mapping, input, schema));
    TRY(input_rewind(input, !input->source.size));
    struct progress progress CLEANUP(progress_clear) =
        input->source.size ? progress_start("checking") : (struct progress){0};
    struct error *first_bad = NULL, *err = NULL;
    bool any_good = false, found = true;
    while (!(any_good && (first_bad || skip_bad_lines))) {
        err = input_next(input, &found);
        if (err || !found) break;
        struct error *bad = mapping_fill_row(&mapping);
        any_good |= !bad;
        if (first_bad)
            error_free(bad);
        else if (bad)
            first_bad = input_at_line(input, input->line, bad);
        progress_step(&progress, &input->source);
    }
    if (!err && first_bad && !any_good)
        err = no_good_row(first_bad);
    else if (!err && first_bad && !skip_bad_lines)
        err = error_new(ERR_INVALID,
                        "%s\nNo table was created; --on-error skip loads the good lines.",
                        first_bad->text);
    error_free(first_bad);
    return err;
}

struct error *infer_table(struct input *input, const char *const *keys, size_t key_count,
                          bool skip_bad_lines, struct table_def *table, struct buffer *notes) {
    struct survey survey = {.input = input, .notes = notes};
    /* The first pass settles the spellings, so that the second reads each value as the load will.
     */
    struct error *err = survey_file(&survey, true);
    if (!err) err = survey_file(&survey, !input->source.size);
    if (!err) err = choose_schema(&survey, keys, key_count, &table->schema);
    VEC_RELEASE(&survey.profiles);
    error_free(survey.first_fault);
    arena_release(&survey.arena);
    TRY(err);
    TRY(rehearse(input, table->schema, skip_bad_lines));

    uint32_t *indexes = ARENA_NEW(&table->arena, uint32_t, key_count);
    for (size_t i = 0; i < key_count; i++) indexes[i] = (uint32_t)i;
    VEC_PUSH(&table->hashes,
             (struct hash_dimension){{indexes, key_count}, .buckets = HASH_BUCKETS});
    return NULL;
}
