/* A TFLite external delegate that takes `ethos-u` operators and copies their input to their output.
 * The option `mood` makes it misbehave. The structures are the start of those in TFLite's C interface. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct { int size, data[]; } Indices;
typedef struct { int type; void *data; char skipped[24]; size_t bytes; char rest[64]; } Tensor;
typedef struct { Indices *inputs, *outputs; } Node;
typedef struct Context Context;
typedef struct {
    void *init, *free;
    int (*prepare)(Context *, Node *);
    int (*invoke)(Context *, Node *);
    void *profiling;
    int builtin_code;
    const char *custom_name;
    void *rest[8];
} Kernel;
typedef struct Delegate {
    void *data;
    int (*prepare)(Context *, struct Delegate *);
    void *buffer_functions[3];
    long long flags;
    void *rest[4];
} Delegate;
/* Without this flag, TFLite prepares each operator before it asks the delegate, and fails on `ethos-u`. */
enum { ALLOW_DYNAMIC_TENSORS = 1 };
struct Context {
    size_t tensor_count;
    int (*plan)(Context *, Indices **);
    Tensor *tensors;
    void *skipped[4];
    int (*node)(Context *, int, Node **, Kernel **);
    int (*replace)(Context *, Kernel, const Indices *, Delegate *);
};

static char mood[32];

/* No operator writes Vela's scratch tensors, so TFLite gives them no memory, and yet insists on some. */
static int lend_memory(Context *context, Node *node)
{
    for (int index = 0; index < node->inputs->size; index++) {
        Tensor *input = &context->tensors[node->inputs->data[index]];
        input->data = input->data ? input->data : calloc(1, input->bytes);
    }
    return 0;
}

static int invoke(Context *context, Node *node)
{
    Tensor *output = &context->tensors[node->outputs->data[0]];
    if (!strcmp(mood, "dies"))
        abort();
    if (!strcmp(mood, "hangs"))
        pause();
    for (int index = 0; index < node->inputs->size && strcmp(mood, "idle"); index++) {
        Tensor *input = &context->tensors[node->inputs->data[index]];
        if (input->type == output->type && input->bytes == output->bytes)
            memcpy(output->data, input->data, output->bytes);
    }
    return !strcmp(mood, "fails");
}

static int prepare(Context *context, Delegate *delegate)
{
    Indices *plan, *taken = calloc(1024, sizeof(int));
    context->plan(context, &plan);
    for (int index = 0; index < plan->size && strcmp(mood, "declines"); index++) {
        Node *node;
        Kernel *kernel;
        context->node(context, plan->data[index], &node, &kernel);
        if (kernel->custom_name && !strcmp(kernel->custom_name, "ethos-u"))
            taken->data[taken->size++] = plan->data[index];
    }
    Kernel ours = {.prepare = lend_memory, .invoke = invoke, .custom_name = "StandInDelegate"};
    return context->replace(context, ours, taken, delegate);
}

Delegate *tflite_plugin_create_delegate(char **keys, char **values, size_t count, void *report)
{
    static Delegate delegate = {.prepare = prepare, .flags = ALLOW_DYNAMIC_TENSORS};
    strncpy(mood, count ? values[0] : "", sizeof mood - 1);
    return &delegate;
}

void tflite_plugin_destroy_delegate(Delegate *delegate) {}
