#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

// The parts of the module tenon.lib.native. tenon/lib/native.pyi declares what they add.
namespace tenon::python {

namespace nb = nanobind;

void bind_tensors(nb::module_& module);
void bind_ops(nb::module_& module);
void bind_models(nb::module_& module);

/// Python gives a path as bytes, which need not be UTF-8.
inline std::string text_of(const nb::bytes& bytes) {
    return {bytes.c_str(), bytes.size()};
}

/// Bytes that are not UTF-8 are kept as Python keeps them in a file's name.
inline nb::object to_str(std::string_view text) {
    return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape"));
}

}  // namespace tenon::python
