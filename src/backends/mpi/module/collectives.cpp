#include "backends/mpi/module/collectives.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/arithmetic.h"

namespace tenon::mpi {
namespace {

std::byte* bytes_in(std::vector<float>& buffer, size_t size) {
    buffer.resize(std::max(buffer.size(), divide_up(size, sizeof(float))));
    return reinterpret_cast<std::byte*>(buffer.data());
}

void add(float* __restrict sum, const float* __restrict term, size_t count) {
#pragma omp simd
    for (size_t i = 0; i < count; ++i) sum[i] += term[i];
}

bool has(const std::vector<int>& ranks, int rank) {
    return std::ranges::binary_search(ranks, rank);
}

}  // namespace

const std::byte* Collectives::exchange(ir::Transfer kind, size_t size, std::span<const Party> parties,
                                       const Fetch& fetch) {
    std::set<int> givers;
    std::set<int> takers;
    for (const Party& party : parties) {
        takers.insert(party.rank);
        if (party.input_bytes != 0) givers.insert(party.rank);
    }
    givers_.assign(givers.begin(), givers.end());
    takers_.assign(takers.begin(), takers.end());
    const std::byte* const result = bytes_in(result_, size);
    if (kind == ir::Transfer::all_gather) {
        gather(parties, fetch);
        return result;
    }

    const size_t count = size / sizeof(float);
    add_up_own(count, parties, fetch);
    // Slices take a second round, but a rank then sends two results' worth, however many ranks there are.
    constexpr size_t least_saved = 128 << 10;
    const bool in_slices = givers_.size() > 2 && (givers_.size() - 2) * size >= least_saved;
    reduce(count, in_slices, in_slices ? slice_ : result_);
    if (in_slices) gather_slices(count);
    return result;
}

void Collectives::gather(std::span<const Party> parties, const Fetch& fetch) {
    std::vector<size_t> sizes(link_.size());
    for (const Party& party : parties) sizes[party.rank] += party.input_bytes;
    std::byte* const own = bytes_in(own_, sizes[link_.rank()]);
    for (std::byte* next = own; const Party& party : parties) {
        if (party.rank != link_.rank() || party.input_bytes == 0) continue;
        fetch(party, next);
        next += party.input_bytes;
    }

    Blocks sent(link_.size());
    Blocks received(link_.size());
    for (const int rank : takers_) sent.set(rank, 0, sizes[link_.rank()]);
    const bool takes = has(takers_, link_.rank());
    size_t total = 0;
    for (const int rank : givers_) {
        received.set(rank, total, takes ? sizes[rank] : 0);
        total += sizes[rank];
    }
    std::byte* const arrived = bytes_in(arrived_, total);
    link_.all_to_all(own, sent, arrived, received);

    for (std::byte* next = bytes_in(result_, total); const Party& party : parties) {
        next = std::copy_n(arrived + received.offsets[party.rank], party.input_bytes, next);
        received.offsets[party.rank] += static_cast<int>(party.input_bytes);
    }
}

void Collectives::add_up_own(size_t count, std::span<const Party> parties, const Fetch& fetch) {
    for (bool is_first = true; const Party& party : parties) {
        if (party.rank != link_.rank() || party.input_bytes == 0) continue;
        fetch(party, bytes_in(is_first ? own_ : arrived_, party.input_bytes));
        if (!std::exchange(is_first, false)) add(own_.data(), arrived_.data(), count);
    }
}

std::pair<size_t, size_t> Collectives::slice_of(int rank, size_t count) const {
    if (!has(takers_, rank)) return {0, 0};
    const size_t index = std::ranges::find(takers_, rank) - takers_.begin();
    const size_t first = count * index / takers_.size();
    return {first, count * (index + 1) / takers_.size() - first};
}

void Collectives::reduce(size_t count, bool in_slices, std::vector<float>& sum) {
    const int self = link_.rank();
    const auto stretch_of = [&](int rank) {
        return in_slices ? slice_of(rank, count) : std::pair<size_t, size_t>(0, has(takers_, rank) ? count : 0);
    };
    const auto [first, length] = stretch_of(self);
    Blocks sent(link_.size());
    Blocks received(link_.size());
    for (const int rank : takers_) {
        const auto [start, elements] = stretch_of(rank);
        if (rank != self && has(givers_, self)) sent.set(rank, start * sizeof(float), elements * sizeof(float));
    }
    size_t total = 0;
    for (const int rank : givers_) {
        if (rank == self) continue;
        received.set(rank, total, length * sizeof(float));
        total += length * sizeof(float);
    }
    link_.all_to_all(bytes_in(own_, 0), sent, bytes_in(arrived_, total), received);

    bytes_in(sum, length * sizeof(float));
    for (const int rank : givers_) {
        const size_t arrived_at = received.offsets[rank] / sizeof(float);
        const float* const term = rank == self ? own_.data() + first : arrived_.data() + arrived_at;
        if (rank == givers_.front()) {
            std::copy_n(term, length, sum.data());
        } else {
            add(sum.data(), term, length);
        }
    }
}

void Collectives::gather_slices(size_t count) {
    Blocks sent(link_.size());
    Blocks received(link_.size());
    for (const int rank : takers_) {
        if (!has(takers_, link_.rank())) break;
        const auto [first, length] = slice_of(rank, count);
        sent.set(rank, 0, slice_of(link_.rank(), count).second * sizeof(float));
        received.set(rank, first * sizeof(float), length * sizeof(float));
    }
    link_.all_to_all(bytes_in(slice_, 0), sent, bytes_in(result_, 0), received);
}

}  // namespace tenon::mpi
