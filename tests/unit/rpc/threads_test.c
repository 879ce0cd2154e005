/* Real sockets and threads: calls are answered by workers while their connections come and go. */
#include <semaphore.h>

#include "base/uv/env_uv.h"
#include "rpc/channel.h"
#include "rpc/server.h"
#include "tests/unit/test.h"

enum { ROUNDS = 20, CALLS = 100, MAX_SIZE = 300000 };

struct dialler {
    struct env *env;
    const struct address *address;
    struct rpc_channel *channel;
    size_t round, settled, echoed, wrong;
    sem_t finished;
};

static struct error *echo(void *arg) {
    struct rpc_call *call = arg;
    struct buffer copy = {0};
    put_bytes(&copy, pb_slice(((const Kudu__WriteRequest *)call->request)->tablet_id));
    rpc_call_attach(call, &copy);
    rpc_call_reply(call, NULL);
    return NULL;
}

static void on_echoed(void *arg UNUSED, struct error *err) {
    CHECK(!err);
}

static void on_write(void *arg UNUSED, struct rpc_call *call) {
    env_work(call->env, LANE_FOREGROUND, echo, on_echoed, call);
}

static void start_round(void *arg);

static void on_closed(void *arg, struct error *err) {
    struct dialler *caller = arg;
    CHECK(!err);
    caller->wrong += caller->settled != CALLS;
    if (++caller->round < ROUNDS)
        start_round(caller);
    else
        sem_post(&caller->finished);
}

/* Each request repeats the low byte of its size. A round hangs up with half its calls open. */
static void on_reply(void *arg, const struct rpc_reply *reply, struct error *err) {
    struct dialler *caller = arg;
    if (reply) {
        struct slice bytes = reply->sidecars[0].bytes;
        caller->echoed++;
        caller->wrong += bytes.data[0] != (uint8_t)bytes.size ||
                         memcmp(bytes.data, bytes.data + 1, bytes.size - 1) != 0;
    } else {
        caller->wrong += err->code != ERR_CANCELLED;
        error_free(err);
    }
    if (++caller->settled == CALLS / 2) rpc_channel_close(caller->channel, on_closed, caller);
}

static void start_round(void *arg) {
    struct dialler *caller = arg;
    caller->channel = rpc_channel_new(caller->env, caller->address, "ada");
    caller->settled = 0;
    uint8_t *bytes AUTO_FREE = xmalloc(MAX_SIZE);
    for (size_t i = 0; i < CALLS; i++) {
        size_t size = i % 20 ? 1 + i : MAX_SIZE - i;
        memset(bytes, (uint8_t)size, size);
        Kudu__WriteRequest request = KUDU__WRITE_REQUEST__INIT;
        request.tablet_id = pb_bytes(slice_of(bytes, size));
        rpc_channel_call(caller->channel, &RPC_WRITE, &request, (struct rpc_options){0}, on_reply,
                         caller);
    }
}

static void test_workers_answer_while_callers_hang_up(void **state UNUSED) {
    struct env *env;
    assert_ok(env_uv_start(&(struct env_uv_options){.loops = 2}, &env));
    struct budget budget = {.limit = GIB};
    struct address address = {"127.0.0.1", 0};
    struct rpc_server *server = rpc_server_new(env, &budget);
    rpc_server_add(server, &(struct rpc_handler){&RPC_WRITE, on_write}, 1, 0, NULL);
    assert_ok(rpc_server_listen(server, &address));
    rpc_server_serve(server);

    struct dialler callers[4];
    for (size_t i = 0; i < COUNT_OF(callers); i++) {
        callers[i] = (struct dialler){.env = env_loop(env, i), .address = &address};
        sem_init(&callers[i].finished, 0, 0);
        env_post(callers[i].env, start_round, &callers[i]);
    }
    for (size_t i = 0; i < COUNT_OF(callers); i++) sem_wait(&callers[i].finished);
    env_uv_stop(env);
    rpc_server_free(server);
    for (size_t i = 0; i < COUNT_OF(callers); i++) {
        assert_int_equal(callers[i].wrong, 0);
        assert_int_equal(callers[i].echoed, ROUNDS * CALLS / 2);
    }
    assert_int_equal(budget_used(&budget), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_workers_answer_while_callers_hang_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
