#include "tools/commands/security.h"

const struct flag insecure_flag = {
    "insecure", .help = "listen beyond loopback without TLS: anyone may then do everything"};

struct error *security_flags_read(struct args *args UNUSED, struct env *env UNUSED,
                                  struct server_options *options) {
    options->security = (struct security_options){0};
    return NULL;
}
