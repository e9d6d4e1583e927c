// The host's end of the cable: a pseudo-terminal, the noise on each wire, and an 8N1 UART.

#include <sys/ioctl.h>
#include <unistd.h>
#ifdef __linux__
#include <asm/termbits.h>
#else
#include <termios.h>
#endif

#include <algorithm>
#include <cstdint>
#include <deque>
#include <random>
#include <set>
#include <string>

// The rate that the host has asked of its port.
inline double host_baud(int terminal) {
#ifdef __linux__
    termios2 settings{};  // the older structure holds only the standard rates
    ioctl(terminal, TCGETS2, &settings);
#else
    termios settings{};
    tcgetattr(terminal, &settings);
#endif
    return std::max<double>(settings.c_ospeed, 50);
}

// One kind of damage to the bytes on a wire.
struct Damage {
    double rate;
    std::set<double> positions;

    bool strikes(uint64_t position, std::mt19937_64& random) const {
        return (random() >> 11) * 0x1p-53 < rate || positions.count(position);
    }
};

struct Wire {
    Damage drop, repeat, flip;
    std::mt19937_64 random;
    uint64_t bytes = 0, damaged = 0;
    std::deque<uint8_t> queue;

    void carry(uint8_t byte) {
        const bool dropped = drop.strikes(bytes, random), doubled = repeat.strikes(bytes, random);
        const bool flipped = flip.strikes(bytes, random);
        if (flipped) byte ^= 1 << random() % 8;
        queue.insert(queue.end(), dropped ? 0 : 1 + doubled, byte);
        damaged += dropped || doubled || flipped;
        ++bytes;
    }
};

// Both halves step once a clock cycle, in which `pace` of a bit passes.
struct Transmitter {
    double position = 10;
    unsigned frame = 0;
    uint64_t bytes = 0;

    bool idle() const { return position >= 10; }

    bool step(double pace, std::deque<uint8_t>& queue) {
        if (!idle()) position += pace;
        while (idle() && !queue.empty()) {  // what is left over keeps the rate exact
            frame = 1 << 9 | queue.front() << 1;
            queue.pop_front();
            position -= 10;
            ++bytes;
        }
        return idle() || (frame >> int(position) & 1);
    }
};

struct Receiver {
    double position = 0;
    int bits = 10;
    unsigned frame = 0;
    bool was_high = true;

    bool idle() const { return bits == 10; }

    // As in a raw terminal, a byte that lacks its stop bit is delivered all the same.
    void step(double pace, bool line, Wire& wire) {
        if (idle() && was_high && !line) position = bits = frame = 0;
        was_high = line;
        position += pace;
        while (!idle() && position >= bits + 0.5) {
            frame |= line << bits++;
            if (frame & 1) bits = 10;  // a glitch is no start bit
            else if (idle()) wire.carry(frame >> 1);
        }
    }
};
