#include "tools/load/source.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "model/text/chars.h"

enum {
    CHUNK = 256 * 1024,
    GZIP_ONLY = 16 + MAX_WBITS,
    QUIET_MS = 1000, /* A pipe that pauses this long ends the sample, so its rows get written. */
};

static void drop_front(struct buffer *buffer, size_t size) {
    buffer->size -= size;
    if (size) memmove(buffer->data, buffer->data + size, buffer->size);
}

static struct error *read_raw(struct source *source, struct buffer *out) {
    ssize_t size = read(source->fd, buffer_reserve(out, CHUNK), CHUNK);
    if (size < 0) return error_from_errno(errno, "could not read it");
    out->size += (size_t)size;
    source->read += (size_t)size;
    source->raw_ended = size == 0;
    return NULL;
}

static struct error *inflate_some(struct source *source) {
    z_stream *inflater = &source->inflater;
    if (!source->raw.size && !source->raw_ended) TRY(read_raw(source, &source->raw));
    if (!source->raw.size && !source->inside_member) {
        source->plain_ended = true;
        return NULL;
    }
    if (!source->inside_member) inflateReset(inflater); /* Files may be joined end to end. */
    inflater->next_in = source->raw.data;
    inflater->avail_in = (uInt)source->raw.size;
    inflater->next_out = buffer_reserve(&source->plain, CHUNK);
    inflater->avail_out = CHUNK;
    int status = inflate(inflater, Z_NO_FLUSH);
    drop_front(&source->raw, source->raw.size - inflater->avail_in);
    source->plain.size += CHUNK - inflater->avail_out;
    source->inside_member = status != Z_STREAM_END;
    if (status == Z_OK || status == Z_STREAM_END) return NULL;
    return error_new(ERR_CORRUPT, "the gzip data is damaged: %s",
                     inflater->msg ? inflater->msg : "it ends early");
}

static struct error *read_plain(struct source *source) {
    if (source->gzip) return inflate_some(source);
    if (!source->raw_ended) TRY(read_raw(source, &source->plain));
    source->plain_ended = source->raw_ended;
    return NULL;
}

/* Moves plain to text, but for an unfinished character. The text before a fault is given first, so
 * that the fault is reported at its own line. */
static struct error *convert(struct source *source) {
    if (!source->converting) {
        put_bytes(&source->text, buffer_slice(&source->plain));
        source->plain.size = 0;
        return NULL;
    }
    size_t left = source->plain.size, room = 4 * left + 16;
    char *from = (char *)source->plain.data;
    char *start = (char *)buffer_reserve(&source->text, room), *to = start;
    bool illegal =
        iconv(source->converter, &from, &left, &to, &room) == (size_t)-1 && errno == EILSEQ;
    source->text.size += (size_t)(to - start);
    drop_front(&source->plain, source->plain.size - left);
    if (to == start && (illegal || (left && source->plain_ended)))
        return error_new(ERR_INVALID, "the text is not valid %s", source->encoding);
    return NULL;
}

static struct error *read_text(struct source *source) {
    if (!source->plain_ended) TRY(read_plain(source));
    TRY(convert(source));
    source->ended = source->plain_ended && !source->plain.size;
    return NULL;
}

static struct error *detect_gzip(struct source *source) {
    while (source->plain.size < 2 && !source->plain_ended) TRY(read_plain(source));
    struct slice start = buffer_slice(&source->plain);
    if (!text_take(&start, "\x1f\x8b")) return NULL;
    CHECK(inflateInit2(&source->inflater, GZIP_ONLY) == Z_OK);
    source->gzip = true;
    put_bytes(&source->raw, buffer_slice(&source->plain));
    source->plain.size = 0;
    return NULL;
}

static struct error *detect_encoding(struct source *source) {
    static const struct {
        const char *encoding, *mark;
        size_t size;
    } marks[] = {{NULL, "\xef\xbb\xbf", 3},
                 {"UTF-32LE", "\xff\xfe\0\0", 4},
                 {"UTF-32BE", "\0\0\xfe\xff", 4},
                 {"UTF-16LE", "\xff\xfe", 2},
                 {"UTF-16BE", "\xfe\xff", 2}};
    struct buffer *plain = &source->plain;
    while (plain->size < 4 && !source->plain_ended) TRY(read_plain(source));
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (plain->size < marks[i].size || memcmp(plain->data, marks[i].mark, marks[i].size) != 0)
            continue;
        source->encoding = marks[i].encoding;
        drop_front(plain, marks[i].size);
        break;
    }
    if (!source->encoding) return NULL;
    source->converter = iconv_open("UTF-8", source->encoding);
    source->converting = (intptr_t)source->converter != -1;
    if (source->converting) return NULL;
    return error_new(ERR_INVALID, "there is no encoding %s; iconv --list names them",
                     excerpt(slice_of_text(source->encoding)).text);
}

static bool has_gone_quiet(const struct source *source) {
    if (source->size || source->raw.size || source->raw_ended) return false;
    const uint8_t *text = source->text.data;
    size_t size = source->text.size;
    /* Nothing could be written before a line has followed the header. */
    if (size < 2 || text[size - 1] != '\n' || !memchr(text, '\n', size - 1)) return false;
    return poll(&(struct pollfd){.fd = source->fd, .events = POLLIN}, 1, QUIET_MS) == 0;
}

static struct error *read_sample(struct source *source) {
    TRY(detect_gzip(source));
    TRY(detect_encoding(source));
    buffer_reserve(&source->text, CHUNK);
    TRY(convert(source));
    while (!source->ended && source->text.size <= SOURCE_MAX_LINE && !has_gone_quiet(source))
        TRY(read_text(source));
    return NULL;
}

struct error *source_open(struct source *source, const char *path, const char *encoding) {
    bool standard = strcmp(path, "-") == 0;
    *source = (struct source){
        .name = standard ? "<stdin>" : path,
        .fd = standard ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC),
        .encoding = encoding,
        .sampling = true,
    };
    struct stat status;
    if (source->fd < 0 || fstat(source->fd, &status) != 0)
        return error_from_errno(errno, "could not open it");
    source->start = lseek(source->fd, 0, SEEK_CUR);
    if (S_ISREG(status.st_mode) && status.st_size > source->start)
        source->size = (uint64_t)(status.st_size - source->start);
    return read_sample(source);
}

static void release_stages(struct source *source) {
    if (source->gzip) inflateEnd(&source->inflater);
    if (source->converting) iconv_close(source->converter);
    buffer_release(&source->raw);
    buffer_release(&source->plain);
    buffer_release(&source->text);
}

void source_close(struct source *source) {
    release_stages(source);
    if (source->fd >= 0) close(source->fd);
}

struct error *source_rewind(struct source *source, bool sampling) {
    source->sampling = sampling;
    source->used = 0;
    if (!source->moved) return NULL;
    CHECK(source->size);
    release_stages(source);
    *source = (struct source){.name = source->name,
                              .size = source->size,
                              .sampling = sampling,
                              .fd = source->fd,
                              .start = source->start,
                              .encoding = source->encoding};
    if (lseek(source->fd, source->start, SEEK_SET) < 0)
        return error_from_errno(errno, "could not read it again");
    return read_sample(source);
}

struct error *source_extend(struct source *source) {
    CHECK(!source->sampling && !source->ended);
    drop_front(&source->text, source->used);
    source->used = 0;
    source->moved = true;
    for (size_t before = source->text.size; source->text.size == before && !source->ended;)
        TRY(read_text(source));
    return NULL;
}
