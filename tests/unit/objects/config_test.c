/* What users type: locations, and AWS's variables and files. */
#include "base/files.h"
#include "base/http.h"
#include "base/sim/sim.h"
#include "base/text.h"
#include "lake/store/s3_call.h"
#include "tests/unit/test.h"

static void test_a_location_has_one_spelling(void **state UNUSED) {
    static const char *const cases[][2] = {
        {"/data//lake/./", "/data/lake"},
        {"file:///data/my lake", "/data/my lake"},
        {"S3A://my.bucket/", "s3://my.bucket"},
        {"s3://bucket/a@b:c//d/", "s3://bucket/a@b:c/d"},
        {"webhdfs://node/lake", "webhdfs://node:9870/lake"},
        {"webhdfs://node:1/a@b", "webhdfs://node:1/a@b"},
        {"swebhdfs://[::1]/lake/", "swebhdfs://[::1]:9871/lake"},
    };
    struct arena arena CLEANUP(arena_release) = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *location = NULL;
        assert_ok(objects_location(cases[i][0], &arena, &location));
        assert_string_equal(location, cases[i][1]);
        assert_ok(objects_location(cases[i][1], &arena, &location));
        assert_string_equal(location, cases[i][1]);
    }
}

static void test_a_wrong_location_is_explained(void **state UNUSED) {
    static const char *const cases[][2] = {
        {"", "an absolute path"},
        {"lake", "an absolute path"},
        {"gs://bucket", "s3://bucket/prefix"},
        {"/", "below the root"},
        {"/a/../b", "without \"..\""},
        {"/a\nb", "printable"},
        {"file://host/a", "file:///data/lake"},
        {"s3:///a", "a bucket's name"},
        {"s3://../a", "a bucket's name"},
        {"s3://minio:9000/bucket", "AWS_ENDPOINT_URL"},
        {"s3://id:hush@bucket", "may not hold credentials"},
        {"s3://id:12hush/more@bucket", "may not hold credentials"},
        {"hdfs://node:8020/lake", "webhdfs://namenode:9870/lake"},
        {"webhdfs:///lake", "name the NameNode"},
        {"webhdfs://node?a/lake", "name the NameNode"},
        {"webhdfs://node:99999/lake", "99999"},
    };
    struct arena arena CLEANUP(arena_release) = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error *err = objects_location(cases[i][0], &arena, &(const char *){NULL});
        assert_false(err && strstr(err->text, "hush"));
        assert_fails(err, ERR_INVALID, cases[i][1]);
    }
}

static struct error *describe_request(void *arg, struct sim_machine *from UNUSED,
                                      const struct http_request *request,
                                      struct http_response *response) {
    const struct http_signer *signer = request->signer;
    buffer_format(arg, "%s %s %s %s", request->url, signer->region, signer->key_id, signer->secret);
    for (size_t i = 0; i < request->headers.count; i++)
        buffer_format(arg, " %s", request->headers.items[i]);
    response->status = 204;
    return NULL;
}

static void write_text(struct env *env, const char *path, const char *text) {
    struct file *file = NULL;
    if (!text) return;
    assert_ok(env_open(env, path, FILE_CREATE, &file));
    assert_ok(file_write(file, 0, slice_of_text(text)));
    file_close(file);
}

struct setup {
    const char *variables; /* "A=1|B=2" */
    const char *credentials, *config;
    const char *expected; /* The request, or a phrase of the error. */
};

static struct error *make_request(const struct setup *setup, struct buffer *seen) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct sim *sim = sim_new(1);
    struct env *env = sim_boot(sim_add_machine(sim, "host", 1));
    sim_set_http(sim, describe_request, seen);
    sim_set_variable(sim, "HOME", "/home");
    for (struct slice rest = slice_of_text(setup->variables); rest.size;) {
        struct slice value = slice_take_until(&rest, '|');
        const char *name = arena_text(&arena, slice_take_until(&value, '='));
        sim_set_variable(sim, name, arena_text(&arena, value));
    }
    assert_ok(files_make_dirs(env, "/home/.aws"));
    write_text(env, "/home/.aws/credentials", setup->credentials);
    write_text(env, "/home/.aws/config", setup->config);
    struct objects *objects = NULL;
    struct error *err =
        objects_open(env, "s3://b/p", NULL, &objects) ?: objects_remove(objects, "f");
    objects_close(objects);
    sim_free(sim);
    return err;
}

#define KEYS "AWS_ACCESS_KEY_ID=id|AWS_SECRET_ACCESS_KEY=hush"
#define LINES "aws_access_key_id = file\naws_secret_access_key = hush/+=\n"
#define ON_AWS "https://b.s3.us-east-1.amazonaws.com/p/f us-east-1 "

