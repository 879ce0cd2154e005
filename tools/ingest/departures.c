/* Events do not say what DDL came between them, so a rename looks like a drop and an add. It is
 * taken for one where the new field has the old one's place and type, between two fields that stay.
 * Where it merely could be one, the old column is kept. */
#include "model/text/chars.h"
#include "model/widening.h"
#include "tools/ingest/draft.h"

/* What went and what came after one field that stays, and before the next. */
struct gap {
    const struct slice *gone;
    const struct item *come;
    size_t gone_count, come_count;
    bool is_last;
};

static int column_of(const struct draft *draft, struct slice field) {
    const struct route *route = draft->request->route;
    const char *text = arena_text(draft->arena, field);
    int index = draft_find(draft, route_column_name(route, text));
    if (index < 0 || (!route_selects(route, text) && (size_t)index >= draft->key_count)) return -1;
    VEC_EACH (item, &draft->row->items)
        if (draft_find(draft, item->field->column) == index) return -1; /* Still fed. */
    return index;
}

static bool could_succeed(const struct draft *draft, int index, const struct item *item) {
    const struct column *old = &draft->columns.items[index];
    const struct column *type = &item->field->type;
    if (draft_find(draft, item->field->column) >= 0) return false;
    return !item->field->is_described || type_widens_to(old, type) || type_widens_to(type, old);
}

static void settle_departure(struct draft *draft, const struct gap *gap, size_t nth) {
    struct departure departure = {gap->gone[nth], .position = draft->request->event->position};
    int index = column_of(draft, departure.field);
    const struct item *heir = gap->gone_count == gap->come_count ? &gap->come[nth] : NULL;
    const struct item *rival = NULL;
    for (size_t i = 0; index >= 0 && i < gap->come_count; i++)
        if (could_succeed(draft, index, &gap->come[i])) rival = &gap->come[i];

    if (index >= 0 && heir && !gap->is_last && heir->field->is_described &&
        heir->field->is_selected && could_succeed(draft, index, heir)) {
        struct column renamed = draft->columns.items[index];
        renamed.name = heir->field->column;
        departure.renamed_to = heir->field->name;
        draft_change(draft, CHANGE_RENAME, (size_t)index, renamed);
    } else if (rival) {
        VEC_PUSH(&draft->plan->warnings,
                 arena_format(draft->arena,
                              "column \"%s\" is kept, since the source may have renamed it to "
                              "\"%s\"; drop it if not",
                              draft->columns.items[index].name, rival->field->column));
        return;
    } else if (index >= (int)draft->key_count) {
        draft_change(draft, CHANGE_DROP, (size_t)index, (struct column){0});
    } else if (index >= 0) {
        return;
    }
    VEC_PUSH(&draft->lineage.gone, departure);
}

/* Its place among the event's own fields, or -1. */
static int place_of(const struct image *row, struct slice field) {
    const struct item *item = image_find(row, field);
    return item && item < row->items.items + row->own_count ? (int)(item - row->items.items) : -1;
}

static void settle_departures(struct draft *draft) {
    const struct lineage *lineage = &draft->lineage;
    const struct slice *fields = lineage->fields.items;
    const struct image *row = draft->row;
    size_t after_anchor = 0;
    for (size_t i = 0; i < lineage->fields.count;) {
        int place = place_of(row, fields[i]);
        if (place >= 0) {
            after_anchor = (size_t)place + 1;
            i++;
            continue;
        }
        struct gap gap = {.gone = &fields[i], .come = row->items.items + after_anchor};
        for (; i < lineage->fields.count && place_of(row, fields[i]) < 0; i++) gap.gone_count++;
        while (after_anchor + gap.come_count < row->own_count &&
               !lineage_has(lineage, gap.come[gap.come_count].field->name))
            gap.come_count++;
        gap.is_last = i == lineage->fields.count;
        for (size_t nth = 0; nth < gap.gone_count; nth++) settle_departure(draft, &gap, nth);
    }
}

static bool has_same_fields(const struct lineage *lineage, const struct image *row) {
    for (size_t i = 0; i < MIN(row->own_count, lineage->fields.count); i++)
        if (!slice_equal(lineage->fields.items[i], row->items.items[i].field->name)) return false;
    return row->own_count == lineage->fields.count;
}

/* A field that an older event adds is the source's too, so the next newer event drops it. */
static bool adopt_strays(struct draft *draft) {
    size_t known = draft->lineage.fields.count;
    for (size_t i = 0; i < draft->row->own_count; i++) {
        const struct field *field = draft->row->items.items[i].field;
        struct slice name = field->name;
        if (lineage_follow(&draft->lineage, draft->request->event->position, &name) &&
            name.data == field->name.data && draft_find(draft, field->column) < 0 &&
            !lineage_has(&draft->lineage, name))
            VEC_PUSH(&draft->lineage.fields, name);
    }
    return draft->lineage.fields.count > known;
}

static bool follow(struct draft *draft) {
    const struct event *event = draft->request->event;
    struct lineage *lineage = &draft->lineage;
    if (lineage->is_merged) return false;
    if (draft->request->is_merged ||
        (lineage->exists && !slice_equal(lineage->origin, event->origin))) {
        lineage->gone.count = 0;
        return lineage->is_merged = true;
    }
    if (draft->request->route->policy == POLICY_LENIENT || !event->position) return false;
    if (lineage->exists && has_same_fields(lineage, draft->row)) return false;
    if (lineage->exists && event->position <= lineage->position) {
        draft->plan->holds_from = INT64_MAX; /* The same fields may come again in a newer one. */
        return adopt_strays(draft);
    }
    settle_departures(draft);
    lineage->origin = event->origin;
    lineage->position = event->position;
    lineage->fields.count = 0;
    for (size_t i = 0; i < draft->row->own_count; i++)
        VEC_PUSH(&lineage->fields, draft->row->items.items[i].field->name);
    return true;
}

void draft_follow_source(struct draft *draft) {
    if (follow(draft)) draft->plan->lineage = lineage_write(&draft->lineage, draft->arena);
    struct plan *plan = draft->plan;
    if (draft->lineage.gone.count)
        plan->holds_from = MAX(plan->holds_from, VEC_LAST(&draft->lineage.gone).position);
    if (draft->request->event->position < plan->holds_from) plan->holds_from = INT64_MAX;
}
