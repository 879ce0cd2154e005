/* certs.c: puku certs, a cluster's own CA.
 *
 *     DIR/ca.crt     for clients
 *     DIR/ca.key     for this command alone
 *     DIR/HOST/      for that server's --tls: tls.crt, tls.key and a copy of ca.crt
 *
 * Each file appears whole, by a rename. The CA's are never replaced. */
#include "tools/commands/certs.h"

#include <inttypes.h>
#include <openssl/x509v3.h>
#include <sys/stat.h>

#include "base/files.h"
#include "base/text.h"
#include "base/uv/env_uv.h"
#include "rpc/tls.h"
#include "rpc/tls/issue.h"
#include "server/auth/token_key.h"
#include "tools/commands/commands.h"

enum {
    DAY_S = 24 * 60 * 60,
    CA_DAYS = 3650,
    SKEW_S = 60 * 60, /* A certificate is good from this long ago, for clocks that are behind. */
};

static const struct flag days_flag = {"days", "N",
                                      .help = "how long servers' certificates last (default: 365)"};

typedef VEC(const char *) host_list;

struct folder {
    struct env *env;
    const char *dir;
    bool is_inner;
    int64_t now_s;
    struct issued ca;
    struct buffer ca_text;
    struct arena arena;
};

/* Files */

static const char *path_of(struct folder *folder, const char *dir, const char *name) {
    return arena_format(&folder->arena, "%s/%s", dir, name);
}

static struct error *save(struct folder *folder, const char *dir, const char *name,
                          struct slice bytes, bool is_secret) {
    return files_replace(folder->env, path_of(folder, dir, name),
                         is_secret ? FILE_SECRET : FILE_SHARE, bytes);
}

static struct error *save_issued(struct folder *folder, const char *dir, const char *stem,
                                 const struct issued *issued) {
    struct buffer key CLEANUP(buffer_release) = {0}, certificate CLEANUP(buffer_release) = {0};
    pem_put_key(&key, issued->key);
    pem_put_certificate(&certificate, issued->certificate);
    TRY(save(folder, dir, arena_format(&folder->arena, "%s.key", stem), buffer_slice(&key), true));
    return save(folder, dir, arena_format(&folder->arena, "%s.crt", stem),
                buffer_slice(&certificate), false);
}

static bool exists(const char *path) {
    return lstat(path, &(struct stat){0}) == 0;
}

/* The CA */

static struct error *create_ca(struct folder *folder) {
    /* Two CAs that are trusted together, as in a roll-over, should differ in name. */
    struct issue_request request = {
        arena_format(&folder->arena, "Puku CA %08" PRIx32, (uint32_t)env_random(folder->env)),
        .from_s = folder->now_s - SKEW_S, .until_s = folder->now_s + (int64_t)CA_DAYS * DAY_S};
    struct issued ca CLEANUP(issued_release) = {0};
    TRY(certificate_issue(&request, NULL, &ca));
    TRY(save_issued(folder, folder->dir, "ca", &ca));
    if (!folder->is_inner)
        print_line("made a CA, good until %s: clients need %s/ca.crt, and nobody ca.key",
                   date_format(request.until_s).text, folder->dir);
    return NULL;
}

/* During a roll-over, ca.crt has other CAs too. */
static struct error *read_ca(struct folder *folder, const char *certificate, const char *key) {
    struct buffer key_text CLEANUP(buffer_release) = {0};
    X509_LIST *all CLEANUP(certificates_release) = NULL;
    TRY(files_read(folder->env, certificate, PEM_MAX_BYTES, &folder->ca_text));
    TRY(files_read(folder->env, key, PEM_MAX_BYTES, &key_text));
    TRY(error_wrap(pem_read_certificates(buffer_slice(&folder->ca_text), &all), "%s", certificate));
    TRY(error_wrap(pem_read_key(buffer_slice(&key_text), &folder->ca.key), "%s", key));
    for (int i = 0; i < sk_X509_num(all) && !folder->ca.certificate; i++)
        if (X509_check_private_key(sk_X509_value(all, i), folder->ca.key))
            folder->ca.certificate = sk_X509_delete(all, i);
    if (!folder->ca.certificate)
        return error_new(ERR_INVALID, "%s is not the key of %s", key, certificate);
    if (X509_check_ca(folder->ca.certificate)) return NULL;
    return error_new(ERR_INVALID, "%s is not the certificate of a CA", certificate);
}