static void test_keys_and_places_are_found_as_aws_finds_them(void **state UNUSED) {
    static const struct setup cases[] = {
        {KEYS, "[default]\n" LINES "aws_session_token = t", NULL, ON_AWS "id hush"},
        {KEYS "|AWS_SESSION_TOKEN=t\r|AWS_REGION=cn-north-1|AWS_DEFAULT_REGION=x", NULL, NULL,
         "https://b.s3.cn-north-1.amazonaws.com.cn/p/f cn-north-1 id hush x-amz-security-token: t"},
        {KEYS "|AWS_ENDPOINT_URL=http://a|AWS_ENDPOINT_URL_S3=http://s:9/", NULL,
         "[default]\nregion=r\nendpoint_url=http://c", "http://s:9/b/p/f r id hush"},
        {"AWS_ACCESS_KEY_ID=", "[other]\naws_session_token=t\n[default]\n" LINES, NULL,
         ON_AWS "file hush/+="},
        {"", NULL, "[default]\n" LINES, ON_AWS "file hush/+="},
        {"AWS_CONFIG_FILE=~/.aws/credentials|AWS_SHARED_CREDENTIALS_FILE=/none|AWS_PROFILE=a b",
         "[profile \"a b\"]\n" LINES, NULL, ON_AWS "file hush/+="},
        {"",
         "\xef\xbb\xbf; mine\r\n [ default ]# now\r\n\tAWS_Access_Key_Id: \"file\" ; old\r\n\r\n"
         "\taws_secret_access_key=hush#1",
         NULL, ON_AWS "file hush#1"},
        {"AWS_PROFILE=lake", "[lake]\n" LINES,
         "[default]\nregion=no\n[profile  lake]\ns3 =\n  region = no\n  addressing_style = path\n"
         "region = r\n",
         "https://s3.r.amazonaws.com/b/p/f r file hush/+="},
        {KEYS, NULL,
         "[default]\nservices=own\nendpoint_url=http://no\ns3=\n addressing_style=virtual\n"
         "[services own]\nsqs =\n endpoint_url=http://no\ns3 =\n endpoint_url=https://own\n",
         "https://b.own/p/f us-east-1 id hush"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer seen CLEANUP(buffer_release) = {0};
        assert_ok(make_request(&cases[i], &seen));
        assert_string_equal((const char *)seen.data, cases[i].expected);
    }
}

static void test_a_wrong_setup_is_explained_without_its_secrets(void **state UNUSED) {
    static const struct setup cases[] = {
        {"", NULL, NULL, "s3://b/p/f: there are no S3 credentials"},
        {"HOME=", "[default]\n" LINES, NULL, "under [default] in ~/.aws/credentials"},
        {"AWS_SECRET_ACCESS_KEY=hush", "[default]\n" LINES, NULL, "but no access key id"},
        {"AWS_PROFILE=lake", "[default]\n" LINES, NULL, "/home/.aws/credentials has no [lake]"},
        {"", "[default]\naws_access_key_id=a", "[default]\n" LINES, "but no secret access key"},
        {"", LINES, NULL, "credentials, line 1: a profile"},
        {"", "[default]\n\nhush", NULL, "credentials, line 3: expected \"name = value\""},
        {"", "[default hush", NULL, "line 1: expected \"[profile]\""},
        {"", "[default]\n" LINES, "[default]\nrole_arn=r", "uses role_arn"},
        {"", NULL, "[default]\ncredential_process=hush", "uses credential_process"},
        {KEYS "|AWS_SESSION_TOKEN=hush\r\nhost: x", NULL, NULL, "holds a space"},
        {KEYS "|AWS_REGION=a.example/", NULL, NULL, "not a name such as eu-west-1"},
        {KEYS "|AWS_ENDPOINT_URL=minio:9000", NULL, NULL, "\"minio:9000\" is not a URL"},
        {KEYS "|AWS_ENDPOINT_URL=http://", NULL, NULL, "is not a URL"},
        {KEYS "|AWS_ENDPOINT_URL=http://a:hush@b", NULL, NULL, "may not hold credentials"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer seen CLEANUP(buffer_release) = {0};
        struct error *err = make_request(&cases[i], &seen);
        if (!err || !strstr(err->text, cases[i].expected) || strstr(err->text, "hush"))
            FAIL("expected \"%s\", got \"%s\"", cases[i].expected, err ? err->text : "");
        assert_int_equal(seen.size, 0);
        error_free(err);
    }
}

static void test_a_handle_takes_up_renewed_keys(void **state UNUSED) {
    struct buffer seen CLEANUP(buffer_release) = {0};
    struct sim *sim = sim_new(1);
    struct env *env = sim_boot(sim_add_machine(sim, "host", 1));
    struct objects *objects = NULL;
    sim_set_http(sim, describe_request, &seen);
    sim_set_variable(sim, "AWS_CONFIG_FILE", "/config");
    assert_ok(objects_open(env, "s3://dotted.name", NULL, &objects));
    assert_fails(objects_remove(objects, "f"), ERR_INVALID, "there are no S3 credentials");
    write_text(env, "/config", "[default]\n" LINES);
    assert_ok(objects_remove(objects, "f"));
    write_text(env, "/config", "[default]\naws_access_key_id=new\naws_secret_access_key=newer");
    sim_run_for(sim, S3_SETTINGS_LIFE_MS);
    seen.size = 0;
    assert_ok(objects_remove(objects, "f"));
    assert_string_equal((const char *)seen.data,
                        "https://s3.us-east-1.amazonaws.com/dotted.name/f us-east-1 new newer");
    objects_close(objects);
    sim_free(sim);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_location_has_one_spelling),
        cmocka_unit_test(test_a_wrong_location_is_explained),
        cmocka_unit_test(test_keys_and_places_are_found_as_aws_finds_them),
        cmocka_unit_test(test_a_wrong_setup_is_explained_without_its_secrets),
        cmocka_unit_test(test_a_handle_takes_up_renewed_keys),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
