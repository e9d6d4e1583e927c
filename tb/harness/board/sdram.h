// An SDR SDRAM chip, the wires to it, and the FPGA's registers at their other end.
//
// The chip's clock lags the FPGA's by part of a cycle. A data line that nothing drives keeps its
// last level, as a real one does for a while. With sound wires, a broken rule ends the simulation.

#include <cstdint>
#include <cstring>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "verilated.h"

// Each signal's first bit in a word of all the chip's pins. tb/board/sdram_faults.py has the same.
enum SdramPin { kDq = 0, kA = 32, kBa = 45, kDqm = 47, kCommand = 51, kChipSelect = 54, kClockEnable = 55 };

struct SdramWires {
    uint64_t low, high, shorted, open;  // a low level wins among the shorted pins

    bool sound() const { return !(low | high | shorted | open); }

    uint64_t carry(uint64_t pins) const {
        if (~pins & shorted) pins &= ~shorted;
        return (pins | high) & ~low;
    }
};

struct SdramSettings {
    int row_bits, bank_bits, column_bits, bytes;
    double power_up, t_rp, t_rcd, t_ras, t_rfc, t_wr, t_refi;  // in cycles
    SdramWires wires;
    uint32_t slow;          // data lines that cannot change between two reads in a row
    int missing_row_bits;
    uint64_t stuck_word, stuck_mask, stuck_value, stuck_from_run;
    uint64_t seed;
};

class Sdram {
    enum Command { kLoadMode, kRefresh, kPrecharge, kActivate, kWrite, kRead, kStop, kNop };
    static constexpr double kLongAgo = -1e9;
    struct Bank {
        bool open = false;
        uint32_t row = 0;
        double activated = kLongAgo, precharged = kLongAgo, written = kLongAgo;
    };
    struct Burst {
        Command command = kNop;
        uint32_t bank = 0, column = 0, done = 0;
        bool closes = false;
    };
    struct Output {
        uint32_t data = 0, driven = 0;
    };

    const SdramSettings s;
    std::vector<uint8_t> cells;
    Bank banks[4];
    Burst burst;
    Output outputs[4];  // by the cycle in which they are on the wires
    uint64_t cycle = 0, registered = uint64_t(kNop) << kCommand;
    uint32_t bus = 0, latency = 0, burst_words = 0;  // the last two are 0 with no valid mode
    bool drives = false, was_driving = false;
    double refreshed = kLongAgo;

    void require(bool kept, const char* rule) const {
        if (kept || !s.wires.sound()) return;
        VL_FATAL_MT("", 0, "", (std::string("the SDRAM's controller broke a rule: ") + rule).c_str());
    }

    uint32_t lanes(uint32_t masks) const {
        uint32_t bits = 0;
        for (int n = 0; n < s.bytes; ++n) bits |= masks >> n & 1 ? 0 : 0xffu << 8 * n;
        return bits;
    }

    void close(Bank& bank) {
        require(!bank.open || (cycle - bank.activated >= s.t_ras && cycle - bank.written >= s.t_wr), "tRAS or tWR");
        bank.open = false;
        bank.precharged = cycle;
    }

    void obey(Command command, uint32_t a, uint32_t ba) {
        Bank& bank = banks[ba];
        require(cycle >= s.power_up, "the wait after power-up");
        require(cycle - refreshed >= s.t_rfc, "tRFC");
        if (command == kLoadMode || command == kRefresh)
            for (const Bank& each : banks) require(!each.open && cycle - each.precharged >= s.t_rp, "idle banks");
        if (command == kLoadMode) {
            const bool valid = (a & 7) < 4 && (a >> 5 & 15) == 1;
            burst_words = valid ? 1 << (a & 7) : 0;
            latency = valid ? a >> 4 & 7 : 0;
        } else if (command == kRefresh) {
            refreshed = cycle;
        } else if (command == kPrecharge) {
            for (Bank& each : banks)
                if (a >> 10 & 1 || &each == &bank) close(each);
        } else if (command == kActivate) {
            require(latency, "a valid mode");
            require(!bank.open && cycle - bank.precharged >= s.t_rp, "tRP");
            require(cycle - refreshed <= 2 * s.t_refi, "tREFI");
            bank = {true, a & ((1u << (s.row_bits - s.missing_row_bits)) - 1), double(cycle)};
        } else if (command == kStop) {
            burst = {};
        } else {
            require(bank.open && cycle - bank.activated >= s.t_rcd, "tRCD");
            burst = {command, ba, a & ((1u << s.column_bits) - 1), 0, bool(a >> 10 & 1)};
        }
    }

    void transfer(uint32_t enabled, uint64_t runs) {
        Bank& bank = banks[burst.bank];
        if (burst.command == kNop || burst.done >= burst_words || !bank.open) return;
        const uint32_t within = burst_words - 1;
        const uint32_t column = (burst.column & ~within) | ((burst.column + burst.done) & within);
        const uint64_t word = (uint64_t(bank.row) << s.bank_bits | burst.bank) << s.column_bits | column;
        uint32_t value = 0;
        for (int n = 0; n < s.bytes; ++n) {
            uint8_t& cell = cells[word * s.bytes + n];
            if (burst.command == kWrite && enabled >> 8 * n & 1) cell = (bus & ~s.wires.open) >> 8 * n;
            value |= uint32_t(cell) << 8 * n;
        }
        if (word == s.stuck_word && runs >= s.stuck_from_run) value = (value & ~s.stuck_mask) | s.stuck_value;
        if (burst.command == kWrite) bank.written = cycle;
        else outputs[(cycle + latency - 1) % 4] = {value, enabled};
        if (++burst.done == burst_words && burst.closes) close(bank);
    }

  public:
    explicit Sdram(const SdramSettings& settings)
        : s(settings), cells(size_t(s.bytes) << (s.row_bits + s.bank_bits + s.column_bits)) {
        std::mt19937_64 random(s.seed);
        for (size_t at = 0; at < cells.size(); at += 8) {
            const uint64_t noise = random();
            std::memcpy(&cells[at], &noise, 8);
        }
    }

    // One cycle, given what the top offers its output registers. Returns what its input registers take.
    template <class Top> uint32_t step(const Top& top, uint64_t runs) {
        const Output output = std::exchange(outputs[cycle % 4], {});
        require(!(drives && output.driven), "one driver on the data lines");
        const uint32_t follows = output.driven & ~s.wires.open & ~(was_driving ? s.slow : 0);
        bus = drives ? uint32_t(registered) : (bus & ~follows) | (output.data & follows);
        was_driving = output.driven;

        const uint64_t pins = s.wires.carry(registered >> kA << kA | bus | uint64_t(1) << kClockEnable);
        bus = pins;
        if (pins >> kClockEnable & 1) {
            const auto command = Command(pins >> kChipSelect & 1 ? kNop : pins >> kCommand & 7);
            if (command != kNop) obey(command, pins >> kA & 0x1fff, pins >> kBa & 3);
            transfer(lanes(pins >> kDqm), runs);
        }

        registered = top.sdram_written | uint64_t(top.sdram_a) << kA | uint64_t(top.sdram_ba) << kBa |
                     uint64_t(top.sdram_dqm) << kDqm | uint64_t(top.sdram_command) << kCommand;
        drives = top.sdram_drives;
        ++cycle;
        return bus;
    }
};
