/* files.c: a server's certificates, as its three files have them.
 *
 * The files are read each second, since no notice of change covers every way of replacing them,
 * links and mounted secrets included. What they hold is taken up once two looks have agreed, and
 * only as a whole. A job does the looking, one at a time, and alone touches struct tls_files. */
#include "base/files.h"
#include "base/log.h"
#include "base/reader.h"
#include "rpc/tls/context.h"

enum {
    LOOK_MS = 1000,
    DAY_S = 24 * 60 * 60,
    LONGEST_WARNING_S = 30 * DAY_S, /* And at most a quarter of a certificate's life. */
    REMIND_S = DAY_S / 4,
};

struct tls_files {
    struct timer timer;
    struct buffer adopted, seen; /* All three, as read_all gives them. */
    struct error *complaint;     /* The last that was logged. */
    int64_t remind_at_s;
};

static void wipe(struct buffer *bytes) {
    if (bytes->data) OPENSSL_cleanse(bytes->data, bytes->capacity);
    buffer_release(bytes);
}

static struct error *read_all(const struct tls *tls, struct buffer *out) {
    const char *paths[] = {tls->options.certificate, tls->options.key, tls->options.ca};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct buffer bytes CLEANUP(wipe) = {0};
        TRY(files_read(tls->env, paths[i], PEM_MAX_BYTES, &bytes));
        put_sized(out, buffer_slice(&bytes));
    }
    return NULL;
}

static struct error *adopt(struct tls *tls, struct slice contents) {
    const struct tls_options *paths = &tls->options;
    struct reader in = {.rest = contents};
    X509_LIST *chain CLEANUP(certificates_release) = NULL;
    X509_LIST *authorities CLEANUP(certificates_release) = NULL;
    EVP_PKEY *key CLEANUP(key_release) = NULL;
    TRY(error_wrap(pem_read_certificates(read_sized(&in), &chain), "%s", paths->certificate));
    TRY(error_wrap(pem_read_key(read_sized(&in), &key), "%s", paths->key));
    TRY(error_wrap(pem_read_certificates(read_sized(&in), &authorities), "%s", paths->ca));
    TRY(tls_adopt(tls, chain, key, authorities));
    wipe(&tls->files->adopted);
    put_bytes(&tls->files->adopted, contents);
    return NULL;
}

static struct error *renew(struct tls *tls) {
    struct tls_files *files = tls->files;
    struct buffer before CLEANUP(wipe) = files->seen;
    files->seen = (struct buffer){0};
    TRY(read_all(tls, &files->seen));
    struct slice now = buffer_slice(&files->seen);
    if (!slice_equal(now, buffer_slice(&before)) || slice_equal(now, buffer_slice(&files->adopted)))
        return NULL;
    TRY(adopt(tls, now));
    files->remind_at_s = 0;
    log_info("took up the new certificates of %s, good until %s", tls->options.certificate,
             date_format(tls_expiry_s(tls)).text);
    return NULL;
}

static void complain_once(struct tls_files *files, struct error *err) {
    if (err && !(files->complaint && strcmp(files->complaint->text, err->text) == 0))
        log_warn("keeping the old certificates until this is mended: %s", err->text);
    error_free(files->complaint);
    files->complaint = err;
}

static void warn_of_expiry(struct tls *tls) {
    const X509 *first = tls->first_to_expire; /* Only this job replaces it. */
    int64_t now_s = (int64_t)(env_wall_us(tls->env) / 1000000), end_s = tls_expiry_s(tls);
    int64_t life_s = end_s - date_seconds(X509_get0_notBefore(first));
    if (now_s < tls->files->remind_at_s || end_s - now_s > MIN(LONGEST_WARNING_S, life_s / 4))
        return;
    bool has_expired = now_s >= end_s;
    tls->files->remind_at_s = has_expired ? now_s + REMIND_S : MIN(now_s + REMIND_S, end_s);
    log_write(has_expired ? LOG_ERROR : LOG_WARN,
              "the certificate \"%s\" %s on %s, and from then no new connection succeeds; renew "
              "%s, which needs no restart",
              name_format(X509_get_subject_name(first)).text, has_expired ? "expired" : "expires",
              date_format(end_s).text, tls->options.certificate);
}

static struct error *look(void *arg) {
    struct tls *tls = arg;
    complain_once(tls->files, renew(tls));
    warn_of_expiry(tls);
    return NULL;
}

static void start_look(void *arg);

static void on_looked(void *arg, struct error *err) {
    struct tls *tls = arg;
    error_free(err);
    env_timer_start(tls->env, &tls->files->timer, LOOK_MS, start_look, tls);
}

static void start_look(void *arg) {
    struct tls *tls = arg;
    env_work(tls->env, LANE_BACKGROUND, look, on_looked, tls);
}

void tls_watch(struct tls *tls) {
    env_post(tls->env, start_look, tls);
}

static struct tls_options copy_options(const struct tls_options *options, struct arena *arena) {
    const char **names = ARENA_NEW(arena, const char *, options->peer_name_count);
    for (size_t i = 0; i < options->peer_name_count; i++)
        names[i] = arena_format(arena, "%s", options->peer_names[i]);
    return (struct tls_options){
        arena_format(arena, "%s", options->certificate), arena_format(arena, "%s", options->key),
        arena_format(arena, "%s", options->ca), names, options->peer_name_count};
}

struct error *tls_open(struct env *env, const struct tls_options *options, struct tls **out) {
    CHECK(OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, NULL));
    struct tls *tls = NEW(struct tls, .env = env, .files = xcalloc(1, sizeof(struct tls_files)));
    tls->options = copy_options(options, &tls->arena);
    struct buffer *contents = &tls->files->seen;
    struct error *err = read_all(tls, contents) ?: adopt(tls, buffer_slice(contents));
    if (err) tls_free(tls);
    *out = err ? NULL : tls;
    return err;
}

void tls_free(struct tls *tls) {
    if (!tls) return;
    if (tls->files) {
        wipe(&tls->files->adopted);
        wipe(&tls->files->seen);
        error_free(tls->files->complaint);
        free(tls->files);
    }
    X509_free(tls->first_to_expire);
    SSL_CTX_free(tls->context);
    arena_release(&tls->arena);
    free(tls);
}
