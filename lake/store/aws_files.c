#include "lake/store/aws_files.h"

#include <strings.h>

#include "base/files.h"
#include "base/text.h"

enum { MAX_FILE_BYTES = 4 << 20 };

struct reading {
    struct arena *arena;
    const struct aws_setting *settings;
    const char *section;
    const char *group; /* The last name that had no value, while the lines below are indented... */
    size_t group_indent; /* ...by more than this. */
};

static struct slice without_comment(struct slice line) {
    for (size_t i = 0; i < line.size; i++) {
        bool may_start = i == 0 || byte_is_blank(line.data[i - 1]) || line.data[i - 1] == ']';
        if (may_start && (line.data[i] == '#' || line.data[i] == ';')) line.size = i;
    }
    return slice_trim(line);
}

static struct slice unquoted(struct slice text) {
    text = slice_trim(text);
    bool is_quoted = text.size >= 2 && (text.data[0] == '"' || text.data[0] == '\'') &&
                     text.data[text.size - 1] == text.data[0];
    return is_quoted ? slice_of(text.data + 1, text.size - 2) : text;
}

static void add_setting(struct reading *reading, const char *name, struct slice value) {
    struct aws_setting *setting = ARENA_NEW(reading->arena, struct aws_setting, 1);
    *setting = (struct aws_setting){reading->settings, reading->section, name,
                                    arena_text(reading->arena, value)};
    reading->settings = setting;
}

static struct error *read_section(struct reading *reading, struct slice line) {
    if (line.data[line.size - 1] != ']') return error_new(ERR_INVALID, "expected \"[profile]\"");
    struct slice name = slice_trim(slice_of(line.data + 1, line.size - 2));
    struct slice kind = slice_take_until(&name, ' ');
    reading->section = arena_format(reading->arena, "%.*s%s%.*s", SLICE_ARGS(kind),
                                    name.size ? " " : "", SLICE_ARGS(unquoted(name)));
    reading->group = NULL;
    add_setting(reading, "", (struct slice){0});
    return NULL;
}

static struct error *read_setting(struct reading *reading, struct slice line, size_t indent) {
    size_t size = 0;
    while (size < line.size && line.data[size] != '=' && line.data[size] != ':') size++;
    if (size == 0 || size == line.size) return error_new(ERR_INVALID, "expected \"name = value\"");
    if (!reading->section)
        return error_new(ERR_INVALID, "a profile, such as \"[default]\", must come first");
    const char *name = arena_text(reading->arena, slice_trim(slice_of(line.data, size)));
    struct slice value = unquoted(slice_of(line.data + size + 1, line.size - size - 1));
    if (reading->group && indent > reading->group_indent) {
        name = arena_format(reading->arena, "%s.%s", reading->group, name);
    } else {
        reading->group = value.size ? NULL : name;
        reading->group_indent = indent;
    }
    add_setting(reading, name, value);
    return NULL;
}

static struct error *read_line(struct reading *reading, struct slice whole) {
    struct slice line = without_comment(whole);
    if (line.size == 0) return NULL;
    if (line.data[0] == '[') return read_section(reading, line);
    return read_setting(reading, line, (size_t)(line.data - whole.data));
}

struct error *aws_file_read(struct env *env, const char *path, struct arena *arena,
                            const struct aws_setting **out) {
    struct buffer bytes CLEANUP(buffer_release) = {0};
    struct error *err = files_read(env, path, MAX_FILE_BYTES, &bytes);
    if (err && err->code != ERR_NOT_FOUND) return err;
    error_free(err);
    if (bytes.size && memchr(bytes.data, 0, bytes.size))
        return error_new(ERR_INVALID, "%s is UTF-16, or no text at all: save it as UTF-8", path);

    struct reading reading = {.arena = arena};
    struct slice rest = buffer_slice(&bytes);
    char line_end = rest.size && memchr(rest.data, '\n', rest.size) ? '\n' : '\r';
    slice_skip(&rest, "\xef\xbb\xbf");
    for (size_t number = 1; rest.size; number++)
        TRY(error_wrap(read_line(&reading, slice_take_until(&rest, line_end)), "%s, line %zu", path,
                       number));
    *out = reading.settings;
    return NULL;
}

static const struct aws_setting *find(const struct aws_setting *file, const char *section,
                                      const char *name) {
    while (file && (strcmp(file->section, section) != 0 || strcasecmp(file->name, name) != 0))
        file = file->next;
    return file;
}

const char *aws_file_get(const struct aws_setting *file, const char *section, const char *name) {
    const struct aws_setting *setting = find(file, section, name);
    return setting && setting->value[0] ? setting->value : NULL;
}

bool aws_file_has(const struct aws_setting *file, const char *section) {
    return find(file, section, "") != NULL;
}
