// A DUT inside its wrapper, as a library that dut_bench/native.py calls through ctypes.

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <memory>
#include <random>
#include <utility>
#include <vector>

#include "Vtop.h"
#if BT_WAVES
#include "verilated_fst_c.h"
#endif
#if BT_COVERAGE
#include "verilated_cov.h"
#endif

namespace {

// Places are in 32-bit words of the wrapper's two vectors.
struct ReadPort {
    int address, address_bits, shift, enable, data, words, latency;
    std::vector<uint32_t> stages;  // the newest word first
    const uint32_t* contents = nullptr;
    uint64_t base = 0, size = 0;
};

struct WritePort {
    int write, enable;
};

std::unique_ptr<VerilatedContext> context;
std::unique_ptr<Vtop> model;
std::vector<ReadPort> read_ports;
std::vector<WritePort> write_ports;
std::minstd_rand noise;
uint64_t half_period;
int failed_assertions;
#if BT_WAVES
std::unique_ptr<VerilatedFstC> waves;
#endif

void evaluate() {
    model->eval_step();
#if BT_WAVES
    if (waves) waves->dump(context->time());
#endif
}

// Runs whatever the design has scheduled in the next `span` of time.
void advance(uint64_t span) {
    const uint64_t end = context->time() + span;
    while (model->eventsPending() && model->nextTimeSlot() < end && !context->gotFinish()) {
        context->time(model->nextTimeSlot());
        evaluate();
    }
    context->time(end);
}

void read(ReadPort& port) {
    uint32_t* newest = port.stages.data();
    if (port.latency > 1) std::memmove(newest + port.words, newest, 4 * (port.stages.size() - port.words));
    if (port.enable >= 0 && !model->bt_out[port.enable]) return;
    uint64_t address = model->bt_out[port.address];
    if (port.address_bits > 32) address |= uint64_t{model->bt_out[port.address + 1]} << 32;
    const uint64_t word = (address >> port.shift) - port.base;
    for (int n = 0; n < port.words; ++n) {
        newest[n] = word < port.size ? port.contents[word * port.words + n] : noise() * 2654435761u;
    }
}

void drive(const ReadPort& port) {
    const uint32_t* oldest = port.stages.data() + port.stages.size() - port.words;
    for (int n = 0; n < port.words; ++n) model->bt_in[port.data + n] = oldest[n];
}

bool writes(const uint32_t* outputs) {
    for (const WritePort& port : write_ports) {
        if (outputs[port.write] && (port.enable < 0 || outputs[port.enable])) return true;
    }
    return false;
}

}  // namespace

// Verilator has printed the assertion's message. The simulator lives on, for the next job.
void vl_stop(const char*, int, const char*) { ++failed_assertions; }

double sc_time_stamp() { return 0; }  // the context keeps the time

extern "C" {

void bt_power_up(int state, int seed, double period_ns, const char* inputs, const char* file) {
    std::setvbuf(stdout, nullptr, _IOLBF, 0);  // the host reads the log while this runs
    context = std::make_unique<VerilatedContext>();
    const char* arguments[] = {"bittrue"};
    context->commandArgs(1, arguments);
    context->threads(1);
    context->randReset(state);
    context->randSeed(seed);
    context->traceEverOn(file != nullptr);
    model = std::make_unique<Vtop>(context.get(), "");
    half_period = std::llround(period_ns / 2 * std::pow(10, -9 - context->timeprecision()));
    noise.seed(seed);
    read_ports.clear();
    write_ports.clear();
#if BT_WAVES
    if (file) {
        waves = std::make_unique<VerilatedFstC>();
        model->trace(waves.get(), 99);
        waves->open(file);
    }
#endif
    model->bt_clk = 0;
    std::memcpy(model->bt_in.data(), inputs, sizeof model->bt_in);
    evaluate();
    advance(half_period);
}

// Returns whether it wrote coverage.
int bt_power_down(int run_final, const char* coverage) {
    if (run_final) model->final();
#if BT_WAVES
    if (waves) waves->close();
    waves.reset();
#endif
#if BT_COVERAGE
    context->coveragep()->write(coverage);
#endif
    model.reset();
    context.reset();
    return BT_COVERAGE;
}

void bt_add_read_port(int address, int bits, int shift, int enable, int data, int words, int latency) {
    read_ports.push_back({address, bits, shift, enable, data, words, latency});
    read_ports.back().stages.resize(words * std::max(latency, 1));
}

void bt_add_write_port(int write, int enable) { write_ports.push_back({write, enable}); }

void bt_contents(int number, const uint32_t* contents, uint64_t base, uint64_t size) {
    ReadPort& port = read_ports[number];
    port.contents = contents;
    port.base = base;
    port.size = size;
}

// Runs `limit` cycles, or until an output under `watched` differs from the last cycle's, or an
// assertion fails. `sampled` holds the outputs just before each rising edge. Returns the number
// of cycles, or -1 after $finish.
//
// `log` gets the outputs of each cycle but the last in which a write port writes. Its first word
// counts them, and its second says how many fit.
int bt_run(const char* inputs, const char* watched, uint32_t* sampled, uint32_t* log, int limit) {
    constexpr int kWords = sizeof model->bt_out / 4;
    uint32_t mask[kWords];
    std::memcpy(mask, watched, sizeof mask);
    std::memcpy(model->bt_in.data(), inputs, sizeof model->bt_in);
    uint64_t lead = 0;  // for an address to settle before a RAM with no latency answers
    for (const ReadPort& port : read_ports) {
        if (!port.latency) lead = half_period / 2;
    }
    log[0] = 0;
    for (int cycles = 1;; ++cycles) {
        for (const ReadPort& port : read_ports) drive(port);
        model->bt_clk = 0;
        evaluate();
        if (lead) advance(lead);
        for (ReadPort& port : read_ports) {
            if (port.latency) continue;
            read(port);
            drive(port);
            model->eval();
        }
        advance(half_period - lead);
        uint32_t changed = 0;
        for (int n = 0; n < kWords; ++n) {
            changed |= (sampled[n] ^ model->bt_out[n]) & mask[n];
            sampled[n] = model->bt_out[n];
        }
        for (ReadPort& port : read_ports) {
            if (port.latency) read(port);
        }
        model->bt_clk = 1;
        evaluate();
        advance(half_period);
        if (context->gotFinish()) return -1;
        if (changed || failed_assertions || cycles == limit) return cycles;
        if (writes(sampled)) {
            if (log[0] == log[1]) return cycles;
            std::memcpy(log + 2 + kWords * log[0]++, sampled, 4 * kWords);
        }
    }
}

void bt_driven(char* inputs) { std::memcpy(inputs, model->bt_in.data(), sizeof model->bt_in); }

int bt_take_failures() { return std::exchange(failed_assertions, 0); }
}
