#include "base/courtesy.h"

static _Thread_local void (*chosen_pause)(void);

void courtesy_pause(void) {
    if (chosen_pause) chosen_pause();
}

void courtesy_set(void (*pause)(void)) {
    chosen_pause = pause;
}
