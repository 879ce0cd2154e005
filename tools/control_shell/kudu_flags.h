/* kudu_flags.h: the flags that a test gives to Kudu's servers, as flags of Puku's.
 *
 * A flag is translated, or asks for what Puku does anyway, or only tunes something inside Kudu and
 * is ignored with a note. Any other is ERR_UNSUPPORTED: a test must not pass or fail for lack of a
 * setting that it believes to be in force. */
#pragma once

#include "tools/command.h"

/* Zero, with an arena, is no flags. */
struct translation {
    struct arena *arena;
    VEC(const char *) master, tserver; /* For each server of that role. */
    VEC(const char *) racks;           /* For the tablet servers in turn. */
};

/* flag is "--name=value", "--name" or "--noname", with dashes or underscores in the name. Of two
 * with one name, the later counts. */
MUST_USE struct error *kudu_flag_translate(struct translation *out, bool of_master,
                                           const char *flag);
/* For a server that runs already, which can only be given a flag that changes nothing. */
MUST_USE struct error *kudu_flag_set(const char *name, const char *value);
void translation_release(struct translation *translation);
