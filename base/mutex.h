/* mutex.h: short critical sections between threads. Never hold one while waiting for a callback. */
#pragma once

#include <pthread.h>

#include "base/error.h"

struct mutex {
    pthread_mutex_t inner; /* Zero is an unlocked mutex, in glibc and musl. */
};

static inline struct mutex *mutex_lock(struct mutex *mutex) {
    CHECK(pthread_mutex_lock(&mutex->inner) == 0);
    return mutex;
}

static inline void mutex_unlock(struct mutex *mutex) {
    CHECK(pthread_mutex_unlock(&mutex->inner) == 0);
}

static inline void mutex_unlock_indirect(struct mutex **held) {
    mutex_unlock(*held);
}

/* Holds a mutex until the end of the enclosing block. */
#define LOCK_SCOPE(lock)                                                                           \
    struct mutex *held_ UNUSED CLEANUP(mutex_unlock_indirect) = mutex_lock(lock)
