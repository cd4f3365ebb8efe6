/* The opconform runner: firmware that serves test cases to a debugger.
 *
 * Add opconform_runner.c to a board's firmware, define opconform_infer, and call opconform_serve once
 * the board and its NPU are set up. */
#ifndef OPCONFORM_RUNNER_H
#define OPCONFORM_RUNNER_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct opconform_tensor {
    uint8_t *data; /* Aligned to 16 bytes. */
    uint32_t size; /* In bytes. */
};

struct opconform_job {
    const uint8_t *model; /* The .tflite file, aligned to 16 bytes. Native code has no use for it. */
    uint32_t model_size;
    uint32_t input_count;
    uint32_t output_count;
    const struct opconform_tensor *inputs; /* In the model's order, as are the outputs. */
    const struct opconform_tensor *outputs;
    void (*log)(const char *text); /* Adds to the case's log. */
};

enum opconform_status {
    OPCONFORM_OK,          /* Every output is written. */
    OPCONFORM_FAILED,      /* The program failed, which counts against the compiler. */
    OPCONFORM_UNSUPPORTED, /* The firmware lacks an operator or a type. */
    OPCONFORM_TOO_LARGE    /* The model does not fit the arena. */
};

/* One inference from a fresh state. Returns an opconform_status. */
int opconform_infer(const struct opconform_job *job);

/* Serves cases for ever. `buffer` receives each case's model, inputs and outputs, so the NPU must be able
 * to read it. It is aligned to 32 bytes, and `size` is a multiple of 32. `npu` is the name of the NPU that
 * the firmware found, such as "ethos-u55-128", or "" to leave it unchecked. */
void opconform_serve(void *buffer, uint32_t size, const char *npu);

/* Runs the one case that is in `buffer` already, for a simulator that loads it before the start.
 * Returns 0 if the case is damaged. */
int opconform_run_one(void *buffer, uint32_t size);

/* Adds to the current case's log. Send TFLite Micro's messages here. */
void opconform_log(const char *text);

/* Call this from the fault handlers and from abort(), so that a fault does not wait for the time limit. */
void opconform_fault(void);

#ifdef __cplusplus
}
#endif

#endif
