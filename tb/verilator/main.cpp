// cocotb's main program, and the few functions that the bench calls through ctypes.

#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <string>
#include <thread>

#include "Vtop.h"
#include "verilated_syms.h"

static Vtop* model;
static int failed_assertions;
static std::string recorded, taken;

// cocotb keeps its model in a local variable, so it is given a class that tells where that is.
struct ReachableTop : Vtop {
    explicit ReachableTop(const char* name) : Vtop(name) { model = this; }
};
#define Vtop ReachableTop
#define main cocotb_main
#include "verilator.cpp"
#undef main
#undef Vtop

// Verilator has printed the assertion's message. The simulator lives on, for the next job.
void vl_stop(const char*, int, const char*) { ++failed_assertions; }

extern "C" {

// The number of assertions that failed since the last call.
int bt_take_failures() {
    const int count = failed_assertions;
    failed_assertions = 0;
    return count;
}

// The probe's bytes. Taking them leaves them readable until the next take.
void bt_record(char value) { recorded += value; }

const char* bt_take_recorded(size_t* size) {
    taken.swap(recorded);
    recorded.clear();
    *size = taken.size();
    return taken.data();
}

// The storage of a public variable, or null.
void* bt_variable(const char* scope_name, const char* name) {
    const VerilatedScope* scope = Verilated::threadContextp()->scopeFind(scope_name);
    const VerilatedVar* variable = scope ? scope->varFind(name) : nullptr;
    return variable ? variable->datap() : nullptr;
}

// Clocks the model `limit` times, or until `watched` (if any) equals `wanted` or an assertion
// fails. Returns the number of cycles.
int bt_clock(uint8_t* clk, int limit, const uint8_t* watched, int wanted) {
    int cycles = 0;
    while (cycles < limit) {
        *clk = 0;
        model->eval_step();
        *clk = 1;
        model->eval_step();
        ++cycles;
        if (model->contextp()->gotFinish()) _exit(0);  // as $finish does under cocotb's clock
        if (failed_assertions || (watched && *watched == wanted)) break;
    }
    return cycles;
}
}

int main(int argc, char** argv) {
    std::setvbuf(stdout, nullptr, _IOLBF, 0);  // the host reads the log while this runs
    // A thread, because the main one may be stuck in the design when the host is killed.
    std::thread([host = getppid()] {
        while (getppid() == host) std::this_thread::sleep_for(std::chrono::milliseconds(100));
        _exit(1);
    }).detach();
    return cocotb_main(argc, argv);
}
