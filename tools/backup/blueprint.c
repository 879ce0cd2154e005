#include "tools/backup/blueprint.h"

#include "base/text.h"
#include "model/range_settings.h"

bool setting_comes_last(const char *setting) {
    return slice_starts_with(slice_of_text(setting), "merge.") ||
           strcmp(setting, SETTING_LAKE_FORMAT) == 0;
}

bool setting_is_of_ranges(const char *setting) {
    return slice_starts_with(slice_of_text(setting), SETTING_RANGE_PREFIX);
}

static void plan_settings(const struct client_table_definition *model, struct table_plan *plan) {
    struct client_setting *settings =
        ARENA_NEW(&plan->arena, struct client_setting, model->setting_count);
    plan->definition.settings = settings;
    for (size_t i = 0; i < model->setting_count; i++)
        if (!setting_comes_last(model->settings[i].key) &&
            !setting_is_of_ranges(model->settings[i].key))
            settings[plan->definition.setting_count++] = model->settings[i];
}

/* No row will be older than a column. */
static struct error *plan_schema(const struct schema *model, struct table_plan *plan) {
    struct column *columns = ARENA_NEW(&plan->arena, struct column, model->column_count);
    for (size_t i = 0; i < model->column_count; i++) {
        columns[i] = model->columns[i];
        columns[i].id = (uint32_t)i;
        columns[i].read_default = columns[i].write_default;
    }
    return schema_new(columns, model->column_count, model->key_count, &plan->definition.schema);
}

/* The protocol takes either plain bounds, or for every range its bounds and its hashes. */
static struct error *plan_ranges(const struct table_image *image, struct table_plan *plan) {
    const struct partitioning *model = &image->description->definition.partitioning;
    struct client_table_definition *table = &plan->definition;
    struct custom_range *ranges = ARENA_NEW(&plan->arena, struct custom_range, image->range_count);
    bool any_differs = false;
    for (size_t i = 0; i < image->range_count; i++) {
        struct partitioning own = partitioning_at(model, image->ranges[i].lower);
        ranges[i] = (struct custom_range){image->ranges[i], own.hashes, own.hash_count};
        any_differs |= custom_range_differs(&ranges[i], model);
    }
    table->partitioning = *model;
    table->partitioning.customs = ranges;
    table->partitioning.custom_count = any_differs ? image->range_count : 0;
    table->allow_no_ranges = image->range_count == 0;
    for (size_t i = 0; model->range.count && i < image->range_count; i++)
        TRY(range_to_bounds(model->range, table->schema, image->ranges[i], &plan->bounds));
    if (any_differs) plan->bounds.rows.size = 0; /* They have only been checked. */
    return partitioning_check(&table->partitioning, table->schema);
}

struct error *blueprint_draw(const struct table_image *image, struct table_plan *plan) {
    const struct client_table_definition *model = &image->description->definition;
    *plan = (struct table_plan){.definition = {.comment = model->comment[0] ? model->comment : NULL,
                                               .owner = model->owner[0] ? model->owner : NULL}};
    plan_settings(model, plan);
    TRY(plan_schema(model->schema, plan));
    return plan_ranges(image, plan);
}