static struct error *open_ca(struct folder *folder) {
    const char *certificate = path_of(folder, folder->dir, "ca.crt");
    const char *key = path_of(folder, folder->dir, "ca.key");
    bool has_key = exists(key);
    if (has_key != exists(certificate))
        return error_new(
            ERR_INVALID,
            "%s is missing, and a CA is never replaced: bring it back, or name another "
            "folder for a new CA",
            has_key ? certificate : key);
    if (!has_key) TRY(create_ca(folder));
    return read_ca(folder, certificate, key);
}

/* Servers */

static bool is_host(const char *text) {
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
    size_t length = strlen(text);
    return ip_parse(text, &(struct ip){0}) ||
           (length && length < sizeof((struct address){0}).host &&
            strspn(text, allowed) == length && !strchr(".-", text[0]) && text[length - 1] != '.' &&
            !strstr(text, ".."));
}

static void add_host(host_list *hosts, const char *host) {
    VEC_EACH (each, hosts)
        if (strcmp(*each, host) == 0) return;
    VEC_PUSH(hosts, host);
}

static struct error *parse_hosts(const char *list, struct arena *arena, host_list *out) {
    struct slice rest = slice_of_text(list);
    do {
        const char *host = arena_text(arena, slice_trim(slice_take_until(&rest, ',')));
        bool is_wildcard = out->count && strncmp(host, "*.", 2) == 0; /* The first is a folder. */
        if (!is_host(is_wildcard ? host + 2 : host))
            return error_new(ERR_INVALID,
                             "\"%s\" is not a host's name or IP address; a certificate has no port",
                             host);
        add_host(out, host);
    } while (rest.size);
    return NULL;
}

/* A renewal keeps the names of the certificate that it replaces. */
static struct error *add_earlier_hosts(struct folder *folder, const char *path, host_list *hosts) {
    struct buffer text CLEANUP(buffer_release) = {0};
    X509_LIST *chain CLEANUP(certificates_release) = NULL;
    TRY(files_read(folder->env, path, PEM_MAX_BYTES, &text));
    TRY(error_wrap(pem_read_certificates(buffer_slice(&text), &chain), "%s", path));
    GENERAL_NAMES *names =
        X509_get_ext_d2i(sk_X509_value(chain, 0), NID_subject_alt_name, NULL, NULL);
    for (int i = 0; i < sk_GENERAL_NAME_num(names); i++) {
        const GENERAL_NAME *name = sk_GENERAL_NAME_value(names, i);
        struct ip ip;
        if (name->type == GEN_DNS)
            add_host(hosts, arena_text(&folder->arena, string_bytes(name->d.dNSName)));
        else if (name->type == GEN_IPADD && ip_of_bytes(string_bytes(name->d.iPAddress), &ip))
            add_host(hosts, arena_format(&folder->arena, "%s", ip_format(ip).text));
    }
    GENERAL_NAMES_free(names);
    return NULL;
}

static void print_issued(const char *dir, bool is_renewal, const struct issue_request *request) {
    struct buffer names CLEANUP(buffer_release) = {0};
    for (size_t i = 0; i < request->host_count; i++)
        buffer_format(&names, "%s%s", i ? ", " : "", request->hosts[i]);
    print_line("%s %s for %s, good until %s: it is that server's --tls",
               is_renewal ? "renewed" : "made", dir, (const char *)names.data,
               date_format(request->until_s).text);
}

