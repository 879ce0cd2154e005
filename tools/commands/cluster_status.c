/* cluster_status.c: puku cluster status. */
#include <unistd.h>

#include "master/check/lookup.h"
#include "model/text/chars.h"
#include "tools/commands/ask.h"
#include "tools/commands/commands.h"

static const struct column columns[] = {
    {.name = "address", .type = TYPE_STRING},  {.name = "role", .type = TYPE_STRING},
    {.name = "state", .type = TYPE_STRING},    {.name = "replicas", .type = TYPE_INT64},
    {.name = "leaders", .type = TYPE_INT64},   {.name = "id", .type = TYPE_STRING},
    {.name = "rack", .type = TYPE_STRING},     {.name = "mode", .type = TYPE_STRING},
    {.name = "disks", .type = TYPE_STRING},    {.name = "level", .type = TYPE_INT64},
    {.name = "max_level", .type = TYPE_INT64},
};

/* "ok", or "full: /a, failed: /b". */
static void put_disks(struct buffer *out, const struct view_server *server) {
    if (server->bad_disk_count == 0) put_text(out, "ok");
    for (size_t i = 0; i < server->bad_disk_count; i++)
        buffer_format(out, "%s%s: %s", i ? ", " : "", disk_state_name(server->bad_disks[i].state),
                      server->bad_disks[i].path);
}

/* The view knows only tablet servers, and only Puku's. */
static struct error *print_server(struct output *output, const puku_server *server,
                                  const struct view *view) {
    uint64_t replicas = puku_server_replicas(server), leaders = puku_server_leaders(server);
    struct id id = {0};
    const struct view_server *known = id_parse(slice_of_text(puku_server_id(server)), &id)
                                          ? map_get(&view->servers_by_id, id_slice(&id))
                                          : NULL;
    const uint32_t *heard_level = map_get(&view->max_levels, id_slice(&id));
    uint64_t level = view->level, max_level = heard_level ? *heard_level : 0;
    struct buffer disks CLEANUP(buffer_release) = {0};
    if (known && known->live) put_disks(&disks, known);
    struct cell row[] = {
        cell_of_text(puku_server_address(server)),
        cell_of_text(puku_server_role(server) == PUKU_MASTER ? "master" : "tserver"),
        cell_of_text(puku_server_is_live(server) ? "live" : "down"),
        cell_of_number(&replicas),
        cell_of_number(&leaders),
        cell_of_text(puku_server_id(server)),
        cell_of_text_or_null(known && known->rack[0] ? known->rack : NULL),
        cell_of_text_or_null(known ? mode_name(known->mode) : NULL),
        disks.size ? cell_of(buffer_slice(&disks)) : cell_null(),
        level ? cell_of_number(&level) : cell_null(),
        max_level ? cell_of_number(&max_level) : cell_null(),
    };
    return output_row(output, row);
}

static struct error *run(struct args *args) {
    struct remote remote CLEANUP(remote_close) = {0};
    struct view view CLEANUP(view_release) = {0};
    struct output_options options;
    puku_servers *servers;
    TRY(args_output(args, &options));
    TRY(remote_connect(&remote, args));
    TRY(error_from_puku(puku_client_list_servers(remote.client, &servers)));
    struct error *err =
        puku_client_is_kudu(remote.client) ? NULL : lookup_servers(remote_asker(&remote), &view);
    if (!err) {
        struct output *output = output_open(STDOUT_FILENO, options, columns, COUNT_OF(columns));
        for (size_t i = 0; !err && i < puku_servers_count(servers); i++)
            err = print_server(output, puku_servers_get(servers, i), &view);
        err = output_close(output, err);
    }
    puku_servers_free(servers);
    return err;
}

const struct command cluster_status_command = {
    .name = "cluster status",
    .summary = "List the servers, with the replicas that each holds and leads",
    .details =
        "level is the cluster's, and decides which formats are written. It rises to the lowest\n"
        "max_level, which is the newest that a server can read.",
    .examples = "puku cluster status\npuku cluster status --masters db1,db2,db3 --format jsonl",
    .flags = FLAGS(&format_flag, CLIENT_FLAGS),
    .run = run,
};
