#include "tools/command.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "model/text/chars.h"
#include "model/text/moment.h"
#include "tools/load/csv.h"

/* Parsing */

struct error *usage_error(struct args *args, const char *format, ...) {
    char text[1024];
    va_list list;
    va_start(list, format);
    vsnprintf(text, sizeof text, format, list);
    va_end(list);
    args->misused = true;
    return error_new(ERR_INVALID, "%s", text);
}

struct error *flag_error(struct args *args, const struct flag *flag, struct error *cause) {
    args->misused |= cause != NULL;
    return error_wrap(cause, "--%s", flag->name);
}

static struct error *unknown_flag(struct args *args, struct slice word) {
    struct suggestion suggestion = {.typed = word};
    while (text_take_byte(&suggestion.typed, '-')) {
    }
    for (const struct flag *const *flag = args->command->flags; *flag; flag++)
        suggestion_offer(&suggestion, (*flag)->name);
    suggestion_offer(&suggestion, "help");
    return usage_error(args, "%s has no flag %s%s", args->command->name, excerpt(word).text,
                       suggestion_text(&suggestion, "--").text);
}

/* Takes "--name", "--name=value" or "--name value" from *words. */
static struct error *parse_flag(struct args *args, char ***words) {
    const char *word = *(*words)++, *equals = strchr(word, '=');
    struct slice whole = slice_of(word, strcspn(word, "=")), name = whole;
    const struct flag *const *flags = args->command->flags;
    if (!text_take(&name, "--")) return unknown_flag(args, whole);
    while (*flags && !slice_equal(name, slice_of_text((*flags)->name))) flags++;
    const struct flag *flag = *flags;
    if (!flag) return unknown_flag(args, whole);

    if (!flag->repeats && args_text(args, flag))
        return usage_error(args, "--%s is given twice", flag->name);
    if (!flag->value && equals) return usage_error(args, "--%s takes no value", flag->name);
    if (flag->value && !equals && (!**words || strncmp(**words, "--", 2) == 0))
        return usage_error(args, "--%s needs a value: --%s %s", flag->name, flag->name,
                           flag->value);
    const char *value = !flag->value ? "" : equals ? equals + 1 : *(*words)++;
    VEC_PUSH(&args->given, (struct given_flag){flag, value});
    return NULL;
}

/* A statement may begin with a comment, "-- ...", and "-" is standard input. */
static bool is_flag(const char *word) {
    return word[0] == '-' && word[1] && !memchr(word, ' ', strcspn(word, "="));
}

struct error *args_parse(struct args *args, const struct command *command, char **words) {
    *args = (struct args){.command = command};
    for (char **word = words; *word && strcmp(*word, "--") != 0; word++)
        args->wants_help |= strcmp(*word, "--help") == 0 || strcmp(*word, "-h") == 0;
    if (args->wants_help) return NULL;

    size_t count = 0;
    for (bool flags_ended = false; *words;) {
        if (!flags_ended && strcmp(*words, "--") == 0) {
            flags_ended = true;
            words++;
        } else if (!flags_ended && is_flag(*words)) {
            TRY(parse_flag(args, &words));
        } else if (command->operands[count]) {
            args->operands[count++] = *words++;
        } else if (command->last_repeats) {
            VEC_PUSH(&args->repeats, *words++);
        } else {
            return usage_error(args, "%s does not expect %s", command->name,
                               excerpt(slice_of_text(*words)).text);
        }
    }
    if (!command->operands[count]) return NULL;
    return usage_error(args, "%s needs %s", command->name, command->operands[count]);
}

void args_release(struct args *args) {
    VEC_RELEASE(&args->given);
    VEC_RELEASE(&args->repeats);
    arena_release(&args->arena);
}

/* Values */

const char *args_text(const struct args *args, const struct flag *flag) {
    VEC_EACH (given, &args->given)
        if (given->flag == flag) return given->value;
    return NULL;
}

struct words args_all(struct args *args, const struct flag *flag) {
    struct words all = {.items = ARENA_NEW(&args->arena, const char *, args->given.count + 1)};
    VEC_EACH (given, &args->given)
        if (given->flag == flag) all.items[all.count++] = given->value;
    return all;
}

static struct error *bad_text(struct args *args, const struct flag *flag, const char *text,
                              const char *wanted) {
    return usage_error(args, "--%s takes %s, not %s", flag->name, wanted,
                       excerpt(slice_of_text(text)).text);
}

