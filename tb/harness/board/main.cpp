// A board's top behind a pseudo-terminal. tb/board/virtual.py gives the settings, as name=value.
// It runs until its standard input closes, which the parent's death also brings about.

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <thread>
#include <vector>

#include "Vtop.h"
#include "sdram.h"
#include "serial.h"
#include "verilated_syms.h"

constexpr int kSlice = 1024;       // cycles between looks at the terminal
constexpr int kIdleMs = 100;       // between slices, while the board has nothing to do
constexpr int kPressCycles = 16;
constexpr int kPowerUpCycles = 32;
constexpr unsigned kRunning = 1 << 2, kLinkBusy = 1 << 3;  // LEDs

static std::multimap<std::string, std::string> settings;

static std::string text(const std::string& name) {
    const auto found = settings.find(name);
    return found == settings.end() ? "" : found->second;
}

static double number(const std::string& name) { return std::atof(text(name).c_str()); }

static Damage damage(const std::string& name) {
    Damage result{number(name)};
    for (auto [at, end] = settings.equal_range(name + "_at"); at != end; ++at)
        result.positions.insert(std::stod(at->second));
    return result;
}

static Wire wire(const std::string& name) {
    return {damage(name + ".drop"), damage(name + ".double"), damage(name + ".flip"),
            std::mt19937_64(uint64_t(number(name + ".seed")))};
}

static SdramSettings sdram_settings() {
    const auto real = [](const std::string& name) { return number("sdram." + name); };
    const auto whole = [](const std::string& name) -> uint64_t {
        return std::strtoull(text("sdram." + name).c_str(), nullptr, 10);
    };
    return {int(whole("row_bits")), int(whole("bank_bits")), int(whole("column_bits")), int(whole("word_bytes")),
            real("power_up") - kPowerUpCycles,  // the chip is not stepped in those
            real("tRP"), real("tRCD"), real("tRAS"), real("tRFC"), real("tWR"), real("tREFI"),
            {whole("low"), whole("high"), whole("shorted"), whole("open")},
            uint32_t(whole("slow")), int(whole("missing_row_bits")),
            whole("cell.word"), whole("cell.mask"), whole("cell.value"), whole("cell.from_run"), whole("seed")};
}

// Verilator has printed the assertion's message.
void vl_stop(const char*, int, const char*) {
    std::fflush(stdout);
    _exit(1);
}

// Some cycles after a counter reaches a value.
struct Moment {
    const uint64_t* counter;
    uint64_t count;
    int64_t delay;

    // Counts up from 0 once the moment has come, and is negative until then.
    int64_t step() { return counter && *counter >= count ? -delay-- : -1; }
};

struct StuckBit {
    uint8_t* cell = nullptr;
    uint8_t mask = 1 << int(number("stuck.bit"));
    uint8_t value = number("stuck.value") ? mask : 0;

    StuckBit() {
        const std::string name = text("stuck.scope");
        if (name.empty()) return;
        const VerilatedScope* scope = Verilated::threadContextp()->scopeFind(name.c_str());
        if (!scope) VL_FATAL_MT("", 0, "", ("there is no RAM at " + name).c_str());
        cell = static_cast<uint8_t*>(scope->varFind("cells")->datap()) + int(number("stuck.row"));
    }

    void step() {
        if (cell) *cell = (*cell & ~mask) | value;
    }
};

// What the host can see without the link, in a file that both have open.
struct Panel {
    uint64_t cycles, leds, runs, damaged;
};

class Board {
    Vtop top;
    const int terminal = number("terminal");
    const double clock_hz = number("clock_hz");
    const unsigned fitted = (1 << int(number("leds"))) - 1;
    const unsigned inverted = number("leds_active_low") ? fitted : 0;
    const bool pressed = !number("button_active_low");
    const uint64_t longest_run = number("longest_run"), longest_request = number("longest_request");
    Panel& panel = *static_cast<Panel*>(
        mmap(nullptr, sizeof(Panel), PROT_WRITE, MAP_SHARED, open("panel", O_RDWR), 0));

