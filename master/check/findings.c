#include "master/check/findings.h"

#include <inttypes.h>
#include <stdio.h>

#include "model/text/chars.h"

enum { SHORT_ID = 8 };

const char *level_name(enum level level) {
    static const char *const names[] = {"critical", "warning", "note"};
    return names[level];
}

struct amount_text span_text(uint64_t ms) {
    struct amount_text out;
    uint64_t s = (ms + 999) / 1000;
    if (s < 60)
        snprintf(out.text, sizeof out.text, "%" PRIu64 "s", s);
    else if (s < 3600)
        snprintf(out.text, sizeof out.text, "%" PRIu64 "m %" PRIu64 "s", s / 60, s % 60);
    else
        snprintf(out.text, sizeof out.text, "%" PRIu64 "h %" PRIu64 "m", s / 3600, s / 60 % 60);
    return out;
}

struct amount_text size_text(uint64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    struct amount_text out;
    double size = (double)bytes;
    size_t unit = 0;
    for (; size >= 1024 && unit + 1 < COUNT_OF(units); unit++) size /= 1024;
    snprintf(out.text, sizeof out.text, "%.*f %s", unit > 0, size, units[unit]);
    return out;
}

/* Collecting */

struct tally {
    size_t count;
    struct finding *rest;
};

static struct finding *keep(struct findings *findings, struct finding finding) {
    const char **texts[] = {&finding.subject, &finding.problem, &finding.remedy, &finding.command};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (*texts[i]) *texts[i] = arena_text(&findings->arena, slice_of_text(*texts[i]));
    struct finding *kept = ARENA_NEW(&findings->arena, struct finding, 1);
    *kept = finding;
    VEC_PUSH(&findings->all, kept);
    return kept;
}

/* Gives a new finding, or the one that stands for the rest of its kind. */
static struct finding *admit(struct findings *findings, struct finding finding) {
    struct tally *tally = map_get(&findings->tallies, slice_of_text(finding.kind));
    if (!tally) {
        tally = ARENA_NEW(&findings->arena, struct tally, 1);
        map_put(&findings->tallies, slice_of_text(finding.kind), tally);
    }
    if (tally->count++ < FINDINGS_PER_KIND) return keep(findings, finding);
    if (!tally->rest) {
        const char *problem = arena_format(&findings->arena, "also %s, not listed", finding.kind);
        tally->rest =
            keep(findings, (struct finding){finding.level, finding.kind, .problem = problem});
    }
    tally->rest->level = MIN(tally->rest->level, finding.level);
    tally->rest->untold++;
    return tally->rest;
}

void findings_add(struct findings *findings, struct finding finding) {
    admit(findings, finding);
}

static void note_table(struct finding *group, const char *table) {
    size_t i = 0;
    while (i < FINDING_NAMES && group->tables[i] && strcmp(group->tables[i], table) != 0) i++;
    group->tables[i] = table;
}

void findings_add_tablet(struct findings *findings, const struct view_tablet *tablet,
                         const char *cause, struct finding finding) {
    char *key AUTO_FREE = xformat("%s\n%s\n%s", finding.kind, cause ?: finding.problem,
                                  cause ? "" : finding.remedy ?: "");
    struct finding *group = map_get(&findings->groups, slice_of_text(key));
    if (group) {
        group->copied_bytes += finding.copied_bytes;
        group->copy_bytes += finding.copy_bytes;
    } else {
        group = admit(findings, finding);
        if (!group->untold) map_put(&findings->groups, slice_of_text(key), group);
    }
    if (group->tablets < FINDING_NAMES) group->ids[group->tablets] = tablet->id;
    group->tablets++;
    note_table(group, tablet->table);
}

/* Finishing */

static const char *name_tablets(const struct finding *group, struct arena *arena) {
    if (group->tablets == 1)
        return arena_format(arena, "tablet %s of table %s", id_format(group->ids[0]).text,
                            group->tables[0]);
    struct buffer text CLEANUP(buffer_release) = {0};
    buffer_format(&text, "%zu tablets of table%s", group->tablets, group->tables[1] ? "s" : "");
    for (size_t i = 0; i <= FINDING_NAMES && group->tables[i]; i++)
        buffer_format(&text, "%s %s", i ? "," : "", i < FINDING_NAMES ? group->tables[i] : "...");
    for (size_t i = 0; i < MIN(group->tablets, FINDING_NAMES); i++)
        buffer_format(&text, "%s%.*s", i ? ", " : " (", SHORT_ID, id_format(group->ids[i]).text);
    put_text(&text, group->tablets > FINDING_NAMES ? ", ...)" : ")");
    return arena_text(arena, buffer_slice(&text));
}

static void complete(struct finding *finding, struct arena *arena) {
    if (finding->tablets)
        finding->subject = name_tablets(finding, arena);
    else if (finding->untold)
        finding->subject = arena_format(arena, "%zu more", finding->untold);
    if (finding->copy_bytes)
        finding->problem = arena_format(arena, "%s Copied so far: %s of %s.", finding->problem,
                                        size_text(finding->copied_bytes).text,
                                        size_text(finding->copy_bytes).text);
}

void findings_finish(struct findings *findings) {
    size_t count = findings->all.count;
    VEC_EACH (finding, &findings->all) complete(*finding, &findings->arena);
    for (enum level level = LEVEL_CRITICAL; level <= LEVEL_NOTE; level++)
        for (size_t i = 0; i < count; i++)
            if (findings->all.items[i]->level == level)
                VEC_PUSH(&findings->all, findings->all.items[i]);
    if (count) VEC_ERASE(&findings->all, 0, count);
}

size_t findings_fault_count(const struct findings *findings) {
    size_t count = 0;
    VEC_EACH (finding, &findings->all) count += (*finding)->level != LEVEL_NOTE;
    return count;
}

/* Names and causes are other people's text. */
static void print_part(struct buffer *out, const char *before, const char *text) {
    if (!text) return;
    put_text(out, before);
    put_visible(out, slice_of_text(text));
    put_u8(out, '\n');
}

void findings_print(const struct findings *findings, struct buffer *out) {
    VEC_EACH (each, &findings->all) {
        const struct finding *finding = *each;
        buffer_format(out, "%s: ", level_name(finding->level));
        print_part(out, "", finding->subject);
        print_part(out, "  ", finding->problem);
        print_part(out, "  ", finding->remedy);
        print_part(out, "    ", finding->command);
    }
}

void findings_release(struct findings *findings) {
    VEC_RELEASE(&findings->all);
    map_release(&findings->groups);
    map_release(&findings->tallies);
    arena_release(&findings->arena);
}
