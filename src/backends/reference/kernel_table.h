#pragma once

#include <array>

#include "backends/reference/rows.h"
#include "ir/ops.h"

namespace tenon::reference {

using device::Operands;

/// The work items of one call, for a range-based loop.
struct Items {
    struct Iterator {
        int64_t item;

        int64_t operator*() const { return item; }
        void operator++() { ++item; }
        bool operator==(const Iterator&) const = default;
    };

    int64_t first;
    int64_t limit;

    Iterator begin() const { return {first}; }
    Iterator end() const { return {limit}; }
};

/// Calls `map(x, y)` with each of these rows of input 0 and the same row of the output, which may be the same memory.
template <class Map>
void map_rows(const Operands& operands, Items rows, Map map) {
    RowReader in(operands.in[0]);
    RowWriter out(operands.out);
    for (const int64_t row : rows) {
        const RowIndex index = row_index(operands.out, row);
        out.fill(index, [&](std::span<float> y) { map(in(index), y); });
    }
}

using ItemCount = int64_t (*)(const ir::Operation&, const Operands&);
using Support = bool (*)(const ir::Operation&, const ir::Inputs&, const ir::Layout& output);

// The usual ways to split work.
int64_t output_rows(const ir::Operation&, const Operands& operands);
int64_t input_rows(const ir::Operation&, const Operands& operands);
int64_t output_matrices(const ir::Operation&, const Operands& operands);
int64_t one_item(const ir::Operation&, const Operands&);

// The usual conditions on types.
/// Input 0 and the output hold floats.
bool float_result(const ir::Operation&, const ir::Inputs& inputs, const ir::Layout& output);
/// Input 0 holds floats.
bool float_input(const ir::Operation&, const ir::Inputs& inputs, const ir::Layout&);
/// For kernels that move single elements without reading them.
bool unquantized(const ir::Operation&, const ir::Inputs&, const ir::Layout& output);
bool any_types(const ir::Operation&, const ir::Inputs&, const ir::Layout&);

struct Kernel {
    void (*run)(const ir::Operation&, const Operands&, Items) = nullptr;
    ItemCount items = nullptr;
    Support supports = nullptr;
};

class KernelTable {
public:
    /// `function` is a `void(const Op&, const Operands&, Items)`, and becomes the kernel for that Op.
    template <auto function>
    void add(ItemCount items = output_rows, Support supports = float_result) {
        using Op = decltype(op_of(function));
        const auto run = [](const ir::Operation& operation, const Operands& operands, Items range) {
            function(operation.as<Op>(), operands, range);
        };
        kernels_[ir::OpIdOf<Op>::value] = {run, items, supports};
    }

    const Kernel& operator[](ir::OpId id) const { return kernels_[id]; }

private:
    template <class Op>
    static Op op_of(void (*)(const Op&, const Operands&, Items));

    std::array<Kernel, ir::AllOps::size> kernels_{};
};

// One for each family of ops.
void add_attention_kernels(KernelTable& table);
void add_convolution_kernels(KernelTable& table);
void add_elementwise_kernels(KernelTable& table);
void add_gradient_kernels(KernelTable& table);
void add_hyper_connection_kernels(KernelTable& table);
void add_image_kernels(KernelTable& table);
void add_matrix_kernels(KernelTable& table);
void add_movement_kernels(KernelTable& table);
void add_norm_kernels(KernelTable& table);
void add_optimizer_kernels(KernelTable& table);
void add_position_kernels(KernelTable& table);
void add_recurrent_kernels(KernelTable& table);
void add_reduce_kernels(KernelTable& table);
void add_sparse_attention_kernels(KernelTable& table);

}  // namespace tenon::reference
