/* A board's firmware around the portable runner. The stand-in's "boot ROM" is Arm's runner image, which
 * sets up the board and then jumps here. The inference function borrows its TFLite Micro and NPU driver. */
#include "opconform_runner.h"

#define MODEL ((uint8_t *)0x90000000)
#define INPUTS ((uint8_t *)0x92000000)
#define OUTPUTS ((uint8_t *)0x93000000)
#define ARENA_END ((uint32_t *)0x31200000)
#define VECTORS (*(void (***)(void))0xE000ED08)

extern void *memcpy(void *, const void *, unsigned);
extern void _Z8MainLoopv(void);

static void fault(void)
{
    opconform_fault();
    for (;;)
        ;
}

int opconform_infer(const struct opconform_job *job)
{
    uint8_t *at = INPUTS;
    uint32_t untouched = 0, total = 0;
    memcpy(MODEL, job->model, job->model_size);
    for (uint32_t index = 0; index < job->input_count; at += job->inputs[index++].size)
        memcpy(at, job->inputs[index].data, job->inputs[index].size);
    for (uint32_t index = 0; index < job->output_count; index++)
        total += job->outputs[index].size;

    /* Arm's loop returns nothing, so a refusal shows as outputs that keep either of two fillings. */
    for (uint8_t filling = 0x5A; filling <= 0x5B; filling++) {
        for (uint32_t index = 0; index < total; index++)
            OUTPUTS[index] = filling;
        /* TFLite Micro follows stale pointers here when it tidies away a model that it has refused. */
        for (volatile uint32_t *word = ARENA_END - 1024; word < ARENA_END; word++)
            *word = 0;
        _Z8MainLoopv();
        untouched = 1;
        for (uint32_t index = 0; index < total; index++)
            untouched &= OUTPUTS[index] == filling;
        if (!untouched)
            break;
    }
    if (untouched) {
        job->log("TFLite Micro refused the model\n");
        return OPCONFORM_UNSUPPORTED;
    }
    at = OUTPUTS;
    for (uint32_t index = 0; index < job->output_count; at += job->outputs[index++].size)
        memcpy(job->outputs[index].data, at, job->outputs[index].size);
    return OPCONFORM_OK;
}

__attribute__((section(".start"))) void start(void)
{
    for (int exception = 3; exception <= 7; exception++)
        VECTORS[exception] = fault;
    opconform_serve((void *)0x60000000, 8 << 20, "ethos-u55-128");
}
