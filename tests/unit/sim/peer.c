#include "tests/unit/sim/peer.h"

struct sending {
    struct peer *peer;
    uint8_t bytes[];
};

static void sent(void *arg, struct error *err) {
    struct sending *sending = arg;
    sending->peer->writes_pending--;
    sending->peer->writes_failed += err != NULL;
    error_free(err);
    free(sending);
}

void peer_send(struct peer *peer, struct slice bytes) {
    struct sending *sending = xmalloc(sizeof *sending + bytes.size);
    sending->peer = peer;
    copy_bytes(sending->bytes, bytes.data, bytes.size);
    size_t half = bytes.size / 2;
    struct slice parts[] = {{sending->bytes, half}, {sending->bytes + half, bytes.size - half}};
    peer->writes_pending++;
    stream_write(peer->stream, parts, COUNT_OF(parts), sent, sending);
}

static uint8_t *space(void *arg, size_t *size) {
    struct peer *peer = arg;
    *size = 10000;
    return buffer_reserve(&peer->received, *size);
}

static void received(void *arg, size_t size) {
    struct peer *peer = arg;
    struct slice bytes = {buffer_extend(&peer->received, size), size};
    if (peer->echoes) peer_send(peer, bytes);
    if (peer->close_after && peer->received.size >= peer->close_after) stream_close(peer->stream);
}

static void closed(void *arg, struct error *err) {
    struct peer *peer = arg;
    peer->closed = true;
    peer->close_code = err ? err->code : 0;
    peer->writes_pending_at_close = peer->writes_pending;
    error_free(err);
    if (peer->on_closed) peer->on_closed(peer->arg);
}

void peer_accept(void *peer, struct stream *stream) {
    static const struct stream_handler handler = {space, received, closed};
    ((struct peer *)peer)->stream = stream;
    stream_start(stream, &handler, peer);
}

void peer_connect(struct peer *peer, struct env *env, const struct address *address) {
    peer_accept(peer, env_connect(env, address));
}
