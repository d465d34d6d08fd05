#include <tenon.h>

#include "activation.h"
#include "base/atomic_file.h"
#include "base/error.h"
#include "base/quoted.h"
#include "bindings.h"
#include "memmap/outputs.h"
#include "models/hub/text_file.h"
#include "models/library.h"

namespace tenon::python {
namespace {

std::vector<std::string> texts_of(const std::vector<nb::bytes>& paths) {
    std::vector<std::string> texts;
    texts.reserve(paths.size());
    for (const nb::bytes& path : paths) texts.push_back(text_of(path));
    return texts;
}

void bind_errors(nb::module_& module) {
    models::throw_library_errors();
    const nb::object error =
        nb::steal(PyErr_NewExceptionWithDoc("tenon.Error", "A failure, with its cause.", PyExc_RuntimeError, nullptr));
    module.attr("Error") = error;
    const auto translate = [](const std::exception_ptr& thrown, void* type) {
        try {
            std::rethrow_exception(thrown);
        } catch (const OutOfMemory& failure) {
            PyErr_SetString(PyExc_MemoryError, escape_controls(failure.what()).c_str());
        } catch (const Error& failure) {
            PyErr_SetString(static_cast<PyObject*>(type), escape_controls(failure.what()).c_str());
        }
    };
    nb::register_exception_translator(translate, error.ptr());
}

void bind_maps(nb::module_& module) {
    nb::class_<memmap::Run>(module, "Run")
        .def("__init__",
             [](memmap::Run* self, const std::vector<nb::bytes>& paths, const std::optional<std::string>& title) {
                 const std::vector<std::string> names = texts_of(paths);
                 const nb::gil_scoped_release released;
                 new (self) memmap::Run(
                     memmap::read_run(names, [](const std::string& path) { return models::read_text_file(path); }));
                 if (title) self->plans.at(0).name = escape_controls(*title);
             })
        .def("save",
             [](const memmap::Run& run, const nb::bytes& path) {
                 const memmap::Writer writer = memmap::writer_for(text_of(path));
                 require(writer != nullptr, "a map is saved as .html or .svg, not as '{}'", text_of(path));
                 AtomicFile file(text_of(path));
                 file.write(writer(run));
                 file.commit();
             })
        .def("summary", memmap::as_summary)
        .def("svg", memmap::as_svg)
        .def("html", memmap::as_html);
}

std::vector<std::string> device_names() {
    std::vector<std::string> names;
    names.reserve(ggml_backend_dev_count());
    for (size_t i = 0; i < ggml_backend_dev_count(); ++i)
        names.emplace_back(ggml_backend_dev_name(ggml_backend_dev_get(i)));
    return names;
}

}  // namespace
}  // namespace tenon::python

NB_MODULE(native, module) {
    using namespace tenon::python;
    // Tensors that are still in use at exit are no leak.
    nb::set_leak_warnings(false);
    module.attr("version") = tenon_version();
    module.def("devices", device_names);
    module.def("stand_in_for", [](const std::string& package, const std::vector<nb::bytes>& libraries) {
        return stand_in_for(package, texts_of(libraries));
    });
    bind_errors(module);
    bind_tensors(module);
    bind_ops(module);
    bind_models(module);
    bind_maps(module);
}
