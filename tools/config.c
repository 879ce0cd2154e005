#include "tools/config.h"

#include "tools/document.h"

const struct flag config_flag = {
    "config", "FILE",
    .help = "a YAML file with any of these flags, which those given here override"};

static const char *join(struct arena *arena, struct words words) {
    const char *list = words.count ? words.items[0] : NULL;
    for (size_t i = 1; i < words.count; i++)
        list = arena_format(arena, "%s,%s", list, words.items[i]);
    return list;
}

/* A folder's name may hold a comma, so one outside a list could be meant either way. */
static struct words read_repeats(struct document *in, struct entry entry) {
    struct entries items = document_items(in, entry);
    struct words values = {ARENA_NEW(in->arena, const char *, items.count), 0};
    for (size_t i = 0; i < items.count; i++) {
        const char *text = document_text(in, items.items[i]);
        if (text && strchr(text, ',') && entry.value->type != YAML_SEQUENCE_NODE)
            document_fail(in, entry.value, "%s has a comma; write several as a list: [a, b]",
                          entry.name);
        else if (text)
            values.items[values.count++] = text;
    }
    return values;
}

static const char *read_single(struct document *in, struct entry entry, const struct flag *flag) {
    if (flag->value && strstr(flag->value, ",..."))
        return join(in->arena, document_words(in, entry));
    if (flag->value) return document_text(in, entry);
    int choice = 0;
    document_choice(in, entry, "false|true|no|yes|off|on", &choice);
    return choice % 2 ? "" : NULL;
}

static void read_flag(struct document *in, struct entry entry, const struct flag *flag,
                      struct args *args, struct config *config) {
    const char *single = flag->repeats ? NULL : read_single(in, entry, flag);
    struct words values =
        flag->repeats ? read_repeats(in, entry) : (struct words){&single, single != NULL};
    if (args_text(args, flag)) return;
    for (size_t i = 0; i < values.count; i++)
        VEC_PUSH(&args->given, (struct given_flag){flag, values.items[i]});
    config->lines[config->count++] = (struct config_line){flag, node_line(entry.key)};
}

static void read_flags(struct document *in, yaml_node_t *root, struct args *args,
                       struct config *config) {
    const struct flag *const *flags = args->command->flags;
    size_t count = 0, allowed = 0;
    while (flags[count]) count++;
    const char **names = ARENA_NEW(in->arena, const char *, count + 1);
    for (size_t i = 0; i < count; i++)
        if (flags[i] != &config_flag) names[allowed++] = flags[i]->name;
    const char *what = arena_format(in->arena, "a %s's file", args->command->name);
    struct entries entries = document_entries(in, root, what, names);
    config->lines = ARENA_NEW(in->arena, struct config_line, count);
    for (size_t i = 0; i < count; i++) {
        struct entry entry = entries_find(entries, flags[i]->name);
        if (entry.value) read_flag(in, entry, flags[i], args, config);
    }
}

struct error *config_read(struct args *args, struct config *out) {
    *out = (struct config){.path = args_text(args, &config_flag)};
    if (!out->path) return NULL;
    struct slice text;
    struct error *err = document_read_file(out->path, &args->arena, &text);
    if (!err) {
        struct document document;
        yaml_node_t *root = document_open(&document, out->path, text, &args->arena);
        if (root) read_flags(&document, root, args, out);
        err = document_close(&document);
    }
    args->misused |= err != NULL;
    return err;
}

/* Where text first has the flag as a whole word, or NULL. */
static const char *find_mention(const char *text, const struct flag *flag) {
    size_t size = strlen(flag->name);
    for (const char *at = text; (at = strstr(at, "--")); at += 2)
        if (strncmp(at + 2, flag->name, size) == 0 && !is_letter(at[2 + size]) &&
            at[2 + size] != '-')
            return at;
    return NULL;
}

struct error *config_blame(const struct config *config, struct error *err) {
    const char *first = NULL;
    size_t line = 0;
    for (size_t i = 0; err && i < config->count; i++) {
        const char *mention = find_mention(err->text, config->lines[i].flag);
        if (!mention || (first && first < mention)) continue;
        first = mention;
        line = config->lines[i].line;
    }
    return first ? error_wrap(err, "%s:%zu", config->path, line) : err;
}