static struct error *bad_value(struct args *args, const struct flag *flag, const char *wanted) {
    return bad_text(args, flag, args_text(args, flag), wanted);
}

static struct error *choose(struct args *args, const struct flag *flag, const char *text,
                            int *out) {
    const char *choice = flag->value;
    for (int index = 0; *choice; index++) {
        size_t size = strcspn(choice, "|");
        if (text_is(slice_of(choice, size), text)) {
            *out = index;
            return NULL;
        }
        choice += size + (choice[size] == '|');
    }
    return bad_text(args, flag, text, flag->value);
}

struct error *args_choice(struct args *args, const struct flag *flag, int *out) {
    const char *text = args_text(args, flag);
    return text ? choose(args, flag, text, out) : NULL;
}

struct error *args_choices(struct args *args, const struct flag *flag, uint64_t *set) {
    struct words all = args_all(args, flag);
    for (size_t i = 0; i < all.count; i++) {
        int index = 0;
        TRY(choose(args, flag, all.items[i], &index));
        *set |= UINT64_C(1) << index;
    }
    return NULL;
}

struct error *args_number(struct args *args, const struct flag *flag, uint64_t highest,
                          uint64_t *out) {
    const char *text = args_text(args, flag);
    if (!text) return NULL;
    char *end;
    errno = 0;
    *out = strtoull(text, &end, 10);
    if (is_digit(text[0]) && !*end && !errno && *out <= highest) return NULL;
    return bad_value(args, flag,
                     arena_format(&args->arena, "a number from 0 to %" PRIu64, highest));
}

struct error *args_size(struct args *args, const struct flag *flag, size_t *out) {
    static const char *const units[] = {"K", "KB", "KiB", "M", "MB", "MiB",
                                        "G", "GB", "GiB", "T", "TB", "TiB"};
    const char *text = args_text(args, flag);
    if (!text) return NULL;
    char *end;
    double size = strtod(text, &end);
    int unit = text_index(text_trim(slice_of_text(end)), units, COUNT_OF(units));
    if (unit >= 0) size *= (double)(KIB << (unit / 3 * 10));
    if (!is_digit(text[0]) || (*end && unit < 0) || size < 1 || size > 0x1p60)
        return bad_value(args, flag, "a size such as 512M or 4G");
    *out = (size_t)size;
    return NULL;
}

struct error *args_duration(struct args *args, const struct flag *flag, uint64_t *out_ms) {
    const char *text = args_text(args, flag);
    if (!text) return NULL;
    int64_t us;
    if (!duration_read(slice_of_text(text), &us) || us == 0)
        return bad_value(args, flag, "a time such as 500ms, 30s or 10m");
    *out_ms = (uint64_t)us / 1000;
    return NULL;
}

struct error *args_names(struct args *args, const struct flag *flag, struct words *out) {
    const char *text = args_text(args, flag);
    if (!text) return NULL;
    struct record record CLEANUP(record_release) = {0};
    csv_split(slice_of_text(text), true, (struct csv_dialect){',', .padded = true}, &record);
    bool good = !record.fault && record.size == strlen(text);
    *out = (struct words){.items = ARENA_NEW(&args->arena, const char *, record.fields.count + 1)};
    VEC_EACH (field, &record.fields) {
        const char *name = arena_text(&args->arena, field->text);
        good &= name[0] != '\0';
        for (size_t i = 0; i < out->count; i++) good &= strcmp(out->items[i], name) != 0;
        out->items[out->count++] = name;
    }
    return good ? NULL : bad_value(args, flag, "different names with commas between");
}

/* Messages */

static void print_visibly(FILE *to, const char *prefix, const char *format, va_list list) {
    char *text AUTO_FREE = NULL;
    CHECK(vasprintf(&text, format, list) >= 0);
    struct buffer shown CLEANUP(buffer_release) = {0};
    put_text(&shown, prefix);
    for (char *rest = text; rest;) {
        put_visible(&shown, slice_of_text(strsep(&rest, "\n")));
        put_u8(&shown, '\n');
    }
    fwrite(shown.data, 1, shown.size, to);
    fflush(to);
}

void print_line(const char *format, ...) {
    va_list list;
    va_start(list, format);
    print_visibly(stdout, "", format, list);
    va_end(list);
}

void print_note(const char *format, ...) {
    va_list list;
    va_start(list, format);
    print_visibly(stderr, "puku: ", format, list);
    va_end(list);
}
