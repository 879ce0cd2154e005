#include "tools/commands/security.h"

#include <netdb.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/log.h"
#include "rpc/tls.h"

enum { MOST_CONNECTIONS = 1000000 };

const struct flag tls_flag = {"tls", "DIR",
                              .help = "a folder from puku certs, with tls.crt, tls.key and ca.crt"};
const struct flag tls_cert_flag = {"tls-cert", "FILE",
                                   .help = "this server's certificate and its chain, for tls.crt"};
const struct flag tls_key_flag = {"tls-key", "FILE", .help = "its private key, for tls.key"};
const struct flag tls_ca_flag = {"tls-ca", "FILE",
                                 .help = "the CAs of the servers' certificates, for ca.crt"};
const struct flag tls_peer_flag = {
    "tls-peer", "NAME", .repeats = true,
    .help = "a DNS name that marks a server's certificate (default: OU=" TLS_SERVER_UNIT ")"};
const struct flag trusted_subnet_flag = {
    "trusted-subnet", "CIDR", .repeats = true,
    .help = "whose clients need no token, and are whoever they say"};
const struct flag insecure_flag = {
    "insecure", .help = "listen beyond loopback without TLS: anyone may then do everything"};
const struct flag max_connections_flag = {"max-connections", "N",
                                          .help = "of clients, at one time (default: 10000)"};

/* Listening */

bool is_beyond_loopback(const struct address *address) {
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM};
    if (!address->host[0]) return false;
    if (getaddrinfo(address->host, NULL, &hints, &found) != 0) return true; /* It may be, later. */
    bool is_beyond = false;
    for (const struct addrinfo *each = found; each; each = each->ai_next)
        is_beyond |= !ip_is_loopback(ip_of_socket_address(each->ai_addr));
    freeaddrinfo(found);
    return is_beyond;
}

static struct error *check_exposure(struct args *args, const char *flag,
                                    const struct address *address) {
    if (!is_beyond_loopback(address)) return NULL;
    if (!args_text(args, &insecure_flag))
        return usage_error(args,
                           "--%s %s is not a loopback address, and without TLS whoever reaches it "
                           "may read and change every table. Make certificates with `puku certs` "
                           "and give --tls, or accept that with --insecure",
                           flag, address_format(address).text);
    log_warn("--insecure: whoever reaches %s may read and change every table",
             address_format(address).text);
    return NULL;
}

static struct error *read_open(struct args *args, const struct server_options *options) {
    const struct flag *for_tls[] = {&tls_peer_flag, &trusted_subnet_flag};
    for (size_t i = 0; i < COUNT_OF(for_tls); i++)
        if (args_text(args, for_tls[i]))
            return usage_error(args, "--%s needs --tls, without which everyone is let in",
                               for_tls[i]->name);
    TRY(sign_in_flags_refuse(args));
    TRY(check_exposure(args, "listen", &options->listen));
    return check_exposure(args, "http", &options->http);
}

/* TLS */

static struct error *read_path(struct args *args, const struct flag *flag, const char *name,
                               const char **out) {
    const char *dir = args_text(args, &tls_flag);
    *out = args_text(args, flag);
    if (!*out && dir && *dir) *out = arena_format(&args->arena, "%s/%s", dir, name);
    if (*out && **out) return NULL;
    return usage_error(args, "TLS needs a folder for --tls, or a file for --%s", flag->name);
}

static struct error *read_tls_options(struct args *args, struct tls_options *out) {
    TRY(read_path(args, &tls_cert_flag, "tls.crt", &out->certificate));
    TRY(read_path(args, &tls_key_flag, "tls.key", &out->key));
    TRY(read_path(args, &tls_ca_flag, "ca.crt", &out->ca));
    struct words names = args_all(args, &tls_peer_flag);
    out->peer_names = names.items;
    out->peer_name_count = names.count;
    for (size_t i = 0; i < names.count; i++)
        if (!names.items[i][0] || strpbrk(names.items[i], ",: "))
            return usage_error(args,
                               "--tls-peer takes one DNS name, such as db*.example.com, and may "
                               "be repeated; \"%s\" is not one",
                               names.items[i]);
    return NULL;
}

static struct error *read_subnets(struct args *args, struct security_options *options) {
    struct words given = args_all(args, &trusted_subnet_flag);
    struct subnet *subnets = ARENA_NEW(&args->arena, struct subnet, given.count);
    for (size_t i = 0; i < given.count; i++)
        TRY(flag_error(args, &trusted_subnet_flag, subnet_parse(given.items[i], &subnets[i])));
    options->trusted_subnets = subnets;
    options->trusted_subnet_count = given.count;
    return NULL;
}

static void warn_of_flaws(const struct tls_options *files, const struct server_options *options) {
    struct stat key;
    if (stat(files->key, &key) == 0 && key.st_mode & S_IROTH)
        log_warn("every account may read %s, and so pose as a server; chmod it to 600", files->key);
    const char *host = options->advertise.host[0] ? options->advertise.host : options->listen.host;
    if (!tls_names_host(options->security.tls, host))
        log_warn("%s does not name %s, so Puku's clients will refuse this server; issue one that "
                 "does, or --advertise a name that it has",
                 files->certificate, host);
}

static struct error *read_secure(struct args *args, struct env *env,
                                 struct server_options *options) {
    if (args_text(args, &insecure_flag))
        return usage_error(args, "give either TLS or --insecure; --trusted-subnet lets in clients "
                                 "that cannot use TLS");
    struct tls_options files;
    TRY(read_tls_options(args, &files));
    TRY(read_subnets(args, &options->security));
    TRY(error_wrap(tls_open(env, &files, &options->security.tls), "could not set up TLS"));
    warn_of_flaws(&files, options);
    return sign_in_flags_read(args, env, options->security.tls, files.ca, &options->security.auth);
}

/* Half of the descriptors are kept for files and fellow servers. */
static struct error *read_max_connections(struct args *args, size_t *out) {
    struct rlimit files = {.rlim_cur = RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &files);
    uint64_t count = MIN(RPC_DEFAULT_CONNECTIONS, files.rlim_cur / 2);
    TRY(args_number(args, &max_connections_flag, MOST_CONNECTIONS, &count));
    *out = count;
    return count ? NULL : usage_error(args, "--max-connections must be at least 1");
}

struct error *security_flags_read(struct args *args, struct env *env,
                                  struct server_options *options) {
    TRY(read_max_connections(args, &options->security.max_connections));
    bool has_tls = args_text(args, &tls_flag) || args_text(args, &tls_cert_flag) ||
                   args_text(args, &tls_key_flag) || args_text(args, &tls_ca_flag);
    return has_tls ? read_secure(args, env, options) : read_open(args, options);
}
