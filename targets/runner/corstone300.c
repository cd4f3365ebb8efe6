/* The least that runs the portable runner on Corstone-300: one case of native code for each boot. */
#include "opconform_runner.h"

#define UART0 ((volatile uint32_t *)0x49303000u)
enum { DATA, STATE, CONTROL, BAUD_DIVIDER = 4 };

extern uint8_t stack_top[], stack_bottom[], bss_start[], bss_end[];

int opconform_infer(const struct opconform_job *job)
{
    (void)job;
    return OPCONFORM_UNSUPPORTED;
}

static void end(void)
{
    UART0[BAUD_DIVIDER] = 16;
    UART0[CONTROL] = 1;
    UART0[DATA] = 4; /* End of transmission, at which a simulator stops. */
    for (;;)
        __asm volatile("wfi");
}

__attribute__((used)) static void report_fault(void)
{
    opconform_fault();
    end();
}

/* The fault may be that the stack is used up. */
__attribute__((naked)) static void fault(void)
{
    __asm volatile("ldr r0, =stack_top\n\tmov sp, r0\n\tb report_fault");
}

void reset(void)
{
    volatile uint8_t *byte;
    __asm volatile("msr msplim, %0" ::"r"(stack_bottom));
    for (byte = bss_start; byte < bss_end; byte++)
        *byte = 0;
    opconform_run_one((void *)BUFFER_ADDRESS, BUFFER_SIZE);
    end();
}

__attribute__((section(".vectors"), used)) static void *const vectors[16] = {
    stack_top, (void *)reset, [2 ... 15] = (void *)fault,
};
