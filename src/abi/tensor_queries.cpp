// Questions about a tensor's shape and strides.

#include <algorithm>
#include <functional>

#include "abi/boundary.h"
#include "abi/tensor.h"
#include "base/arithmetic.h"

using namespace tenon;
using namespace tenon::abi;
using ir::Layout;

namespace {

template <class Question>
auto ask(const ggml_tensor* tensor, Question question) {
    return guard([&] { return std::invoke(question, layout_of(deref(tensor, "the tensor"))); });
}

template <class Question>
bool ask(const ggml_tensor* first, const ggml_tensor* second, Question question) {
    return guard([&] {
        return question(layout_of(deref(first, "the first tensor")), layout_of(deref(second, "the second tensor")));
    });
}

/// Whether the axes from `rank` on have length 1.
bool fits_rank(const ggml_tensor* tensor, int rank) {
    return ask(tensor, [rank](const Layout& layout) {
        return std::all_of(layout.shape.begin() + rank, layout.shape.end(), [](int64_t length) { return length == 1; });
    });
}

/// Whether rows are dense, and each axis above `axis` carries on where the one below it ends.
bool is_dense_above(const ggml_tensor* tensor, int axis) {
    return ask(tensor, [axis](const Layout& layout) {
        int64_t end = layout.shape[axis] * layout.strides[axis];
        for (int above = axis + 1; above < ir::max_dims; end *= layout.shape[above++]) {
            if (layout.shape[above] != 1 && layout.strides[above] != end) return false;
        }
        return layout.has_dense_rows();
    });
}

/// Whether the first `axes` axes are in order and without gaps.
bool is_dense_below(const ggml_tensor* tensor, int axes) {
    return ask(tensor, [axes](Layout layout) {
        std::fill(layout.shape.begin() + axes, layout.shape.end(), 1);
        return layout.is_dense();
    });
}

}  // namespace

int64_t ggml_nelements(const ggml_tensor* tensor) {
    return ask(tensor, &Layout::elements);
}

int64_t ggml_nrows(const ggml_tensor* tensor) {
    return ask(tensor, &Layout::rows);
}

size_t ggml_nbytes(const ggml_tensor* tensor) {
    return ask(tensor, &Layout::extent);
}

size_t ggml_nbytes_pad(const ggml_tensor* tensor) {
    return round_up(ggml_nbytes(tensor), GGML_MEM_ALIGN);
}

size_t ggml_element_size(const ggml_tensor* tensor) {
    return ask(tensor, [](const Layout& layout) { return info(layout.type).block_bytes; });
}

int ggml_n_dims(const ggml_tensor* tensor) {
    return ask(tensor, [](const Layout& layout) {
        int rank = ir::max_dims;
        while (rank > 1 && layout.shape[rank - 1] <= 1) --rank;
        return rank;
    });
}

void ggml_unravel_index(const ggml_tensor* tensor, int64_t i, int64_t* i0, int64_t* i1, int64_t* i2, int64_t* i3) {
    ask(tensor, [&](const Layout& layout) {
        require(!layout.empty(), "ggml_unravel_index: {} has no elements", layout);
        const std::array results{i0, i1, i2, i3};
        for (int axis = 0; axis < ir::max_dims; i /= layout.shape[axis++]) {
            if (results[axis] != nullptr) *results[axis] = axis + 1 < ir::max_dims ? i % layout.shape[axis] : i;
        }
    });
}

bool ggml_is_empty(const ggml_tensor* tensor) {
    return ask(tensor, &Layout::empty);
}

bool ggml_is_view(const ggml_tensor* tensor) {
    return guard([&] { return deref(tensor, "the tensor").view_src != nullptr; });
}

bool ggml_is_scalar(const ggml_tensor* tensor) {
    return fits_rank(tensor, 0);
}

bool ggml_is_vector(const ggml_tensor* tensor) {
    return fits_rank(tensor, 1);
}

bool ggml_is_matrix(const ggml_tensor* tensor) {
    return fits_rank(tensor, 2);
}

bool ggml_is_3d(const ggml_tensor* tensor) {
    return fits_rank(tensor, 3);
}

bool ggml_is_transposed(const ggml_tensor* tensor) {
    return ask(tensor, [](const Layout& layout) { return layout.strides[0] > layout.strides[1]; });
}

bool ggml_is_permuted(const ggml_tensor* tensor) {
    return ask(tensor, [](const Layout& layout) { return !std::ranges::is_sorted(layout.strides); });
}

bool ggml_is_contiguous(const ggml_tensor* tensor) {
    return ask(tensor, &Layout::is_dense);
}

bool ggml_is_contiguous_0(const ggml_tensor* tensor) {
    return ggml_is_contiguous(tensor);
}

bool ggml_is_contiguous_1(const ggml_tensor* tensor) {
    return is_dense_above(tensor, 1);
}

bool ggml_is_contiguous_2(const ggml_tensor* tensor) {
    return is_dense_above(tensor, 2);
}

bool ggml_is_contiguous_to_1(const ggml_tensor* tensor) {
    return is_dense_below(tensor, 1);
}

bool ggml_is_contiguous_to_2(const ggml_tensor* tensor) {
    return is_dense_below(tensor, 2);
}

bool ggml_is_contiguous_to_3(const ggml_tensor* tensor) {
    return is_dense_below(tensor, 3);
}

bool ggml_is_contiguous_rows(const ggml_tensor* tensor) {
    return ask(tensor, &Layout::has_dense_rows);
}

bool ggml_is_contiguously_allocated(const ggml_tensor* tensor) {
    return ask(tensor, [](const Layout& layout) { return layout.extent() == Layout::dense(layout).extent(); });
}

bool ggml_is_contiguous_channels(const ggml_tensor* tensor) {
    return ask(tensor, [](const Layout& layout) {
        const auto [column, row, channel, image] = layout.strides;
        return channel == info(layout.type).block_bytes && channel < column && column < row;
    });
}

bool ggml_are_same_shape(const ggml_tensor* t0, const ggml_tensor* t1) {
    return ask(t0, t1, [](const Layout& a, const Layout& b) { return a.shape == b.shape; });
}

bool ggml_are_same_stride(const ggml_tensor* t0, const ggml_tensor* t1) {
    return ask(t0, t1, [](const Layout& a, const Layout& b) { return a.strides == b.strides; });
}

bool ggml_can_repeat(const ggml_tensor* t0, const ggml_tensor* t1) {
    return ask(t0, t1, [](const Layout& tile, const Layout& whole) {
        if (tile.empty()) return whole.empty();
        return std::ranges::equal(tile.shape, whole.shape, [](int64_t part, int64_t all) { return all % part == 0; });
    });
}

void* ggml_get_data(const ggml_tensor* tensor) {
    return guard([&] { return deref(tensor, "the tensor").data; });
}

float* ggml_get_data_f32(const ggml_tensor* tensor) {
    return guard([&] {
        if (deref(tensor, "the tensor").type != GGML_TYPE_F32) fail("ggml_get_data_f32: {} is not f32", label(*tensor));
        return static_cast<float*>(tensor->data);
    });
}