    Wire in = wire("to_board"), out = wire("to_host");
    Transmitter transmitter;
    Receiver receiver;
    StuckBit stuck;
#ifdef BT_SDRAM
    Sdram sdram{sdram_settings()};
#endif
    Moment reset = moment("reset"), unplug = moment("unplug");
    uint64_t cycles = 0, runs = 0, last_traffic = 0;
    unsigned leds = 0;
    double pace = 0;

    Moment moment(const std::string& name) {
        const std::map<std::string, const uint64_t*> counters{
            {"", nullptr}, {"run", &runs}, {"byte in", &transmitter.bytes}, {"byte out", &out.bytes}};
        return {counters.at(text(name + ".event")), uint64_t(number(name + ".count")),
                int64_t(number(name + ".cycles"))};
    }

    void clock() {
        top.clk_in = 0;
        top.eval_step();
        top.clk_in = 1;
        top.eval_step();
        stuck.step();
    }

    // False once the cable is out.
    bool cycle() {
        const int64_t since_reset = reset.step();
        top.button = since_reset >= 0 && since_reset < kPressCycles ? pressed : !pressed;
        top.uart_rx = transmitter.step(pace, in.queue);
#ifdef BT_SDRAM
        const uint32_t read = sdram.step(top, runs);
        clock();
        top.sdram_read = read;
#else
        clock();
#endif
        receiver.step(pace, top.uart_tx, out);
        const unsigned lit = top.leds ^ inverted;
        runs += bool(lit & ~leds & kRunning);
        leds = lit;
        ++cycles;
        if (!transmitter.idle() || !receiver.idle()) last_traffic = cycles;
        return unplug.step() < 0;
    }

    // Judged from the pins alone, which a netlist keeps. An LED that is not fitted may be lit. The
    // limits are for a core that hangs and for a request that stops half way.
    bool has_work() const {
        const unsigned maybe = leds | ~fitted;
        const uint64_t quiet = cycles - last_traffic;
        return quiet < kSlice || (maybe & kRunning && quiet < longest_run) ||
               (maybe & kLinkBusy && quiet < longest_request);
    }

    void exchange() {
        panel = {cycles, leds, runs, in.damaged + out.damaged};
        if (!out.queue.empty()) {
            const std::vector<uint8_t> bytes(out.queue.begin(), out.queue.end());
            const ssize_t written = write(terminal, bytes.data(), bytes.size());
            out.queue.erase(out.queue.begin(), out.queue.begin() + std::max<ssize_t>(written, 0));
        }
        pollfd wanted{terminal, short(out.queue.empty() ? POLLIN : POLLIN | POLLOUT)};
        if (!has_work()) poll(&wanted, 1, kIdleMs);
        uint8_t bytes[32];  // as few as a bridge chip holds, so that the host can flush the rest
        if (in.queue.size() >= sizeof bytes) return;
        const ssize_t got = read(terminal, bytes, sizeof bytes);
        if (got > 0) pace = host_baud(terminal) / clock_hz;
        for (ssize_t n = 0; n < got; ++n) in.carry(bytes[n]);
    }

  public:
    void run() {
        top.button = !pressed;
        top.uart_rx = 1;
        for (int n = 0; n < kPowerUpCycles; ++n) clock();
        std::puts("ready");
        std::fflush(stdout);
        for (bool plugged = true; plugged; exchange())
            for (int n = 0; n < kSlice && plugged; ++n) plugged = cycle();
    }
};

int main(int argc, char** argv) {
    // A thread, because the main one may be stuck in the design.
    std::thread([] {
        for (char byte; read(STDIN_FILENO, &byte, 1) > 0;) continue;
        _exit(0);
    }).detach();
    Verilated::commandArgs(argc, argv);
    for (const std::string argument : std::vector(argv + 1, argv + argc)) {
        const size_t equals = argument.find('=');
        settings.emplace(argument.substr(0, equals), argument.substr(equals + 1));
    }
    Board board;
    board.run();
    _exit(0);
}
