/* Preloaded into Apache Kudu's command-line tool, so that it runs no exit handlers.
 *
 * In 1.18.0 those race with threads that are still running, and now and then crash the tool after
 * its work is done (KUDU-2439 and KUDU-3635). Without them, its exit status can be believed. */
#include "base/macros.h"

__attribute__((visibility("default"))) int __cxa_atexit(void (*handler)(void *), void *arg,
                                                        void *library);

int __cxa_atexit(void (*handler)(void *) UNUSED, void *arg UNUSED, void *library UNUSED) {
    return 0;
}
