#include "tools/load/input_flags.h"

const struct flag file_format_flag = {"format", "csv|jsonl",
                                      .help = "the file's format (default: by its content)"};
const struct flag delimiter_flag = {"delimiter", "C",
                                    .help = "a character, or tab (default: by the header)"};
const struct flag header_line_flag = {
    "header-line", "N", .help = "where the header is (default: the line that names the key)"};
const struct flag file_columns_flag = {"columns", "A,B,C",
                                       .help = "the columns of a CSV file that has no header"};
const struct flag skip_unknown_flag = {"skip-unknown",
                                       .help = "leave out columns that the table lacks"};
const struct flag encoding_flag = {
    "encoding", "NAME", .help = "such as windows-1252 (default: UTF-8, or by byte-order mark)"};
const struct flag null_flag = {"null", "TEXT",
                               .help = "what means NULL, in place of the usual words; repeatable",
                               .repeats = true};
const struct flag date_order_flag = {"date-order", "dmy|mdy", .help = "how to read 01/02/2024"};
const struct flag decimal_mark_flag = {"decimal-mark", ".|,",
                                       .help = "how to read 1.234 and 1,234"};
const struct flag zeros_flag = {"drop-leading-zeros", .help = "let 00123 be the number 123"};

static struct error *read_habit(struct args *args, const struct flag *flag, struct habit *habit) {
    int choice = -1;
    TRY(args_choice(args, flag, &choice));
    *habit = (struct habit){.shown = (uint8_t)(choice + 1), .given = choice >= 0};
    return NULL;
}

static struct error *read_delimiter(struct args *args, uint8_t *delimiter) {
    const char *text = args_text(args, &delimiter_flag);
    if (!text) return NULL;
    if (strcmp(text, "tab") == 0 || strcmp(text, "\\t") == 0) text = "\t";
    *delimiter = (uint8_t)text[0];
    if (strlen(text) == 1 && !strchr("\"\r\n", text[0])) return NULL;
    return usage_error(args, "--delimiter takes tab, or one ASCII character other than a quote");
}

struct error *args_input(struct args *args, struct input_options *options) {
    struct words names = {0}, nulls = args_all(args, &null_flag);
    int format = -1;
    TRY(args_names(args, &file_columns_flag, &names));
    TRY(args_choice(args, &file_format_flag, &format));
    if (names.count && format < 0) format = 0;
    *options = (struct input_options){
        .format = (enum input_format)(INPUT_CSV + format),
        .encoding = args_text(args, &encoding_flag),
        .names = names.items,
        .name_count = names.count,
        .nulls = nulls.items,
        .null_count = nulls.count,
        .spelling.drop_leading_zeros = args_text(args, &zeros_flag),
        .skip_unknown = args_text(args, &skip_unknown_flag),
    };
    if (names.count && options->format == INPUT_JSONL)
        return usage_error(args, "--columns is for CSV");
    TRY(args_number(args, &header_line_flag, UINT32_MAX, &options->header_line));
    if (args_text(args, &header_line_flag) && (!options->header_line || names.count))
        return usage_error(args,
                           "--header-line counts from 1, and is for a file without --columns");
    TRY(read_delimiter(args, &options->delimiter));
    TRY(read_habit(args, &date_order_flag, &options->spelling.order));
    return read_habit(args, &decimal_mark_flag, &options->spelling.mark);
}
