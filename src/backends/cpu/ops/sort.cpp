// Argsort and TopK. For long rows they sort integers that have an element's rank above its index.

#include <bit>
#include <cmath>
#include <numeric>

#include "backends/cpu/ops/rows.h"

namespace tenon::cpu {
namespace {

/// Ascends with the value. Both zeros have the same one, and a NaN comes last in either direction.
uint32_t rank_of(float value, bool descending) {
    if (std::isnan(value)) return UINT32_MAX;
    const auto bits = std::bit_cast<uint32_t>((descending ? -value : value) + 0.0F);
    return bits ^ (0x80000000U | -(bits >> 31));
}

/// By rank, a byte at a time, which takes no branch that could be mispredicted.
void radix_sort(std::span<uint64_t> keys, std::span<uint64_t> spare) {
    for (int shift = 32; shift < 64; shift += 8) {
        std::array<uint32_t, 256> starts{};
        for (const uint64_t key : keys) ++starts[key >> shift & 255];
        std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), 0U);
        for (const uint64_t key : keys) spare[starts[key >> shift & 255]++] = key;
        std::swap(keys, spare);
    }
}

/// Moves the `count` least keys to the front, in order. Few of the later ones pass the first test.
void select_few(std::span<uint64_t> keys, size_t count) {
    for (size_t i = 1; i < keys.size(); ++i) {
        uint64_t key = keys[i];
        if (i >= count && key > keys[count - 1]) continue;
        for (uint64_t& kept : keys.first(std::min(i, count))) {
            const uint64_t least = std::min(kept, key);
            key ^= kept ^ least;
            kept = least;
        }
        keys[i] = key;
    }
}

void sort_by_counting(std::span<const float> values, bool descending, std::span<int32_t> order,
                      const Kernels& kernels) {
    std::array<int32_t, longest_counted_row> places;
    std::array<uint8_t, longest_counted_row> equals{};
    kernels.rows.count_earlier(values.data(), descending, places.data(), std::ssize(values));
    std::array<int32_t, longest_counted_row> whole;
    for (int32_t i = 0; i < std::ssize(values); ++i) whole[places[i] + equals[places[i]]++] = i;
    std::copy_n(whole.begin(), order.size(), order.begin());
}

/// Gives the first indices of the sorted row. `spare` has room for two keys for each value.
void sort(std::span<const float> values, bool descending, std::span<int32_t> order, uint64_t* spare,
          const Kernels& kernels) {
    if (values.size() <= longest_counted_row) return sort_by_counting(values, descending, order, kernels);
    const std::span keys(spare, values.size());
    for (size_t i = 0; i < keys.size(); ++i) keys[i] = uint64_t{rank_of(values[i], descending)} << 32 | i;
    const std::span kept = keys.first(order.size());
    if (kept.size() <= 32) {
        select_few(keys, kept.size());
    } else if (32 * kept.size() <= keys.size()) {
        std::ranges::partial_sort(keys, kept.end());
    } else {
        radix_sort(keys, {keys.data() + keys.size(), keys.size()});
    }
    std::ranges::transform(kept, order.begin(), [](uint64_t key) { return static_cast<int32_t>(key); });
}

/// The same for the largest few of many. The row is cut into pieces, whose largest values are taken place by place. The
/// k-th of those is no larger than the k-th of the row, and few others reach it. `spare` has room for three keys for
/// each value.
void select_largest(std::span<const float> values, std::span<int32_t> order, uint64_t* spare, const Kernels& kernels) {
    const int64_t count = std::ssize(values);
    const int64_t piece = round_up(std::max(std::ssize(order) * 3 / 2, count / 32), 16);
    if (2 * piece > count) return sort(values, true, order, spare, kernels);

    auto* const floats = reinterpret_cast<float*>(spare);
    std::fill_n(floats, piece, -INFINITY);
    for (int64_t at = 0; at < count; at += piece)
        kernels.rows.combine(Arithmetic::larger, &values[at], floats, floats, std::min(piece, count - at));
    select_largest({floats, floats + piece}, order, spare + count, kernels);

    auto* const indices = reinterpret_cast<int32_t*>(floats + count);
    const int64_t found = kernels.rows.find_at_least(values.data(), floats[order.back()], indices, count);
    // NaNs are wanted too.
    if (found < std::ssize(order)) return sort(values, true, order, spare, kernels);
    std::transform(indices, indices + found, floats, [&](int32_t index) { return values[index]; });
    sort({floats, floats + found}, true, order, spare + count, kernels);
    for (int32_t& index : order) index = indices[index];
}

bool accepts(const StepLayout& step) {
    return step.has_float_rows(step.op().inputs[0]) && step.layout(step.op().output).has_dense_rows();
}

void add_sort(const BoundStep& step, Phases& phases) {
    const ir::Operation& operation = step.op().operation;
    const bool descending = operation.is<ir::TopK>() || operation.as<ir::Argsort>().descending;
    const View x = step.input(0);
    View out = step.output();
    if (operation.is<ir::Argsort>() && operation.as<ir::Argsort>().needed > 0)
        out.shape[0] = operation.as<ir::Argsort>().needed;
    phases.push_back(each_row(x.shape, 8 + 120 * out.shape[0] / x.shape[0], row_bytes(Type::i64, 3 * x.shape[0]),
                              [=, kernels = &step.kernels](const RowIndex& row, Worker& worker) {
                                  const std::span<const float> values(row.in(x), x.shape[0]);
                                  const std::span order(row.in<int32_t>(out), out.shape[0]);
                                  auto* const spare = reinterpret_cast<uint64_t*>(worker.workspace);
                                  if (descending) return select_largest(values, order, spare, *kernels);
                                  sort(values, false, order, spare, *kernels);
                              }));
}

}  // namespace

const OpKernel sort_kernel{accepts, add_sort};

}  // namespace tenon::cpu
