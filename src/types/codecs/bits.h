#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

// Moves small codes in and out of the bit layouts that blocks.h describes. Every loop has a fixed length, so that
// compilers turn it into vector instructions.
namespace tenon {

static_assert(std::endian::native == std::endian::little, "blocks and GGUF files are little-endian");

template <class T>
T load(const void* bytes) {
    T value;
    std::memcpy(&value, bytes, sizeof value);
    return value;
}

template <class T>
void store(void* bytes, T value) {
    std::memcpy(bytes, &value, sizeof value);
}

/// A field of `Bits` bits in each code, starting at bit `Shift`, stored in planes of `Width` bytes.
/// A width of 1 is plain order from the lowest bits.
template <int Bits, int Width, int Shift = 0>
struct Planes {
    static constexpr int per_byte = 8 / Bits;
    static constexpr int mask = (1 << Bits) - 1;

    /// The lowest field sets the codes; a higher one is added to them.
    template <size_t Bytes>
    [[gnu::always_inline]] static void read(const uint8_t (&field)[Bytes], int8_t* __restrict codes) {
        for (size_t start = 0; start < Bytes; start += Width) {
#pragma GCC unroll 8
            for (int plane = 0; plane < per_byte; ++plane, codes += Width) {
                for (int i = 0; i < Width; ++i) {
                    const auto bits = static_cast<uint8_t>((field[start + i] >> (plane * Bits)) & mask);
                    codes[i] = static_cast<int8_t>(Shift == 0 ? bits : codes[i] + (bits << Shift));
                }
            }
        }
    }

    template <size_t Bytes>
    [[gnu::always_inline]] static void write(const int8_t* __restrict codes, uint8_t (&field)[Bytes]) {
        std::memset(field, 0, Bytes);
        for (size_t start = 0; start < Bytes; start += Width) {
#pragma GCC unroll 8
            for (int plane = 0; plane < per_byte; ++plane, codes += Width) {
                for (int i = 0; i < Width; ++i) field[start + i] |= ((codes[i] >> Shift) & mask) << (plane * Bits);
            }
        }
    }
};

/// Byte i of the result is bit i of `bits`.
inline uint64_t spread_bits(uint8_t bits) {
    const uint64_t isolated = (bits * 0x0101010101010101ULL) & 0x8040201008040201ULL;
    return ((isolated + 0x7f7f7f7f7f7f7f7fULL) >> 7) & 0x0101010101010101ULL;
}

template <int Count>
[[gnu::always_inline]] inline void add_to_codes(int8_t* codes, int amount) {
    for (int i = 0; i < Count; ++i) codes[i] = static_cast<int8_t>(codes[i] + amount);
}

/// Like `Planes<4, Width>::read`, for codes that index a table.
template <int Width, size_t Bytes>
[[gnu::always_inline]] inline void look_up_nibbles(const uint8_t (&field)[Bytes], const int8_t (&table)[16],
                                                   int8_t* __restrict values) {
    for (size_t start = 0; start < Bytes; start += Width, values += 2 * Width) {
#pragma GCC unroll 16
        for (int i = 0; i < Width; ++i) {
            values[i] = table[field[start + i] & 15];
            values[i + Width] = table[field[start + i] >> 4];
        }
    }
}

}  // namespace tenon
