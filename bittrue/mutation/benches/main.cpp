// Clocks a bench once for each row of standard input. Its outputs go to standard error, since
// Verilator prints on standard output.
// The first two arguments are the bytes in each kind of row.

#include <cstdio>
#include <cstdlib>

#include "Vtop.h"

// Verilator has printed the failed assertion's message.
void vl_stop(const char*, int, const char*) { std::exit(1); }

int main(int argc, char** argv) {
    const size_t in_bytes = std::atoi(argv[1]), out_bytes = std::atoi(argv[2]);
    Verilated::commandArgs(argc, argv);
    std::setvbuf(stderr, nullptr, _IOFBF, 1 << 16);
    const bool live = *Verilated::commandArgsPlusMatch("live");  // each row waits for an answer
    Vtop top;
    while (std::fread(top.in.data(), in_bytes, 1, stdin)) {
        top.clk = 0;
        top.eval();
        std::fwrite(top.out.data(), out_bytes, 1, stderr);
        if (live) std::fflush(stderr);
        top.clk = 1;
        top.eval();
    }
}
