/* test.h: cmocka, and assertions on errors and slices. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/error.h"
#include "base/slice.h"

/* fail_msg does not return, but cmocka does not tell the compiler or the linter so. */
#define FAIL(...)                                                                                  \
    do {                                                                                           \
        fail_msg(__VA_ARGS__);                                                                     \
        UNREACHABLE();                                                                             \
    } while (0)

#define assert_ok(call)                                                                            \
    do {                                                                                           \
        struct error *got_ = (call);                                                               \
        if (got_) FAIL("%s failed: %s", #call, got_->text);                                        \
    } while (0)

/* The call fails with that code, and its text holds the phrase. */
#define assert_fails(call, wanted, phrase)                                                         \
    do {                                                                                           \
        struct error *got_ = (call);                                                               \
        if (!got_) FAIL("%s succeeded; expected \"%s\"", #call, phrase);                           \
        if (got_->code != (wanted) || !strstr(got_->text, phrase))                                 \
            FAIL("got %d \"%s\"; expected %d \"%s\"", got_->code, got_->text, wanted, phrase);     \
        error_free(got_);                                                                          \
    } while (0)

#define assert_slice_equal(a, b) assert_true(slice_equal(a, b))
