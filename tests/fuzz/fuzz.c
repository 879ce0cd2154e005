#include "tests/fuzz/fuzz.h"

#include <ctype.h>

#include "base/checksum.h"
#include "base/files.h"
#include "base/log.h"

#define MARKER "\n==> "

/* These take the place of base/checksum.c. With real checksums, hardly any changed input would get
 * as far as the parser behind them. */
uint64_t checksum(struct slice bytes UNUSED) {
    return 0;
}

uint64_t checksum_seeded(struct slice bytes UNUSED, uint64_t seed UNUSED) {
    return 0;
}

void require(struct error *err) {
    if (err) panic(__FILE__, __LINE__, err->text);
}

struct sandbox sandbox_new(void) {
    struct sandbox sandbox = {.sim = sim_new(1)};
    log_set_level(LOG_NONE);
    sandbox.machine = sim_add_machine(sandbox.sim, "host", 1);
    sandbox.env = sim_boot(sandbox.machine);
    return sandbox;
}

void sandbox_free(struct sandbox *sandbox) {
    sim_free(sandbox->sim);
}

void sandbox_write(struct sandbox *sandbox, const char *path, struct slice bytes) {
    struct file *file = NULL;
    require(env_open(sandbox->env, path, FILE_CREATE, &file));
    require(file_write(file, 0, bytes));
    file_close(file);
}

void sandbox_read(struct sandbox *sandbox, const char *path, struct buffer *out) {
    struct file *file = NULL;
    uint64_t size = 0;
    require(env_open(sandbox->env, path, FILE_READ, &file));
    require(file_size(file, &size));
    require(file_read(file, 0, buffer_extend(out, size), size));
    file_close(file);
}

struct buffer sandbox_pack(struct sandbox *sandbox, const char *folder) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct buffer packed = {0};
    struct names names = {0};
    require(env_list_dir(sandbox->env, folder, &arena, &names));
    for (size_t i = 0; i < names.count; i++) {
        buffer_format(&packed, MARKER "%s\n", names.items[i]);
        sandbox_read(sandbox, arena_format(&arena, "%s/%s", folder, names.items[i]), &packed);
    }
    return packed;
}

static void unpack_file(struct sandbox *sandbox, struct slice file, const char *folder) {
    size_t size = 0;
    while (size < file.size &&
           (isalnum(file.data[size]) || file.data[size] == '-' || (size && file.data[size] == '.')))
        size++;
    if (size == 0 || size == file.size || file.data[size] != '\n') return;
    char *path AUTO_FREE = xformat("%s/%.*s", folder, (int)size, file.data);
    sandbox_write(sandbox, path, slice_of(file.data + size + 1, file.size - size - 1));
}

void sandbox_unpack(struct sandbox *sandbox, struct slice input, const char *folder) {
    require(files_make_dirs(sandbox->env, folder));
    while (input.size) {
        const uint8_t *marker = memmem(input.data, input.size, MARKER, strlen(MARKER));
        size_t size = marker ? (size_t)(marker - input.data) : input.size;
        unpack_file(sandbox, slice_of(input.data, size), folder);
        size_t used = MIN(size + strlen(MARKER), input.size);
        input = slice_of(input.data + used, input.size - used);
    }
}
