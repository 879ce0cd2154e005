#include "lake/store/aws_config.h"

#include "base/text.h"
#include "lake/store/aws_files.h"

#define REGION_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"

struct sources {
    struct env *env;
    struct arena *arena;
    const char *profile, *config_section;
    const char *credentials_path, *config_path;
    const struct aws_setting *credentials, *config;
};

static const char *variable(const struct sources *from, const char *name) {
    struct slice value = slice_trim(slice_of_text(env_variable(from->env, name) ?: ""));
    return value.size ? arena_text(from->arena, value) : NULL;
}

static const char *in_profile(const struct sources *from, const char *name) {
    return aws_file_get(from->credentials, from->profile, name)
               ?: aws_file_get(from->config, from->config_section, name);
}

/* Without a HOME, only the path that messages show is left of a file in it. */
static struct error *read_file(const struct sources *from, const char **path,
                               const struct aws_setting **out) {
    if (strncmp(*path, "~/", 2) == 0) {
        const char *home = env_variable(from->env, "HOME");
        if (!home) return NULL;
        *path = arena_format(from->arena, "%s%s", home, *path + 1);
    }
    return aws_file_read(from->env, *path, from->arena, out);
}

static struct error *read_files(struct sources *from) {
    from->credentials_path = variable(from, "AWS_SHARED_CREDENTIALS_FILE") ?: "~/.aws/credentials";
    from->config_path = variable(from, "AWS_CONFIG_FILE") ?: "~/.aws/config";
    TRY(read_file(from, &from->credentials_path, &from->credentials));
    TRY(read_file(from, &from->config_path, &from->config));

    const char *chosen = variable(from, "AWS_PROFILE") ?: variable(from, "AWS_DEFAULT_PROFILE");
    from->profile = chosen ?: "default";
    from->config_section = arena_format(from->arena, "profile %s", from->profile);
    if (aws_file_has(from->config, from->config_section)) return NULL;
    if (strcmp(from->profile, "default") == 0)
        from->config_section = "default";
    else if (!aws_file_has(from->credentials, from->profile))
        return error_new(ERR_INVALID, "AWS_PROFILE is \"%s\", but %s has no [%s] and %s no [%s]",
                         from->profile, from->credentials_path, from->profile, from->config_path,
                         from->config_section);
    return NULL;
}

/* Keys */

/* These go into headers and URLs. */
static bool is_one_word(const char *text) {
    for (; *text; text++)
        if (*text <= ' ' || *text > '~') return false;
    return true;
}

/* All three come from one place, so that no key is paired with another's token. */
static struct error *take_keys(const char *place, const char *key_id, const char *secret,
                               const char *token, struct aws_config *out) {
    if (!key_id || !secret)
        return error_new(ERR_INVALID, "%s has %s", place,
                         key_id ? "an access key id but no secret access key"
                                : "a secret access key but no access key id");
    if (!is_one_word(key_id) || !is_one_word(secret) || !is_one_word(token ?: ""))
        return error_new(ERR_INVALID, "a key or token in %s holds a space, or more than ASCII",
                         place);
    out->signer.key_id = key_id;
    out->signer.secret = secret;
    out->session_token = token;
    return NULL;
}

static struct error *keys_from_file(const struct sources *from, const struct aws_setting *file,
                                    const char *path, const char *section, struct aws_config *out) {
    const char *key_id = aws_file_get(file, section, "aws_access_key_id");
    const char *secret = aws_file_get(file, section, "aws_secret_access_key");
    if (out->signer.key_id || (!key_id && !secret)) return NULL;
    return take_keys(arena_format(from->arena, "[%s] of %s", section, path), key_id, secret,
                     aws_file_get(file, section, "aws_session_token"), out);
}

