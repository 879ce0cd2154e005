/* csv.c: a file as puku load reads it, whose key is "id". Its encoding, layout and types are found
 * out, which parses every value, and then its records are read. It may be JSON Lines too. */
#include <sys/mman.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"
#include "tools/load/infer.h"

void fuzz_seeds(seed_list *seeds) {
    static const char *const files[] = {
        "id,name,price\n1,\"a \"\"b\"\"\",1.50\n2,\"two\nlines\",\n3,NULL,-2e3\n",
        "\xef\xbb\xbfsep=;\r\nReport\r\n\r\nid;day;sum\r\n1;31.12.2020;1.234,50\r\n",
        "id\tat\tok\r1\t2020-01-02T03:04:05.678+01:00\ttrue\r2\t2020-01-02 03:04:05Z\tfalse\r",
        "id, day, big\n1, 12/31/2020, 123456789012345678901234567890\n",
        "{\"id\": 1, \"tags\": [1, {\"a\": \"\\u00e9\"}], \"x\": null}\n{\"id\": 2, \"x\": 1.5}\n",
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        struct buffer seed = {0};
        put_bytes(&seed, slice_of_text(files[i]));
        VEC_PUSH(seeds, seed);
    }
    struct buffer utf16 = {0};
    put_u16le(&utf16, 0xfeff);
    for (const char *c = files[0]; *c; c++) put_u16le(&utf16, (uint16_t)*c);
    VEC_PUSH(seeds, utf16);
}

static struct error *load(const char *path, bool skip_bad_lines) {
    static const char *const keys[] = {"id"};
    struct input input CLEANUP(input_close) = {0};
    struct table_def table CLEANUP(table_def_release) = {.name = "t"};
    struct buffer notes CLEANUP(buffer_release) = {0};
    TRY(input_open(&input, path, &(struct input_options){0}, keys, 1));
    TRY(infer_table(&input, keys, 1, skip_bad_lines, &table, &notes));
    TRY(input_rewind(&input, false));
    for (bool found = true; found;) TRY(input_next(&input, &found));
    return NULL;
}

bool fuzz_one(struct slice input) {
    int fd = memfd_create("input", 0);
    CHECK(fd >= 0 && write(fd, input.data, input.size) == (ssize_t)input.size);
    char *path AUTO_FREE = xformat("/proc/self/fd/%d", fd);
    bool accepted = succeeds(load(path, false)) || succeeds(load(path, true));
    close(fd);
    return accepted;
}
