#include "master/check/asker.h"

struct error *asker_ask_one(struct asker asker, struct question question, struct arena *arena,
                            void *reply) {
    if (asker.is_kudu)
        return error_new(ERR_UNSUPPORTED, "these masters are Apache Kudu's; use its kudu command");
    asker.ask(asker.arg, &question, 1, arena);
    if (reply) memcpy(reply, &question.reply, sizeof question.reply);
    /* To a command, that code means that its output was closed, which is success. */
    if (error_is(question.err, ERR_CANCELLED)) question.err->code = ERR_UNAVAILABLE;
    return question.err;
}
