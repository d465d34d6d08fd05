// Nodes, their exchange through DLPack, and the evaluator.

#include <nanobind/ndarray.h>

#include <algorithm>

#include "bindings.h"
#include "evaluator.h"
#include "gradients.h"
#include "interrupts.h"

namespace tenon::python {
namespace {

using Code = nb::dlpack::dtype_code;

struct Element {
    ggml_type type;
    Code code;

    nb::dlpack::dtype dtype() const {
        return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * ggml_type_size(type)), 1};
    }
};

constexpr Element elements[] = {
    {GGML_TYPE_F32, Code::Float},   {GGML_TYPE_F16, Code::Float}, {GGML_TYPE_F64, Code::Float},
    {GGML_TYPE_BF16, Code::Bfloat}, {GGML_TYPE_I8, Code::Int},    {GGML_TYPE_I16, Code::Int},
    {GGML_TYPE_I32, Code::Int},     {GGML_TYPE_I64, Code::Int},
};

template <class Array>
nb::tuple import_array(const Array& array) {
    const auto* const element = std::ranges::find(elements, array.dtype(), &Element::dtype);
    require(element != std::end(elements), "a tensor holds floats or signed integers, and this array has neither");
    require(array.ndim() <= GGML_MAX_DIMS, "a tensor has at most {} axes, and this array has {}", GGML_MAX_DIMS,
            array.ndim());
    require(reinterpret_cast<uintptr_t>(array.data()) % array.itemsize() == 0,
            "the array's elements are not aligned; copy it first");
    ggml_tensor layout{};
    layout.type = element->type;
    for (size_t axis = 0; axis < GGML_MAX_DIMS; ++axis) {
        const size_t from = array.ndim() - 1 - axis;
        layout.ne[axis] = axis < array.ndim() ? static_cast<int64_t>(array.shape(from)) : 1;
        layout.nb[axis] = axis == 0 ? array.itemsize() : layout.nb[axis - 1] * layout.ne[axis - 1];
        if (layout.ne[axis] == 1 || array.size() == 0) continue;
        require(array.stride(from) > 0, "the array is reversed or broadcast along axis {}; copy it first", from);
        layout.nb[axis] = array.stride(from) * array.itemsize();
    }
    void* const address = const_cast<void*>(static_cast<const void*>(array.data()));
    auto storage =
        std::make_shared<Storage>(address, ggml_nbytes(&layout), std::make_shared<Array>(array), !Array::ReadOnly);
    return nb::make_tuple(data_node(layout, std::move(storage), address), array.ndim());
}

template <class... Access>
nb::object export_as(const NodePointer& node, size_t rank, const Element& element) {
    std::array<size_t, GGML_MAX_DIMS> shape{};
    std::array<int64_t, GGML_MAX_DIMS> strides{};
    for (size_t axis = 0; axis < rank; ++axis) {
        shape[rank - 1 - axis] = node->tensor->ne[axis];
        strides[rank - 1 - axis] = static_cast<int64_t>(node->tensor->nb[axis] / ggml_type_size(element.type));
    }
    return nb::cast(nb::ndarray<nb::array_api, Access...>(node->tensor->data, rank, shape.data(), nb::cast(node),
                                                          strides.data(), element.dtype()));
}

nb::object export_array(const NodePointer& node, size_t rank) {
    if (!node->storage) throw nb::buffer_error("this tensor depends on a placeholder, so only a Graph can compute it");
    const auto* const element = std::ranges::find(elements, node->tensor->type, &Element::type);
    if (element == std::end(elements)) {
        throw nb::buffer_error(
            tenon::format("DLPack has no {}; use astype('f32')", ggml_type_name(node->tensor->type)).c_str());
    }
    require(rank <= GGML_MAX_DIMS, "a tensor has at most {} axes", GGML_MAX_DIMS);
    return node->storage->is_writable ? export_as<>(node, rank, *element) : export_as<nb::ro>(node, rank, *element);
}

template <class Number>
Extents extents_of(const Number* numbers) {
    Extents extents{};
    std::copy_n(numbers, extents.size(), extents.begin());
    return extents;
}

}  // namespace

void bind_tensors(nb::module_& module) {
    nb::class_<Node>(module, "Node")
        .def_prop_ro("extents", [](const Node& node) { return extents_of(node.tensor->ne); })
        .def_prop_ro("strides", [](const Node& node) { return extents_of(node.tensor->nb); })
        .def_prop_ro("type", [](const Node& node) { return ggml_type_name(node.tensor->type); })
        .def_prop_ro("nbytes",
                     [](const Node& node) { return ggml_row_size(node.tensor->type, ggml_nelements(node.tensor)); })
        .def_prop_ro("block_size", [](const Node& node) { return ggml_blck_size(node.tensor->type); })
        .def_prop_ro("has_data", [](const Node& node) { return node.storage != nullptr; })
        .def_prop_ro("is_placeholder", [](const Node& node) { return !node.storage && node.sources.empty(); })
        .def_prop_ro("is_contiguous", [](const Node& node) { return ggml_is_contiguous(node.tensor); })
        .def_prop_ro(
            "has_contiguous_rows",
            [](const Node& node) { return ggml_is_contiguous_rows(node.tensor) && !ggml_is_transposed(node.tensor); })
        .def_prop_rw(
            "name", [](const Node& node) { return to_str(node.tensor->name); },
            [](Node& node, const std::string& name) { ggml_set_name(node.tensor, name.c_str()); })
        .def("view", strided_view)
        .def("export", export_array);
    module.def("placeholder",
               [](const std::string& type, const Extents& extents) { return placeholder(find_type(type), extents); });
    module.def("import_array", import_array<nb::ndarray<nb::device::cpu>>, nb::arg().noconvert());
    module.def("import_array", import_array<nb::ndarray<nb::device::cpu, nb::ro>>, nb::arg().noconvert());
    module.def("gradients", gradients);

    using Nodes = std::vector<NodePointer>;
    nb::class_<Evaluator>(module, "Evaluator")
        .def(nb::init<const std::string&, int>())
        .def("compute",
             [](Evaluator& evaluator, const Nodes& outputs, const Nodes& inputs, const Nodes& values) {
                 Nodes results;
                 without_gil([&](Interrupts& interrupts) {
                     results = evaluator.compute({outputs, inputs, values}, [&] { return interrupts.poll(); });
                 });
                 return results;
             })
        .def("export_allocations",
             [](Evaluator& evaluator, const Nodes& outputs, const Nodes& inputs, const nb::bytes& path) {
                 const std::string file = text_of(path);
                 without_gil([&](Interrupts&) { evaluator.export_allocations({outputs, inputs, {}}, file); });
             });
}

}  // namespace tenon::python
