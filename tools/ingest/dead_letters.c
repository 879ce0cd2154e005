#include "tools/ingest/dead_letters.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/utf8.h"
#include "model/text/chars.h"
#include "tools/ingest/base64.h"
#include "tools/text/output.h"

enum { WAIT_MS = 100 };

struct dead_letters {
    const struct pipeline *pipeline;
    int fd;
    struct buffer lines;
    rd_kafka_t *producer;
    struct error *failure; /* The first since the last sync. */
};

static void note_failure(struct dead_letters *letters, struct error *err) {
    if (letters->failure)
        error_free(err);
    else
        letters->failure = err;
}

/* The file */

static struct error *sync_folder(const char *path) {
    char *copy AUTO_FREE = xstrdup(path);
    int fd = open(dirname(copy), O_RDONLY | O_CLOEXEC);
    struct error *err =
        fd < 0 || fsync(fd) ? error_from_errno(errno, "could not sync %s", copy) : NULL;
    if (fd >= 0) close(fd);
    return err;
}

static struct error *open_file(struct dead_letters *letters, const char *path) {
    struct stat about;
    letters->fd = open(path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    if (letters->fd < 0 || fstat(letters->fd, &about))
        return error_from_errno(errno, "could not open %s", path);
    char last = '\n';
    if (about.st_size && pread(letters->fd, &last, 1, about.st_size - 1) == 1 && last != '\n')
        put_u8(&letters->lines, '\n'); /* After a line that a crash cut short. */
    return S_ISREG(about.st_mode) && !about.st_size ? sync_folder(path) : NULL;
}

static void put_payload(struct buffer *out, const char *name, struct slice bytes) {
    bool is_text = utf8_is_valid(bytes);
    buffer_format(out, ",\"%s%s\":", name, is_text ? "" : "_base64");
    if (!bytes.data) {
        put_text(out, "null");
    } else if (is_text) {
        json_put_string(out, bytes);
    } else {
        put_u8(out, '"');
        put_base64(out, bytes);
        put_u8(out, '"');
    }
}

/* One write, so that the lines of instances that share the file do not mingle. */
static void write_lines(struct dead_letters *letters) {
    struct error *err = output_write(letters->fd, buffer_slice(&letters->lines));
    if (err) err->code = ERR_IO;
    note_failure(letters, err);
    letters->lines.size = 0;
}

static void add_line(struct dead_letters *letters, const rd_kafka_message_t *message,
                     const char *reason) {
    struct buffer *out = &letters->lines;
    if (out->size >= MIB) write_lines(letters);
    put_text(out, "{\"topic\":");
    json_put_string(out, slice_of_text(rd_kafka_topic_name(message->rkt)));
    buffer_format(out, ",\"partition\":%d,\"offset\":%" PRId64 ",\"reason\":", message->partition,
                  message->offset);
    json_put_string(out, slice_of_text(reason));
    put_payload(out, "key", slice_of(message->key, message->key_len));
    put_payload(out, "value", slice_of(message->payload, message->len));
    put_text(out, "}\n");
}

/* The topic */

static void on_delivery(rd_kafka_t *producer UNUSED, const rd_kafka_message_t *message, void *arg) {
    note_failure(arg, kafka_error(message->err, rd_kafka_topic_name(message->rkt)));
}

static struct error *open_producer(struct dead_letters *letters, uint32_t timeout_ms) {
    char *timeout AUTO_FREE = xformat("%u", MAX(MIN(timeout_ms, 900000U), 1000U));
    const struct pair defaults[] = {{"acks", "all"},
                                    {"message.timeout.ms", timeout},
                                    {"message.max.bytes", "1000000000"}, /* The broker decides. */
                                    {"queue.buffering.max.kbytes", "262144"},
                                    {"compression.type", "lz4"},
                                    {0}};
    rd_kafka_conf_t *conf = kafka_configure(letters->pipeline, defaults);
    rd_kafka_conf_set_opaque(conf, letters);
    rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
    return kafka_open(RD_KAFKA_PRODUCER, conf, &letters->producer);
}

static void produce(struct dead_letters *letters, const rd_kafka_message_t *message,
                    const char *reason) {
    const char *topic = letters->pipeline->dead_letter_topic;
    char *partition AUTO_FREE = xformat("%d", message->partition);
    char *offset AUTO_FREE = xformat("%" PRId64, message->offset);
    rd_kafka_headers_t *headers;
    headers = rd_kafka_message_headers(message, &headers) ? rd_kafka_headers_new(4)
                                                          : rd_kafka_headers_copy(headers);
    rd_kafka_header_add(headers, "puku.topic", -1, rd_kafka_topic_name(message->rkt), -1);
    rd_kafka_header_add(headers, "puku.partition", -1, partition, -1);
    rd_kafka_header_add(headers, "puku.offset", -1, offset, -1);
    rd_kafka_header_add(headers, "puku.reason", -1, reason, -1);
    const rd_kafka_vu_t parts[] = {
        {RD_KAFKA_VTYPE_TOPIC, .u.cstr = topic},
        {RD_KAFKA_VTYPE_MSGFLAGS, .u.i = RD_KAFKA_MSG_F_COPY},
        {RD_KAFKA_VTYPE_KEY, .u.mem = {message->key, message->key_len}},
        {RD_KAFKA_VTYPE_VALUE, .u.mem = {message->payload, message->len}},
        {RD_KAFKA_VTYPE_HEADERS, .u.headers = headers},
    };
    rd_kafka_error_t *error = rd_kafka_produceva(letters->producer, parts, COUNT_OF(parts));
    if (!error) return; /* It has taken the headers. */
    note_failure(letters, kafka_error(rd_kafka_error_code(error), topic));
    rd_kafka_error_destroy(error);
    rd_kafka_headers_destroy(headers);
}

/* Both */

struct error *dead_letters_open(const struct pipeline *pipeline, uint32_t timeout_ms,
                                struct dead_letters **out) {
    *out = NULL;
    if (!pipeline->dead_letter_file && !pipeline->dead_letter_topic) return NULL;
    struct dead_letters *letters = NEW(struct dead_letters, .pipeline = pipeline, .fd = -1);
    struct error *err = NULL;
    if (pipeline->dead_letter_file) err = open_file(letters, pipeline->dead_letter_file);
    if (pipeline->dead_letter_topic && !err) err = open_producer(letters, timeout_ms);
    if (err)
        dead_letters_close(letters);
    else
        *out = letters;
    return error_wrap(err, "dead letters");
}

void dead_letters_close(struct dead_letters *letters) {
    if (!letters) return;
    if (letters->fd >= 0) close(letters->fd);
    if (letters->producer) rd_kafka_destroy(letters->producer);
    buffer_release(&letters->lines);
    error_free(letters->failure);
    free(letters);
}

void dead_letters_add(struct dead_letters *letters, const rd_kafka_message_t *message,
                      const char *reason) {
    if (letters->fd >= 0) add_line(letters, message, reason);
    if (letters->producer) produce(letters, message, reason);
}

struct error *dead_letters_sync(struct dead_letters *letters) {
    if (letters->lines.size) {
        write_lines(letters);
        if (fdatasync(letters->fd) && errno != EINVAL) /* A pipe has nothing to sync. */
            note_failure(letters,
                         error_new(ERR_IO, "could not sync the file: %s", strerror(errno)));
    }
    /* Each message has a timeout of its own. */
    while (letters->producer && rd_kafka_flush(letters->producer, WAIT_MS)) {
    }
    struct error *err = letters->failure;
    letters->failure = NULL;
    return error_wrap(err, "could not keep a dead letter");
}
