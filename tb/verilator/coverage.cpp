// Follows main.cpp in a simulator that is built to measure coverage.

#include "verilated_cov.h"

// Writes what was counted since the last call.
extern "C" void bt_take_coverage(const char* path) {
    model->contextp()->coveragep()->write(path);
    model->contextp()->coveragep()->zero();
}
