/* Calls TVM's kernels in the order that model.h gives, and supplies the little runtime that they need. */
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <tvm/runtime/c_backend_api.h>

#include "opconform_runner.h"

#define ALIGNMENT 64 /* The kernels take it for granted. */
#define ALIGNED __attribute__((aligned(ALIGNMENT)))
#define KERNEL(name) int name(void *self, void *arguments, int32_t count, void *result)

struct tensor {
    const void *constant;
    size_t size;
    int rank;
    int64_t *shape;
    DLDataType type;
    int last_call; /* After which its memory is free again. */
    void *memory;
};

struct call {
    KERNEL((*kernel));
    int count;
    const int *arguments;
};

#include "model.h" /* The model's inputs are its first tensors. */

static const struct opconform_job *current;
static int out_of_memory;

static void *allocate(uint64_t size) {
    void *memory = size < SIZE_MAX / 2 ? memalign(ALIGNMENT, size + 1) : NULL;
    out_of_memory |= !memory;
    return memory;
}

static void *data_of(struct tensor *tensor) {
    if (!tensor->constant && !tensor->memory) tensor->memory = allocate(tensor->size);
    return tensor->constant ? (void *)tensor->constant : tensor->memory;
}

void *TVMBackendAllocWorkspace(int device, int id, uint64_t size, int type_code, int type_bits) {
    return allocate(size);
}

int TVMBackendFreeWorkspace(int device, int id, void *memory) {
    free(memory);
    return 0;
}

void TVMFFIErrorSetRaisedFromCStrParts(const char *kind, const char **parts, int32_t count) {
    current->log(kind);
    current->log(": ");
    for (int i = 0; i < count; i++)
        if (parts[i]) current->log(parts[i]);
}

/* Objects made by LLVM reach the runtime through these. */
void *__TVMBackendAllocWorkspace = TVMBackendAllocWorkspace;
void *__TVMBackendFreeWorkspace = TVMBackendFreeWorkspace;

static int make_call(int position) {
    static DLTensor views[MOST_ARGUMENTS];
    static TVMFFIAny arguments[MOST_ARGUMENTS];
    const struct call *call = &calls[position];
    TVMFFIAny result = {0};
    for (int i = 0; i < call->count; i++) {
        struct tensor *tensor = &tensors[call->arguments[i]];
        views[i] = (DLTensor){data_of(tensor), {kDLCPU, 0}, tensor->rank, tensor->type, tensor->shape};
        arguments[i] = (TVMFFIAny){.type_index = kTVMFFIDLTensorPtr, .v_ptr = &views[i]};
    }
    if (out_of_memory || call->kernel(NULL, arguments, call->count, &result)) return 0;
    for (int i = 0; i < call->count; i++) {
        struct tensor *tensor = &tensors[call->arguments[i]];
        if (tensor->last_call == position) {
            free(tensor->memory);
            tensor->memory = NULL;
        }
    }
    return 1;
}

int opconform_infer(const struct opconform_job *job) {
    current = job;
    for (uint32_t i = 0; i < job->input_count; i++) {
        if (tensors[i].size != job->inputs[i].size) return OPCONFORM_FAILED;
        if (!data_of(&tensors[i])) return OPCONFORM_TOO_LARGE;
        memcpy(tensors[i].memory, job->inputs[i].data, tensors[i].size);
    }
    for (int position = 0; calls[position].kernel; position++)
        if (!make_call(position)) return out_of_memory ? OPCONFORM_TOO_LARGE : OPCONFORM_FAILED;
    for (uint32_t i = 0; i < job->output_count; i++)
        memcpy(job->outputs[i].data, data_of(&tensors[outputs[i]]), job->outputs[i].size);
    return OPCONFORM_OK;
}
