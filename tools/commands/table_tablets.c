/* table_tablets.c: puku table tablets. */
#include <inttypes.h>
#include <unistd.h>

#include "master/check/lookup.h"
#include "tools/commands/ask.h"
#include "tools/commands/commands.h"

static const struct column columns[] = {
    {.name = "id", .type = TYPE_STRING},        {.name = "state", .type = TYPE_STRING},
    {.name = "leader", .type = TYPE_STRING},    {.name = "replicas", .type = TYPE_STRING},
    {.name = "rows", .type = TYPE_INT64},       {.name = "bytes", .type = TYPE_INT64},
    {.name = "buckets", .type = TYPE_STRING},   {.name = "range", .type = TYPE_STRING},
    {.name = "cold_bytes", .type = TYPE_INT64},
};

static struct cell cell_of_list(const struct buffer *list) {
    return list->size ? cell_of(buffer_slice(list)) : cell_null();
}

static struct error *print_tablet(struct output *output, const struct remote *remote,
                                  const puku_tablet *place, const struct view_tablet *tablet) {
    struct buffer voters CLEANUP(buffer_release) = {0}, buckets CLEANUP(buffer_release) = {0},
                         range CLEANUP(buffer_release) = {0};
    for (size_t i = 0; i < tablet->replica_count; i++)
        if (!tablet->replicas[i].learner)
            buffer_format(&voters, "%s%s", voters.size ? "," : "",
                          tablet->replicas[i].server->address);
    for (size_t i = 0; i < remote->def.hashes.count; i++)
        buffer_format(&buckets, "%s%" PRIu32, i ? "," : "", puku_tablet_bucket(place, i));
    if (remote->def.ranges.count)
        ddl_print_range(&remote->def, &remote->def.ranges.items[puku_tablet_range(place)], &range);
    const struct view_replica *leader =
        tablet_is_led(tablet) ? tablet_replica_on(tablet, tablet->leader) : NULL;
    struct cell row[] = {
        cell_of_text(puku_tablet_id(place)),
        cell_of_text(tablet_state_name(tablet)),
        leader ? cell_of_text(leader->server->address) : cell_null(),
        cell_of_list(&voters),
        leader ? cell_of_number(&leader->rows) : cell_null(),
        leader ? cell_of_number(&leader->bytes) : cell_null(),
        cell_of_list(&buckets),
        cell_of_list(&range),
        leader ? cell_of_number(&leader->cold_bytes) : cell_null(),
    };
    return output_row(output, row);
}

static int compare_with_tablet(const void *id, const void *tablet) {
    return slice_compare(id_slice(id), id_slice(&((const struct view_tablet *)tablet)->id));
}

/* One that the view lacks has been dropped since the layout was read. */
static struct error *print_tablets(const struct remote *remote, const puku_layout *layout,
                                   const struct view *view, struct output_options options) {
    struct output *output = output_open(STDOUT_FILENO, options, columns, COUNT_OF(columns));
    struct error *err = NULL;
    for (size_t i = 0; !err && view->tablets.count && i < puku_layout_tablet_count(layout); i++) {
        const puku_tablet *place = puku_layout_tablet(layout, i);
        struct id id;
        if (!id_parse(slice_of_text(puku_tablet_id(place)), &id)) continue;
        const struct view_tablet *tablet = bsearch(&id, view->tablets.items, view->tablets.count,
                                                   sizeof *tablet, compare_with_tablet);
        if (tablet) err = print_tablet(output, remote, place, tablet);
    }
    return output_close(output, err);
}

static struct error *run(struct args *args) {
    struct remote remote CLEANUP(remote_close) = {0};
    struct view view CLEANUP(view_release) = {0};
    struct output_options options;
    puku_layout *layout;
    TRY(args_output(args, &options));
    TRY(remote_connect(&remote, args));
    TRY(remote_open_table(&remote, args->operands[0]));
    TRY(error_from_puku(puku_table_layout(remote.table, &layout)));
    remote_take_ranges(&remote, layout);
    struct error *err = lookup_tablets(
        remote_asker(&remote), (struct tablet_filter){.tables = {args->operands, 1}}, &view);
    if (!err) err = print_tablets(&remote, layout, &view, options);
    puku_layout_free(layout);
    return err;
}

const struct command table_tablets_command = {
    .name = "table tablets",
    .operands = {"TABLE"},
    .summary = "List a table's tablets, and the servers that hold and lead each",
    .details =
        "This is what the masters last heard; puku cluster check asks the servers themselves.",
    .examples = "puku table tablets sales\npuku table tablets sales --format jsonl",
    .flags = FLAGS(&format_flag, CLIENT_FLAGS),
    .run = run,
};
