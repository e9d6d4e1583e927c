// A faster $readmemh for images of wide words, such as a model's weights. Verilator's own shifts
// the whole word along for every digit. Include this before the model's sources.

#include <cctype>
#include <cstdio>
#include <cstring>
#include <string>

// Fills the whole memory from a file that has one hex word on each line, and nothing else.
// Returns false for any other file, having filled some of the rows.
static bool bt_read_plain_image(std::FILE* file, int bits, QData depth, EData* row) {
    const size_t words = VL_WORDS_I(bits);
    std::string line(8 * words + 2, '\0');
    for (; depth > 0; --depth, row += words) {
        if (!std::fgets(line.data(), line.size(), file)) return false;
        size_t digits = 0;
        while (std::isxdigit(static_cast<unsigned char>(line[digits]))) ++digits;
        if (digits == 0 || line[digits] != '\n') return false;
        std::memset(row, 0, words * sizeof *row);
        for (size_t place = 0; place < digits; ++place) {
            const char digit = line[digits - 1 - place];
            row[place / 8] |= EData(digit % 16 + 9 * (digit > '9')) << 4 * (place % 8);
        }
        row[words - 1] &= VL_MASK_E(bits);
    }
    return std::fgetc(file) == EOF;
}

static void bt_readmem(bool hex, int bits, QData depth, int first_row, const std::string& path,
                       void* memory, QData start, QData end) {
    const bool fills_wide_memory = hex && bits > VL_QUADSIZE && start == 0 && end == ~0ULL;
    if (std::FILE* file = fills_wide_memory ? std::fopen(path.c_str(), "r") : nullptr) {
        const bool filled = bt_read_plain_image(file, bits, depth, static_cast<EData*>(memory));
        std::fclose(file);
        if (filled) return;
    }
    VL_READMEM_N(hex, bits, depth, first_row, path, memory, start, end);
}

#define VL_READMEM_N bt_readmem
