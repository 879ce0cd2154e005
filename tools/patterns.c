#include "tools/patterns.h"

#include <fnmatch.h>

struct words patterns_split(const char *text, struct arena *arena) {
    struct words patterns = {.items = ARENA_NEW(arena, const char *, strlen(text) + 1)};
    char *at = arena_text(arena, slice_of_text(text));
    for (patterns.items[patterns.count++] = at; *at; at++) {
        if (*at == '\\' && at[1]) {
            at++;
        } else if (*at == ',') {
            *at = '\0';
            patterns.items[patterns.count++] = at + 1;
        }
    }
    return patterns;
}

const char *patterns_choose(const char *text, struct words names, struct arena *arena,
                            bool *chosen) {
    struct words patterns = patterns_split(text, arena);
    const char *unmatched = NULL;
    bool is_a_name = false;
    for (size_t i = 0; i < names.count; i++)
        is_a_name |= chosen[i] = strcmp(text, names.items[i]) == 0;
    for (size_t p = 0; p < patterns.count; p++) {
        bool matched = is_a_name;
        for (size_t i = 0; i < names.count; i++)
            if (fnmatch(patterns.items[p], names.items[i], 0) == 0) matched = chosen[i] = true;
        if (!matched) unmatched = patterns.items[p];
    }
    return unmatched;
}
