/* cluster_status.c: puku cluster status. */
#include <unistd.h>

#include "tools/commands/commands.h"
#include "tools/commands/remote.h"

static const struct column columns[] = {
    {.name = "address", .type = TYPE_STRING}, {.name = "role", .type = TYPE_STRING},
    {.name = "state", .type = TYPE_STRING},   {.name = "replicas", .type = TYPE_INT64},
    {.name = "leaders", .type = TYPE_INT64},  {.name = "id", .type = TYPE_STRING},
};

static struct error *print_server(struct output *output, const puku_server *server) {
    uint64_t replicas = puku_server_replicas(server), leaders = puku_server_leaders(server);
    struct cell row[] = {
        cell_of_text(puku_server_address(server)),
        cell_of_text(puku_server_role(server) == PUKU_MASTER ? "master" : "tserver"),
        cell_of_text(puku_server_is_live(server) ? "live" : "down"),
        cell_of(slice_of(&replicas, sizeof replicas)),
        cell_of(slice_of(&leaders, sizeof leaders)),
        cell_of_text(puku_server_id(server)),
    };
    return output_row(output, row);
}

static struct error *run(struct args *args) {
    struct remote remote CLEANUP(remote_close) = {0};
    struct output_options options;
    puku_servers *servers;
    TRY(args_output(args, &options));
    TRY(remote_connect(&remote, args));
    TRY(error_from_puku(puku_client_list_servers(remote.client, &servers)));
    struct output *output = output_open(STDOUT_FILENO, options, columns, COUNT_OF(columns));
    struct error *err = NULL;
    for (size_t i = 0; !err && i < puku_servers_count(servers); i++)
        err = print_server(output, puku_servers_get(servers, i));
    puku_servers_free(servers);
    return output_close(output, err);
}

const struct command cluster_status_command = {
    .name = "cluster status",
    .summary = "List the servers, with the replicas that each holds and leads",
    .examples = "puku cluster status\npuku cluster status --masters db1,db2,db3 --format jsonl",
    .flags = FLAGS(&format_flag, CLIENT_FLAGS),
    .run = run,
};
