/* Runs two models on one core through the driver, and compares their outputs with the golden model's. */
#include "bittrue.h"

/* The system's map. Define these to run on another system. */
#ifndef REGISTERS
#define REGISTERS 0x40000000u
#define CONSOLE 0x80000000u    /* a character, and in the next word the exit code */
#define RAM_ON_BUS 0x20000000u /* where the core sees the RAM that the CPU sees at 0 */
#define INTERRUPT 3
#endif

#define TIMEOUT 1000000u /* CPU cycles */
#define REGION_BYTES 32768

struct file {
    uint32_t bytes;
    uint8_t data[];
};

extern const struct file first_image, first_input, first_expected;
extern const struct file second_image, second_input, second_expected, foreign_image;
void unmask_interrupt(int line);

static uint8_t regions[2][REGION_BYTES] __attribute__((section(".regions"), aligned(BITTRUE_ALIGNMENT)));
static bittrue_device device;
static volatile uint32_t interrupts;

static void print(const char *text)
{
    while (*text) *(volatile uint32_t *)CONSOLE = (uint8_t)*text++;
}

static void print_number(uint32_t number)
{
    const char digit[] = {(char)('0' + number % 10), 0};
    if (number >= 10) print_number(number / 10);
    print(digit);
}

static void finish(const char *last_words, uint32_t code)
{
    print(last_words);
    print(code ? "\nFAIL\n" : "\n");
    *(volatile uint32_t *)(CONSOLE + 4) = code;
    for (;;) {}
}

static void expect(bittrue_result result, bittrue_result expected)
{
    if (result != expected) finish(bittrue_describe(result), 1);
}

/* The hooks. This CPU has no cache and does not reorder accesses, so a compiler barrier is enough. */

static uint32_t read_register(void *base, uint32_t offset)
{
    const uint32_t value = ((volatile uint32_t *)base)[offset / 4];
    __asm__ volatile("" ::: "memory");
    return value;
}

static void write_register(void *base, uint32_t offset, uint32_t value)
{
    __asm__ volatile("" ::: "memory");
    ((volatile uint32_t *)base)[offset / 4] = value;
}

static uint32_t now(void *base)
{
    uint32_t cycles;
    (void)base;
    __asm__ volatile(".insn i SYSTEM, 2, %0, x0, -1024" : "=r"(cycles)); /* rdcycle */
    return cycles;
}

static const bittrue_hooks hooks = {.read = read_register, .write = write_register, .now = now};

void on_interrupt(void)
{
    if (bittrue_interrupt(&device)) interrupts++;
}

static bittrue_result load(bittrue_model *model, const struct file *image, uint8_t *region)
{
    const uint64_t bus_address = RAM_ON_BUS + (uintptr_t)region;
    return bittrue_load(&device, model, image->data, image->bytes, region, bus_address, REGION_BYTES);
}

/* Run a model that has one input and one output on its first sample, and check the result. */
static void check(const char *name, const bittrue_model *model, const struct file *given,
                  const struct file *expected)
{
    size_t input_bytes, output_bytes, n;
    uint8_t *input = bittrue_input(model, 0, &input_bytes);
    const uint8_t *output = bittrue_output(model, 0, &output_bytes);
    const uint32_t seen = interrupts, began = now(NULL);
    bittrue_counters counters;

    print(name);
    for (n = 0; n < input_bytes; n++) input[n] = given->data[n];
    expect(bittrue_start(&device, model, BITTRUE_WITH_INTERRUPT), BITTRUE_OK);
    while (interrupts == seen) { /* the CPU is free for other work here */
        if (now(NULL) - began > TIMEOUT) finish(": no interrupt came", 1);
    }
    expect(bittrue_poll(&device), BITTRUE_OK);

    for (n = 0; n < output_bytes; n++) {
        if (output[n] != expected->data[n]) {
            print(": output byte ");
            print_number(n);
            finish(" is wrong", 1);
        }
    }
    bittrue_read_counters(&device, &counters);
    print(": ");
    print_number(output_bytes);
    print(" bytes match, in ");
    print_number(counters.cycles);
    print(" cycles\n");
}

static void expect_refusal(const char *what, bittrue_result result, bittrue_result expected)
{
    print(what);
    expect(result, expected);
    print(bittrue_describe(result));
    print("\n");
}

int main(void)
{
    bittrue_model first, second, foreign;
    uint32_t n;

    expect(bittrue_probe(&device, &hooks, (void *)REGISTERS), BITTRUE_OK);
    unmask_interrupt(INTERRUPT);
    expect(load(&first, &first_image, regions[0]), BITTRUE_OK);
    expect(load(&second, &second_image, regions[1]), BITTRUE_OK);
    check("first model", &first, &first_input, &first_expected);
    check("second model", &second, &second_input, &second_expected);

    expect_refusal("the driver refuses: ", load(&foreign, &foreign_image, regions[1]), BITTRUE_ERROR_WRONG_CORE);
    /* The core checks for itself, as this shows by going round the driver. */
    for (n = 0; n < BITTRUE_HEADER_TENSOR_TABLE; n++) regions[1][n] = foreign_image.data[n];
    expect(bittrue_start(&device, &second, BITTRUE_POLLED), BITTRUE_OK);
    expect_refusal("the core refuses: ", bittrue_wait(&device, TIMEOUT), BITTRUE_ERROR_WRONG_CORE);

    expect(bittrue_start(&device, &first, BITTRUE_POLLED), BITTRUE_OK);
    expect_refusal("with no time to wait: ", bittrue_wait(&device, 0), BITTRUE_ERROR_TIMEOUT);
    expect(bittrue_abort(&device, TIMEOUT), BITTRUE_OK);
    check("first model, after an abort", &first, &first_input, &first_expected);

    finish("PASS", 0);
    return 0;
}
