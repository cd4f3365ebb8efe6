/* Linked with a case's native code, which the runner then calls in the buffer where it was sent. */
#include <stddef.h>
#include <string.h>

#include "opconform_runner.h"

#define CPACR (*(volatile uint32_t *)0xE000ED88u)

extern uint8_t bss_start[], bss_end[], memory_end[];
extern void (*const constructors_start[])(void), (*const constructors_end[])(void);

static const struct opconform_job *current;
static uint8_t *heap_end;
static int out_of_memory;

void *_sbrk(ptrdiff_t size)
{
    if (size > memory_end - heap_end) {
        out_of_memory = 1;
        return (void *)-1;
    }
    heap_end += size;
    return heap_end - size;
}

int _write(int file, const char *text, int size)
{
    (void)file;
    for (int index = 0; index < size; index++)
        current->log((const char[]){text[index], 0});
    return size;
}

void _exit(int status)
{
    (void)status;
    current->log("the program called exit() or abort()\n");
    __builtin_trap();
}

__attribute__((noinline)) static int run(const struct opconform_job *job)
{
    memset(bss_start, 0, (size_t)(bss_end - bss_start));
    current = job;
    heap_end = bss_end;
    for (void (*const *constructor)(void) = constructors_start; constructor < constructors_end; constructor++)
        (*constructor)();
    int status = opconform_infer(job);
    return status != OPCONFORM_OK && out_of_memory ? OPCONFORM_TOO_LARGE : status;
}

int native_start(const struct opconform_job *job)
{
    CPACR |= 0xFu << 20; /* The FPU and the vector extension. */
    __asm volatile("dsb\n\tisb" ::: "memory");
    return run(job);
}
