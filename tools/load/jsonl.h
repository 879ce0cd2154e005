/* jsonl.h: splitting JSON Lines. The parser is YAJL, which hands over numbers as their text, so
 * long integers and decimals never pass through a double. */
#pragma once

#include "tools/load/record.h"

/* Gives the file's column for a key. */
typedef struct error *jsonl_key_fn(void *arg, struct slice key, uint32_t *column);

struct jsonl;

struct jsonl *jsonl_new(jsonl_key_fn *find_column, void *arg);
void jsonl_free(struct jsonl *jsonl); /* Lets NULL through. */

/* Splits the first line of text. False if it is unfinished and more text may come (!ended). */
bool jsonl_split(struct jsonl *jsonl, struct slice text, bool ended, struct record *record);