static struct error *issue_for(struct folder *folder, host_list *hosts, unsigned days) {
    const char *dir = path_of(folder, folder->dir, hosts->items[0]);
    const char *earlier = path_of(folder, dir, "tls.crt");
    bool is_renewal = exists(earlier);
    if (is_renewal) TRY(add_earlier_hosts(folder, earlier, hosts));
    int64_t ca_until_s = date_seconds(X509_get0_notAfter(folder->ca.certificate));
    if (ca_until_s <= folder->now_s)
        return error_new(ERR_EXPIRED, "the CA expired on %s; name another folder for a new one",
                         date_format(ca_until_s).text);
    struct issue_request request = {
        .name = hosts->items[0],
        .unit = TLS_SERVER_UNIT,
        .hosts = hosts->items,
        .host_count = hosts->count,
        .usage = "serverAuth,clientAuth",
        .from_s = folder->now_s - SKEW_S,
        .until_s = MIN(folder->now_s + (int64_t)days * DAY_S, ca_until_s),
    };
    struct issued server CLEANUP(issued_release) = {0};
    TRY(certificate_issue(&request, &folder->ca, &server));
    TRY(files_make_dirs(folder->env, dir));
    TRY(save(folder, dir, "ca.crt", buffer_slice(&folder->ca_text), false));
    TRY(save_issued(folder, dir, "tls", &server));
    if (!folder->is_inner) print_issued(dir, is_renewal, &request);
    return NULL;
}

static struct error *fill(struct folder *folder, host_list *servers, size_t count, unsigned days) {
    TRY(files_make_dirs(folder->env, folder->dir));
    /* A lock lasts as long as its process, and cluster start has one on the folder above. */
    if (!folder->is_inner) TRY(env_lock_dir(folder->env, folder->dir));
    TRY(open_ca(folder));
    for (size_t i = 0; i < count; i++) TRY(issue_for(folder, &servers[i], days));
    bool had_key = exists(path_of(folder, folder->dir, TOKEN_KEY_FILE));
    TRY(token_key_create(folder->env, folder->dir));
    if (!had_key && !folder->is_inner)
        print_line("made %s/" TOKEN_KEY_FILE ": puku token needs it, and no server", folder->dir);
    return NULL;
}

struct error *certs_make(struct env *env, const char *dir, struct words servers, unsigned days,
                         bool is_inner) {
    struct folder folder = {env, dir, is_inner, .now_s = (int64_t)(env_wall_us(env) / 1000000)};
    host_list *hosts = ARENA_NEW(&folder.arena, host_list, servers.count);
    struct error *err = NULL;
    for (size_t i = 0; i < servers.count && !err; i++)
        err = parse_hosts(servers.items[i], &folder.arena, &hosts[i]);
    if (!err) err = fill(&folder, hosts, servers.count, days);
    for (size_t i = 0; i < servers.count; i++) VEC_RELEASE(&hosts[i]);
    issued_release(&folder.ca);
    buffer_release(&folder.ca_text);
    arena_release(&folder.arena);
    return err;
}

static struct error *run(struct args *args) {
    uint64_t days = CERTS_DEFAULT_DAYS;
    TRY(args_number(args, &days_flag, CA_DAYS, &days));
    if (days == 0) return usage_error(args, "--days must be at least 1");
    if (!args->operands[0][0]) return usage_error(args, "DIR is empty");
    struct words servers = {ARENA_NEW(&args->arena, const char *, 1 + args->repeats.count), 0};
    servers.items[servers.count++] = args->operands[1];
    VEC_EACH (each, &args->repeats) servers.items[servers.count++] = *each;
    struct env *env;
    TRY(env_uv_start(&(struct env_uv_options){.loops = 1}, &env));
    struct error *err = certs_make(env, args->operands[0], servers, (unsigned)days, false);
    env_uv_stop(env);
    return err;
}

const struct command certs_command = {
    .name = "certs",
    .operands = {"DIR", "HOST"},
    .last_repeats = true,
    .summary = "Make a cluster's CA, and a certificate for each host",
    .details =
        "Each HOST gets the folder DIR/HOST, for the --tls of the servers there. Give every name\n"
        "and address by which it is dialled, with commas between. Run this again to add hosts or\n"
        "to renew theirs: the CA stays, and a server takes up new files without a restart.\n"
        "A name after the first may start with *., for servers that share one certificate.",
    .examples = "puku certs certs db1 db2 db3\n"
                "puku certs certs db4,db4.example.com,10.0.0.4 --days 90",
    .flags = FLAGS(&days_flag),
    .run = run,
};
