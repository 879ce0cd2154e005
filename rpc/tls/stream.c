/* stream.c: a stream whose bytes travel as TLS records on another.
 *
 * 1. Writes are encrypted one piece at a time, each when the last has been sent. So a large reply
 *    is never in memory twice, its records are still in the cache when the kernel copies them, and
 *    it does not hold its loop. Small parts share records.
 * 2. Records are decrypted into the handler's own space. Some wait only while the stream is paused
 *    or about to start, and the plain stream is then paused too.
 * 3. It is freed in the plain stream's closed callback, which follows that of the last piece. */
#include <openssl/err.h>

#include "base/list.h"
#include "rpc/tls/records.h"

enum {
    RECORD_BYTES = 16 * KIB,
    RECORD_OVERHEAD = 64,
    PIECE_BYTES = 16 * RECORD_BYTES,
    SMALL_READ = 8 * KIB,
    LARGE_READ = 128 * KIB,
};

struct write {
    struct link link;
    done_fn *done;
    void *arg;
    size_t next, count; /* The parts before next, and the start of that one, are encrypted. */
    struct slice parts[];
};

struct tls_stream {
    struct stream stream;
    struct stream *plain;
    struct tls_session *session;
    const struct stream_handler *handler;
    void *arg;
    bool has_shaken, paused, plain_paused, closing;
    struct error *cause; /* Why it closed the plain stream, unless it was asked to. */

    struct buffer received; /* The session's input is the end of this. */
    bool is_flooded;        /* The last read would have filled a small buffer. */
    struct timer resume;

    struct list waiting; /* Writes with bytes that are not yet encrypted. */
    size_t waiting_bytes;
    struct list leaving; /* Those whose last bytes are in the piece. */
    struct buffer piece;
    bool is_sending;
};

static struct tls_stream *tls_stream_of(struct stream *stream) {
    return CONTAINER_OF(stream, struct tls_stream, stream);
}

static void on_piece_sent(void *arg, struct error *err);

static void send_output(struct tls_stream *self) {
    self->piece = self->session->output;
    self->session->output = (struct buffer){0};
    self->is_sending = true;
    struct slice bytes = buffer_slice(&self->piece);
    stream_write(self->plain, &bytes, 1, on_piece_sent, self);
}

/* The alert that says why reaches the peer if the socket takes it at once. */
static void shut(struct tls_stream *self, struct error *cause) {
    if (self->closing) {
        error_free(cause);
        return;
    }
    self->closing = true;
    self->cause = cause;
    if (!cause && self->has_shaken && !self->is_sending) SSL_shutdown(self->session->ssl);
    ERR_clear_error();
    if (!self->is_sending && self->session->output.size) send_output(self);
    stream_close(self->plain);
}

/* Sending */

static struct slice take_front(struct slice *part, size_t most) {
    struct slice front = slice_of(part->data, MIN(part->size, most));
    if (front.size) *part = slice_of(part->data + front.size, part->size - front.size);
    return front;
}

/* The first part that has bytes left, or NULL. Writes that have none move on. */
static struct slice *next_part(struct tls_stream *self) {
    for (struct write *write; (write = LIST_PEEK(&self->waiting, struct write, link));) {
        for (; write->next < write->count; write->next++)
            if (write->parts[write->next].size) return &write->parts[write->next];
        list_push(&self->leaving, list_pop(&self->waiting));
    }
    return NULL;
}

/* The plaintext of a record, gathered in scratch unless it lies in one part. */
static struct slice next_record(struct tls_stream *self, uint8_t scratch[static RECORD_BYTES]) {
    size_t size = MIN(self->waiting_bytes, RECORD_BYTES);
    self->waiting_bytes -= size;
    for (size_t gathered = 0; gathered < size;) {
        struct slice bytes = take_front(next_part(self), size - gathered);
        if (bytes.size == size) return bytes;
        memcpy(scratch + gathered, bytes.data, bytes.size);
        gathered += bytes.size;
    }
    return slice_of(scratch, size);
}

static struct error *encrypt_piece(struct tls_stream *self) {
    uint8_t scratch[RECORD_BYTES];
    size_t size = MIN(self->waiting_bytes, PIECE_BYTES);
    size_t records = (size + RECORD_BYTES - 1) / RECORD_BYTES;
    buffer_reserve(&self->session->output, size + records * RECORD_OVERHEAD);
    while (records--) {
        struct slice record = next_record(self, scratch);
        if (SSL_write(self->session->ssl, record.data, (int)record.size) <= 0)
            return openssl_error(ERR_NETWORK, "TLS");
    }
    next_part(self);
    return NULL;
}

static void send_piece(struct tls_stream *self) {
    if (self->is_sending || self->closing) return;
    struct error *err = self->has_shaken && self->waiting.count ? encrypt_piece(self) : NULL;
    if (err)
        shut(self, err);
    else if (self->session->output.size || self->leaving.count)
        send_output(self);
}

static void finish_writes(struct list *writes, const struct error *err) {
    for (struct write *write; (write = LIST_POP(writes, struct write, link)); free(write))
        write->done(write->arg, error_copy(err));
}

