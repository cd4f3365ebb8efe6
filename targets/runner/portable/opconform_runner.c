/* Needs nothing but a Cortex-M core: no C library, no CMSIS headers, no UART. */
#include "opconform_runner.h"

#define PROTOCOL 0x3143504Fu /* "OPC1" */
#define CACHE_LINE 32u
#define LOG_SIZE 2032u
#define SPOILED 0xA5u
#define DATA_CACHE_IS_ON (*(volatile uint32_t *)0xE000ED14u & (1u << 16)) /* CCR.DC */

enum { FAULTED = 0xFA17 };
enum { PING, RUN };

/* At the start of the buffer, followed by its tensors, the inputs and the model. */
struct request {
    uint32_t checksum; /* Of the rest of its `size` bytes. */
    uint32_t size;
    uint32_t sequence;
    struct reply *reply;
    uint32_t output_size;
    int (*native)(const struct opconform_job *); /* If set, the model is code, and this is its entry. */
    struct opconform_job job;
};

/* Near the end of the buffer, followed by the outputs. */
struct reply {
    uint32_t sequence;
    uint32_t status;
    uint32_t checksum; /* Of the outputs, started from the sum of the two words above. */
    uint32_t log_size;
    char log[LOG_SIZE];
    uint8_t outputs[];
};

/* The host finds this by its name. Each side writes cache lines of its own. */
volatile struct {
    uint32_t sequence, command, host_padding[6];
    uint32_t answered, damaged, protocol, buffer, size, padding[3];
    char npu[CACHE_LINE];
} opconform_mailbox __attribute__((aligned(CACHE_LINE), used));

static const struct request *current;

/* Make memory and the data cache agree, whichever of them the debugger and the NPU see.
 * Cores without a cache ignore these registers. */
static void synchronise(const volatile void *start, uint32_t size)
{
    uintptr_t line = (uintptr_t)start & ~(uintptr_t)(CACHE_LINE - 1);
    __asm volatile("dsb" ::: "memory");
    for (; line < (uintptr_t)start + size; line += CACHE_LINE)
        *(volatile uint32_t *)0xE000EF70u = line; /* DCCIMVAC: clean and invalidate. */
    __asm volatile("dsb\n\tisb" ::: "memory");
}

static void forget_instructions(void)
{
    *(volatile uint32_t *)0xE000EF50u = 0; /* ICIALLU */
    __asm volatile("dsb\n\tisb" ::: "memory");
}

/* zlib's CRC-32, four bits at a time. */
static uint32_t crc32(uint32_t crc, const uint8_t *data, uint32_t size)
{
    static const uint32_t table[16] = {
        0x00000000, 0x1DB71064, 0x3B6E20C8, 0x26D930AC, 0x76DC4190, 0x6B6B51F4, 0x4DB26158, 0x5005713C,
        0xEDB88320, 0xF00F9344, 0xD6D6A3E8, 0xCB61B38C, 0x9B64C2B0, 0x86D3D2D4, 0xA00AE278, 0xBDBDF21C,
    };
    crc = ~crc;
    while (size--) {
        crc ^= *data++;
        crc = (crc >> 4) ^ table[crc & 15];
        crc = (crc >> 4) ^ table[crc & 15];
    }
    return ~crc;
}

static void answer(uint32_t sequence, uint32_t damaged)
{
    opconform_mailbox.damaged = damaged;
    opconform_mailbox.answered = sequence;
    synchronise(&opconform_mailbox, sizeof opconform_mailbox);
}

static void finish(uint32_t status)
{
    struct reply *reply = current->reply;
    reply->sequence = current->sequence;
    reply->status = status;
    reply->checksum = crc32(reply->sequence + status, reply->outputs, current->output_size);
    /* A line that stayed dirty would later be written over what the host sends next. Native code may have
     * used the whole buffer, which takes a simulator seconds to go through. */
    if (current->native && DATA_CACHE_IS_ON)
        synchronise(current, (uint32_t)((uint8_t *)reply - (uint8_t *)current));
    else
        synchronise(current, current->size);
    synchronise(reply, sizeof *reply + current->output_size);
    current = 0;
    answer(reply->sequence, 0);
}

void opconform_log(const char *text)
{
    while (current && *text && current->reply->log_size < LOG_SIZE)
        current->reply->log[current->reply->log_size++] = *text++;
}

void opconform_fault(void)
{
    if (current)
        finish(FAULTED);
}

int opconform_run_one(void *buffer, uint32_t size)
{
    const struct request *request = (const struct request *)buffer;
    struct opconform_job job;
    volatile uint8_t *outputs;
    uint32_t index;

    synchronise(request, sizeof *request);
    if (request->size < sizeof *request || request->size > size)
        return 0;
    synchronise(request, request->size);
    if (request->checksum != crc32(0, (const uint8_t *)&request->size, request->size - 4))
        return 0;

    outputs = request->reply->outputs;
    for (index = 0; index < request->output_size; index++)
        outputs[index] = SPOILED;
    request->reply->log_size = 0;
    current = request;
    job = request->job;
    job.log = opconform_log;
    if (request->native)
        forget_instructions();
    finish((uint32_t)(request->native ? request->native(&job) : opconform_infer(&job)));
    return 1;
}

void opconform_serve(void *buffer, uint32_t size, const char *npu)
{
    uint32_t index;

    for (index = 0; index < CACHE_LINE; index++)
        opconform_mailbox.npu[index] = index < CACHE_LINE - 1 && *npu ? *npu++ : 0;
    opconform_mailbox.buffer = (uintptr_t)buffer;
    opconform_mailbox.size = size;
    opconform_mailbox.protocol = PROTOCOL;
    opconform_mailbox.sequence = 0; /* By this the host can tell that the board has restarted. */
    synchronise(buffer, size);
    answer(0, 0);
    for (;;) {
        uint32_t sequence;
        synchronise(&opconform_mailbox, CACHE_LINE);
        sequence = opconform_mailbox.sequence;
        if (sequence == opconform_mailbox.answered)
            continue;
        if (opconform_mailbox.command == PING)
            answer(sequence, 0);
        else if (!opconform_run_one(buffer, size))
            answer(sequence, 1);
    }
}
