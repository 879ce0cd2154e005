/* Prints every call and route that a master and a tablet server really serve, one a line:
 *
 *     master kudu.master.MasterService.Ping
 *     tserver /metrics
 *
 * It starts both in the simulator, with the linker's wraps on the two functions that add them. */
#include <stdio.h>
#include <unistd.h>

#include "base/sim/sim.h"
#include "master/master.h"
#include "tserver/tserver.h"

static const char *role;

__typeof__(rpc_server_add) __wrap_rpc_server_add;
__typeof__(http_server_add) __wrap_http_server_add;

void __wrap_rpc_server_add(struct rpc_server *server UNUSED, const struct rpc_handler *handlers,
                           size_t count, uint64_t features UNUSED, void *arg UNUSED) {
    for (size_t i = 0; i < count; i++)
        printf("%s %s.%s\n", role, handlers[i].method->service, handlers[i].method->name);
}

void __wrap_http_server_add(struct http_server *server UNUSED, const char *prefix,
                            enum right right UNUSED, http_handler_fn *handle UNUSED,
                            void *arg UNUSED) {
    printf("%s %s\n", role, *prefix ? prefix : "/");
}

static struct server_options options_for(const char *name) {
    static const char *const dirs[] = {"/data"};
    static const struct address masters[] = {{"master", 7051}};
    struct server_options options = {dirs, 1, .masters = masters, .master_count = 1};
    role = name;
    snprintf(options.listen.host, sizeof options.listen.host, "%s", name);
    options.http = options.listen;
    options.listen.port = 7051;
    options.http.port = 8051;
    return options;
}

int main(void) {
    struct sim *sim = sim_new(1);
    struct master *master;
    struct tserver *tserver;
    CHECK(!master_start(sim_boot(sim_add_machine(sim, "master", 1)),
                        &(struct master_options){.server = options_for("master")}, &master));
    CHECK(!tserver_start(sim_boot(sim_add_machine(sim, "tserver", 1)),
                         &(struct tserver_options){.server = options_for("tserver")}, &tserver));
    _exit(fflush(stdout) != 0); /* Servers are never freed. */
}
