/* cellar.h: a stand-in for the lake. Its cold files are batches in memory, read in the plainest
 * way that rowset.h allows. */
#pragma once

#include "storage/cold.h"
#include "storage/rowset/cold_rowset.h"

struct cellar_file {
    struct schema *schema;
    struct batch rows;
    struct vector keys;
    uint32_t place;
    uint64_t generation;
    bool is_removed; /* To read it then fails the test. */
};

struct cellar {
    struct cold_opener opener;
    struct cold_crew crew;
    VEC(struct cellar_file *) files;
    uint64_t generation; /* The last that was drawn. */
    size_t reads;
    bool is_down;
    bool (*fails)(void *arg); /* Unless NULL, it is asked before each read. */
    void *arg;
};

void cellar_init(struct cellar *cellar); /* It must not move after that. */
void cellar_release(struct cellar *cellar);

/* Deals the tablet's rows in turn to at most so many files, of the next generation. */
MUST_USE struct error *cellar_export(struct cellar *cellar, struct tablet *tablet, size_t files);
/* Offers the files of the last generation, with all history expired, and appends the order. */
MUST_USE struct error *cellar_prove(struct cellar *cellar, struct tablet *tablet,
                                    struct buffer *order);
/* Removes the files that the tablet has seen the generation of, and does not need. Gives how many
 * are left. */
size_t cellar_clean(struct cellar *cellar, struct tablet *tablet);
