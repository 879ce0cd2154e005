/* courtesy.h: lets a long job that nobody waits for leave a busy machine to those that someone
 * does. What a pause does is up to the env that runs the job: see base/uv/rest.h.
 * Threads: any. */
#pragma once

/* May sleep, on the lanes of low priority. Call it every few milliseconds of work, with no lock
 * held. */
void courtesy_pause(void);

/* Says what a pause does on this thread from now on. NULL, as at first, is nothing. */
void courtesy_set(void (*pause)(void));