static struct error *refuse_setting(const struct sources *from, const char *name) {
    if (!in_profile(from, name)) return NULL;
    return error_new(ERR_UNSUPPORTED,
                     "the AWS profile \"%s\" uses %s, but Puku takes only keys: write them to %s, "
                     "where they may be renewed at any time",
                     from->profile, name, from->credentials_path);
}

static struct error *find_keys(const struct sources *from, struct aws_config *out) {
    const char *key_id = variable(from, "AWS_ACCESS_KEY_ID");
    const char *secret = variable(from, "AWS_SECRET_ACCESS_KEY");
    if (key_id || secret)
        return take_keys("the environment", key_id, secret, variable(from, "AWS_SESSION_TOKEN"),
                         out);
    TRY(refuse_setting(from, "role_arn")); /* Any keys beside it are not the identity meant. */
    TRY(keys_from_file(from, from->credentials, from->credentials_path, from->profile, out));
    TRY(keys_from_file(from, from->config, from->config_path, from->config_section, out));
    if (out->signer.key_id) return NULL;
    static const char *const other_ways[] = {"credential_process", "sso_session", "sso_start_url"};
    for (size_t i = 0; i < COUNT_OF(other_ways); i++) TRY(refuse_setting(from, other_ways[i]));
    return error_new(ERR_INVALID,
                     "there are no S3 credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY "
                     "for every server, or put them under [%s] in %s",
                     from->profile, from->credentials_path);
}

/* Places */

static struct error *find_region(const struct sources *from, const char **out) {
    const char *region = variable(from, "AWS_REGION") ?: variable(from, "AWS_DEFAULT_REGION");
    *out = region ?: in_profile(from, "region") ?: "us-east-1";
    if ((*out)[strspn(*out, REGION_CHARACTERS)] == '\0') return NULL;
    return error_new(ERR_INVALID, "the AWS region \"%s\" is not a name such as eu-west-1", *out);
}

static const char *named_endpoint(const struct sources *from) {
    const char *url = variable(from, "AWS_ENDPOINT_URL_S3") ?: variable(from, "AWS_ENDPOINT_URL");
    const char *services = in_profile(from, "services");
    if (!url && services)
        url = aws_file_get(from->config, arena_format(from->arena, "services %s", services),
                           "s3.endpoint_url");
    return url ?: in_profile(from, "s3.endpoint_url") ?: in_profile(from, "endpoint_url");
}

static struct error *find_endpoint(const struct sources *from, struct aws_config *out) {
    const char *url = named_endpoint(from), *region = out->signer.region;
    const char *style = in_profile(from, "s3.addressing_style") ?: "auto";
    out->bucket_in_host = strcmp(style, "virtual") == 0 || (!url && strcmp(style, "path") != 0);
    if (!url)
        url = arena_format(from->arena, "https://s3.%s.amazonaws.com%s", region,
                           strncmp(region, "cn-", 3) == 0 ? ".cn" : "");

    struct slice whole = slice_of_text(url);
    while (whole.size && whole.data[whole.size - 1] == '/') whole.size--;
    struct slice rest = whole;
    if (strpbrk(url, "@?#"))
        return error_new(ERR_INVALID, "the S3 endpoint may not hold credentials or a query");
    if (!is_one_word(url) || !(slice_skip(&rest, "https://") || slice_skip(&rest, "http://")))
        return error_new(ERR_INVALID, "the S3 endpoint \"%s\" is not a URL such as %s", url,
                         "https://s3.example.com:9000");
    out->endpoint = arena_text(from->arena, whole);
    return NULL;
}

struct error *aws_config_load(struct env *env, struct arena *arena, struct aws_config *out) {
    struct sources from = {.env = env, .arena = arena};
    *out = (struct aws_config){0};
    TRY(read_files(&from));
    TRY(find_keys(&from, out));
    TRY(find_region(&from, &out->signer.region));
    out->authorities_file = variable(&from, "AWS_CA_BUNDLE") ?: in_profile(&from, "ca_bundle");
    return find_endpoint(&from, out);
}
