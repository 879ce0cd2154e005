/* input_flags.h: the flags that say how to read a file. */
#pragma once

#include "tools/command.h"
#include "tools/load/input.h"

extern const struct flag file_format_flag, delimiter_flag, header_line_flag, file_columns_flag,
    skip_unknown_flag, encoding_flag, null_flag, date_order_flag, decimal_mark_flag, zeros_flag;

#define INPUT_FLAGS                                                                                \
    &file_format_flag, &delimiter_flag, &header_line_flag, &file_columns_flag, &skip_unknown_flag, \
        &encoding_flag, &null_flag, &date_order_flag, &decimal_mark_flag, &zeros_flag

/* The options borrow from args. */
MUST_USE struct error *args_input(struct args *args, struct input_options *options);
