// Loops that only move elements.

#include "backends/cpu/simd/butterfly.h"
#include "backends/cpu/simd/parts.h"

namespace tenon::cpu::TENON_ISA {
namespace {

/// Element i is element `source(i)` of the three vectors, end to end. `source` is a lambda without captures.
template <class Source>
F32 pick(const F32* three, Source /*source*/) {
    const F32 from_two = shuffle(three[0], three[1], [](int i) { return Source{}(i) % (2 * width); });
    return shuffle(from_two, three[2], [](int i) { return Source{}(i) < 2 * width ? i : Source{}(i)-width; });
}

}  // namespace

[[gnu::flatten]] void transpose_rows(const float* x, int64_t x_stride, float* out, int64_t out_stride, int64_t rows,
                                     int64_t count) {
    // Rows of four, such as a short convolution's taps, would leave most of a square empty.
    int64_t done = 0;
    for (; rows == 4 && x_stride == 4 && done + width <= count; done += width) {
        F32 four[4];
        unroll<4>([&](auto i) { four[i] = load(x + 4 * done + i * width); });
        unroll<2>([&](auto /*round*/) {
            F32 sorted[4];
            unroll<4>([&](auto i) {
                sorted[i] =
                    shuffle(four[i % 2 * 2], four[i % 2 * 2 + 1], [](int j) { return 2 * j + decltype(i)::value / 2; });
            });
            unroll<4>([&](auto i) { four[i] = sorted[i]; });
        });
        unroll<4>([&](auto i) { store(out + i * out_stride + done, four[i]); });
    }
    // So would those of three, such as its state, which also has to go back.
    for (; rows == 3 && x_stride == 3 && done + width <= count; done += width) {
        F32 three[3];
        unroll<3>([&](auto i) { three[i] = load(x + 3 * done + i * width); });
        unroll<3>([&](auto i) {
            store(out + i * out_stride + done, pick(three, [](int j) { return 3 * j + decltype(i)::value; }));
        });
    }
    for (; count == 3 && out_stride == 3 && rows >= width; rows -= width, x += width, out += 3 * width) {
        F32 three[3];
        unroll<3>([&](auto i) { three[i] = load(x + i * x_stride); });
        unroll<3>([&](auto i) {
            store(out + i * width, pick(three, [](int j) {
                      const int place = decltype(i)::value * width + j;
                      return place % 3 * width + place / 3;
                  }));
        });
    }
    for_parts(done, count, [&](auto across) {
        for_parts(rows, [&](auto down) {
            F32 square[width];
            unroll<width>(
                [&](auto j) { square[j] = j < across.count ? down.load(x + (across.at + j) * x_stride) : F32{}; });
            transpose(square);
            unroll<width>([&](auto i) {
                if (i < down.count) across.store(out + (down.at + i) * out_stride, square[i]);
            });
        });
    });
}

void copy_rows(const std::byte* x, int64_t x_stride, std::byte* out, int64_t out_stride, int64_t rows, int64_t bytes) {
    const auto each = [&](auto copy) {
        for (int64_t row = 0; row < rows; ++row) copy(x + row * x_stride, out + row * out_stride);
    };
    // Convolution states have thousands of rows of a few floats, for which a call costs more than the copy.
    if (bytes <= 16 && bytes % 4 == 0) {
        with_count<4>(bytes / 4, [&](auto words) {
            each([&](const std::byte* from, std::byte* to) { std::memmove(to, from, 4 * words); });
        });
    } else if (bytes >= vector_bytes && bytes <= 2 * vector_bytes) {
        // So have the panels of a convolution.
        each([&](const std::byte* from, std::byte* to) {
            const F32 first = load(from);
            store(to + bytes - vector_bytes, load(from + bytes - vector_bytes));
            store(to, first);
        });
    } else if (vector_bytes == 64 && bytes < vector_bytes) {
        each([&](const std::byte* from, std::byte* to) { store_bytes(to, load_bytes<F32>(from, bytes), bytes); });
    } else {
        each([&](const std::byte* from, std::byte* to) { std::memmove(to, from, bytes); });
    }
}

}  // namespace tenon::cpu::TENON_ISA
