/* ucontext only makes the first jump onto a new stack. Its swapcontext costs a system call, so the
 * later jumps are the compiler's own, which the sanitizers must be told about. */
#include "base/sim/fiber.h"

#include <sys/mman.h>
#include <ucontext.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

#include "base/alloc.h"

#define BARE __attribute__((noinline, no_sanitize("address", "thread")))

enum { STACK_SIZE = 1024 * 1024, GUARD_SIZE = 64 * 1024 };

/* One side of a switch. */
struct context {
    void *jump[5];
    const void *stack; /* The rest is for the sanitizers. */
    size_t stack_size;
    void *fake_stack, *thread;
};

struct fiber {
    struct context own, caller;
    ucontext_t *first_jump;
    uint8_t *memory;
    task_fn *task; /* NULL tells it to end. */
    void *arg;
};

static BARE void depart(struct context *from UNUSED, struct context *to UNUSED, bool last UNUSED) {
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_start_switch_fiber(last ? NULL : &from->fake_stack, to->stack, to->stack_size);
#endif
#ifdef __SANITIZE_THREAD__
    from->thread = __tsan_get_current_fiber();
    __tsan_switch_to_fiber(to->thread, 0);
#endif
}

static BARE void arrive(struct context *here UNUSED, struct context *from UNUSED) {
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_finish_switch_fiber(here->fake_stack, &from->stack, &from->stack_size);
#endif
}

static BARE void jump(struct context *to) {
    __builtin_longjmp(to->jump, 1);
}

static BARE void enter(struct fiber *fiber) {
    depart(&fiber->caller, &fiber->own, false);
    if (!__builtin_setjmp(fiber->caller.jump)) {
        if (fiber->first_jump) setcontext(fiber->first_jump);
        jump(&fiber->own);
    }
    arrive(&fiber->caller, &fiber->own);
}

static BARE void leave(struct fiber *fiber, bool last) {
    depart(&fiber->own, &fiber->caller, last);
    if (!__builtin_setjmp(fiber->own.jump)) jump(&fiber->caller);
    arrive(&fiber->own, &fiber->caller);
}

/* makecontext passes only ints. */
static BARE void run_tasks(unsigned high, unsigned low) {
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    struct fiber *fiber = (struct fiber *)(uintptr_t)((uint64_t)high << 32 | low);
    arrive(&fiber->own, &fiber->caller);
    fiber->first_jump = NULL;
    for (leave(fiber, false); fiber->task; leave(fiber, false)) fiber->task(fiber->arg);
    leave(fiber, true);
}

struct fiber *fiber_new(void) {
    uint8_t *memory = mmap(NULL, GUARD_SIZE + STACK_SIZE, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    CHECK(memory != MAP_FAILED && mprotect(memory, GUARD_SIZE, PROT_NONE) == 0);
    ucontext_t start;
    CHECK(getcontext(&start) == 0);
    start.uc_stack = (stack_t){.ss_sp = memory + GUARD_SIZE, .ss_size = STACK_SIZE};
    start.uc_link = NULL;
    struct fiber *fiber = NEW(struct fiber, .memory = memory, .first_jump = &start,
                              .own = {.stack = memory + GUARD_SIZE, .stack_size = STACK_SIZE});
#ifdef __SANITIZE_THREAD__
    fiber->own.thread = __tsan_create_fiber(0);
#endif
    uint64_t address = (uintptr_t)fiber;
    makecontext(&start, (void (*)(void))run_tasks, 2, (unsigned)(address >> 32), (unsigned)address);
    enter(fiber);
    return fiber;
}

void fiber_free(struct fiber *fiber) {
    fiber_start(fiber, NULL, NULL);
#ifdef __SANITIZE_ADDRESS__
    __asan_unpoison_memory_region(fiber->own.stack, STACK_SIZE);
#endif
#ifdef __SANITIZE_THREAD__
    __tsan_destroy_fiber(fiber->own.thread);
#endif
    munmap(fiber->memory, GUARD_SIZE + STACK_SIZE);
    free(fiber);
}

void fiber_start(struct fiber *fiber, task_fn *task, void *arg) {
    fiber->task = task;
    fiber->arg = arg;
    enter(fiber);
}

void fiber_resume(struct fiber *fiber) {
    enter(fiber);
}

void fiber_suspend(struct fiber *fiber) {
    leave(fiber, false);
}
