#include "rpc/channel.h"

/* A pool that is closing has no channels in its map, and counts those that have yet to finish. */

static void on_closed(void *arg, struct error *err) {
    struct rpc_pool *pool = arg;
    if (--pool->closing == 0 && pool->closed) pool->closed(pool->closed_arg, err);
}

static void close_channel(struct rpc_pool *pool, struct rpc_channel *channel) {
    pool->closing++;
    rpc_channel_close(channel, on_closed, pool);
}

struct rpc_channel *rpc_pool_get(struct rpc_pool *pool, const struct address *address) {
    struct address_text name = address_format(address);
    struct rpc_channel *channel = map_get(&pool->channels, slice_of_text(name.text));
    if (channel && !(pool->renew_ms && rpc_channel_has_aged(channel, pool->renew_ms)))
        return channel;
    if (channel) rpc_channel_close(channel, NULL, NULL);
    channel = rpc_channel_new(pool->env, address, pool->user);
    rpc_channel_secure(channel, pool->credentials);
    if (pool->closing)
        close_channel(pool, channel);
    else
        map_put(&pool->channels, slice_of_text(name.text), channel);
    return channel;
}

void rpc_pool_close(struct rpc_pool *pool, done_fn *done, void *arg) {
    pool->closed = done;
    pool->closed_arg = arg;
    MAP_EACH (entry, &pool->channels) close_channel(pool, entry->value);
    map_release(&pool->channels);
    pool->closing++;
    env_post_done(pool->env, on_closed, pool, NULL);
}
