#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "ggml.h"
#include "ir/program.h"

namespace tenon::abi {

/// Numbers tensors in the order in which they are added. A flat hash table: every new graph is put through it.
class TensorIndex {
public:
    TensorIndex() : TensorIndex(0) {}
    explicit TensorIndex(size_t expected) : slots_(std::bit_ceil(2 * expected + 16), ir::none) {
        tensors_.reserve(expected);
    }

    /// `ir::none` if it was never added.
    ir::TensorId find(const ggml_tensor* tensor) const { return slots_[slot_of(tensor)]; }

    /// The tensor must be new.
    ir::TensorId add(ggml_tensor* tensor) {
        if (2 * tensors_.size() >= slots_.size()) {
            slots_.assign(2 * slots_.size(), ir::none);
            for (ir::TensorId id = 0; id < size(); ++id) slots_[slot_of(tensors_[id])] = id;
        }
        slots_[slot_of(tensor)] = size();
        tensors_.push_back(tensor);
        return size() - 1;
    }

    ggml_tensor& operator[](ir::TensorId id) const { return *tensors_[id]; }
    ir::TensorId size() const { return static_cast<ir::TensorId>(tensors_.size()); }

private:
    size_t slot_of(const ggml_tensor* tensor) const {
        constexpr uint64_t golden_ratio = 0x9e3779b97f4a7c15;
        const size_t mask = slots_.size() - 1;
        size_t slot = (reinterpret_cast<uintptr_t>(tensor) * golden_ratio >> 32) & mask;
        while (slots_[slot] != ir::none && tensors_[slots_[slot]] != tensor) slot = (slot + 1) & mask;
        return slot;
    }

    std::vector<ir::TensorId> slots_;
    std::vector<ggml_tensor*> tensors_;
};

}  // namespace tenon::abi