static void on_piece_sent(void *arg, struct error *err) {
    struct tls_stream *self = arg;
    buffer_release(&self->piece);
    struct list sent = self->leaving;
    self->leaving = (struct list){0};
    self->is_sending = false;
    if (err) shut(self, error_copy(err));
    finish_writes(&sent, err);
    error_free(err);
    send_piece(self);
}

static void write_parts(struct stream *stream, const struct slice *parts, size_t count,
                        done_fn *done, void *arg) {
    struct tls_stream *self = tls_stream_of(stream);
    struct write *write = xmalloc(sizeof *write + count * sizeof *parts);
    *write = (struct write){.done = done, .arg = arg, .count = count};
    copy_bytes(write->parts, parts, count * sizeof *parts);
    for (size_t i = 0; i < count; i++) self->waiting_bytes += parts[i].size;
    list_push(&self->waiting, &write->link);
    send_piece(self);
}

/* Receiving */

static bool has_input(const struct tls_stream *self) {
    return self->session->input.size || SSL_pending(self->session->ssl);
}

static void update_pause(struct tls_stream *self) {
    bool paused = self->paused || has_input(self);
    if (paused != self->plain_paused && !self->closing) stream_pause(self->plain, paused);
    self->plain_paused = paused;
}

static struct error *read_error(const SSL *ssl, int outcome) {
    switch (SSL_get_error(ssl, outcome)) {
    case SSL_ERROR_WANT_READ: return NULL;
    case SSL_ERROR_ZERO_RETURN:
        return error_new(ERR_NETWORK, "connection closed by the other side");
    default: return openssl_error(ERR_NETWORK, "TLS");
    }
}

/* OpenSSL declines each request to renegotiate with a warning, and reads on. Those would pile up
 * without bound for a peer that reads nothing. */
static struct error *check_unanswered(const struct tls_stream *self, size_t output_before) {
    if (!self->has_shaken || self->session->output.size == output_before ||
        SSL_version(self->session->ssl) >= TLS1_3_VERSION)
        return NULL;
    return error_new(ERR_NETWORK, "TLS: the other side asked to renegotiate");
}

static void decrypt(void *arg) {
    struct tls_stream *self = arg;
    SSL *ssl = self->session->ssl;
    while (!self->paused && !self->closing && has_input(self)) {
        size_t room, output_before = self->session->output.size;
        uint8_t *space = self->handler->space(self->arg, &room);
        ERR_clear_error();
        int size = SSL_read(ssl, space, (int)MIN(room, RECORD_BYTES));
        struct error *err = size > 0 ? NULL : read_error(ssl, size);
        if (!err) err = check_unanswered(self, output_before);
        self->has_shaken = self->has_shaken || SSL_is_init_finished(ssl);
        if (size > 0) self->handler->received(self->arg, (size_t)size);
        if (err) shut(self, err);
    }
    if (!self->session->input.size) buffer_release(&self->received); /* Most streams are idle. */
    update_pause(self);
    send_piece(self);
}

static uint8_t *on_space(void *arg, size_t *size) {
    struct tls_stream *self = arg;
    CHECK(!self->session->input.size);
    self->received.size = 0;
    *size = self->is_flooded ? LARGE_READ : SMALL_READ;
    return buffer_reserve(&self->received, *size);
}

static void on_received(void *arg, size_t size) {
    struct tls_stream *self = arg;
    self->is_flooded = size >= SMALL_READ;
    self->session->input = slice_of(self->received.data, size);
    decrypt(self);
}

static void set_paused(struct stream *stream, bool paused) {
    struct tls_stream *self = tls_stream_of(stream);
    self->paused = paused;
    update_pause(self);
    if (!paused && has_input(self) && !self->closing)
        env_timer_start(stream->env, &self->resume, 0, decrypt, self);
}

/* Its life */

static void on_closed(void *arg, struct error *err) {
    struct tls_stream *self = arg;
    self->closing = true;
    env_timer_stop(self->stream.env, &self->resume);
    struct error *abandoned = error_new(ERR_NETWORK, "connection closed");
    finish_writes(&self->leaving, abandoned);
    finish_writes(&self->waiting, abandoned);
    error_free(abandoned);
    error_free(err ? self->cause : NULL);
    self->handler->closed(self->arg, err ?: self->cause);
    tls_session_free(self->session);
    buffer_release(&self->received);
    free(self);
}

static void start(struct stream *stream, const struct stream_handler *handler, void *arg) {
    static const struct stream_handler records = {on_space, on_received, on_closed};
    struct tls_stream *self = tls_stream_of(stream);
    self->handler = handler;
    self->arg = arg;
    stream_start(self->plain, &records, self);
    set_paused(stream, self->paused);
}

static void close_stream(struct stream *stream) {
    shut(tls_stream_of(stream), NULL);
}

struct stream *tls_session_wrap(struct tls_session *session, struct stream *plain,
                                struct slice early) {
    static const struct stream_ops ops = {start, set_paused, write_parts, close_stream};
    struct tls_stream *self = NEW(struct tls_stream, {&ops, plain->env, plain->peer}, plain,
                                  session, .has_shaken = SSL_is_init_finished(session->ssl));
    if (early.size) put_bytes(&self->received, early);
    session->input = buffer_slice(&self->received);
    return &self->stream;
}

struct stream *tls_accept(struct tls *tls, struct stream *plain) {
    return tls_session_wrap(tls_session_accept(tls, false), plain, (struct slice){0});
}
