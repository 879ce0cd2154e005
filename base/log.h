/* log.h: lines for the operator, on stderr unless redirected. Say what happened and what to do;
 * never a secret or a row's values. Threads: any, but set things up before starting others. */
#pragma once

#include "base/error.h"

enum log_level { LOG_DEBUG, LOG_INFO, LOG_WARN, LOG_ERROR, LOG_NONE };

typedef void log_sink_fn(void *arg, enum log_level level, const char *line);

void log_set_level(enum log_level lowest); /* LOG_INFO at first. */
/* From now on, warnings and errors of one format are held to log_limit.h. It is for a process that
 * is one server. */
void log_limit_repeats(void);
void log_set_sink(log_sink_fn *sink, void *arg);
PRINTF(2, 3) void log_write(enum log_level level, const char *format, ...);
/* Logs "<context>: <text>" and frees err. Does nothing for NULL. */
PRINTF(3, 4) void log_failure(enum log_level level, struct error *err, const char *format, ...);

#define log_debug(...) log_write(LOG_DEBUG, __VA_ARGS__)
#define log_info(...) log_write(LOG_INFO, __VA_ARGS__)
#define log_warn(...) log_write(LOG_WARN, __VA_ARGS__)
#define log_error(...) log_write(LOG_ERROR, __VA_ARGS__)
