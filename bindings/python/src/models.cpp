// GGUF files, plans and text generation.

#include "bindings.h"
#include "interrupts.h"
#include "models/checkpoint/config.h"
#include "models/checkpoint/metadata.h"
#include "models/convert/convert.h"
#include "models/generate.h"
#include "models/memory/plan.h"
#include "node.h"

namespace tenon::python {
namespace {

using namespace models;

nb::object metadata_value(const gguf_context* gguf, int64_t key) {
    const auto to_number = [](auto value) { return nb::cast(value); };
    const gguf_type type = gguf_get_kv_type(gguf, key);
    if (type == GGUF_TYPE_STRING) return to_str(gguf_get_val_str(gguf, key));
    if (type != GGUF_TYPE_ARRAY) return visit_scalar(type, gguf_get_val_data(gguf, key), 0, to_number);
    const gguf_type element = gguf_get_arr_type(gguf, key);
    nb::list values;
    for (size_t i = 0; i < gguf_get_arr_n(gguf, key); ++i) {
        values.append(element == GGUF_TYPE_STRING ? to_str(gguf_get_arr_str(gguf, key, i))
                                                  : visit_scalar(element, gguf_get_arr_data(gguf, key), i, to_number));
    }
    return values;
}

nb::tuple read_gguf(const nb::bytes& path) {
    const auto checkpoint = std::make_shared<Checkpoint>(open_gguf(text_of(path)));
    const gguf_context* const gguf = checkpoint->metadata.get();
    const nb::dict metadata;
    for (int64_t key = 0; key < gguf_get_n_kv(gguf); ++key)
        metadata[to_str(gguf_get_key(gguf, key))] = metadata_value(gguf, key);

    std::vector<std::shared_ptr<Storage>> files;
    files.reserve(checkpoint->files.size());
    for (const MappedFile& file : checkpoint->files) {
        files.push_back(std::make_shared<Storage>(const_cast<std::byte*>(file.bytes().data()), file.bytes().size(),
                                                  checkpoint, false));
    }
    const nb::dict tensors;
    for (const StoredTensor& stored : checkpoint->tensors) {
        const NodePointer node = data_node(*placeholder(stored.type, stored.shape.extents)->tensor, files[stored.file],
                                           const_cast<std::byte*>(stored.bytes.data()));
        ggml_set_name(node->tensor, stored.name.c_str());
        tensors[to_str(stored.name)] = nb::make_tuple(node, stored.shape.rank());
    }
    return nb::make_tuple(metadata, tensors);
}

/// `report` is called with a task in words, and its bytes done and in all.
nb::bytes find_model(const nb::bytes& name, const std::string& type, const nb::callable& report) {
    const std::string model = text_of(name);
    const auto tell = [&](const std::string& task, uint64_t done, uint64_t total) {
        const nb::gil_scoped_acquire held;
        report(to_str(task), done, total);
    };
    std::string path;
    without_gil([&](Interrupts& interrupts) {
        const auto cancelled = [&] { return interrupts.poll(); };
        LocateOptions options{.cancelled = cancelled};
        options.progress = [&](const DownloadProgress& at) { tell("Downloading " + at.file, at.done, at.total); };
        options.before_weights = [](const std::string& folder) { read_config(folder + "/config.json"); };
        const auto converting = [&](uint64_t done, uint64_t total) { tell("Converting", done, total); };
        path =
            runnable_gguf(locate_model(model, options), {.type = type, .progress = converting, .cancelled = cancelled});
    });
    return nb::bytes(path.data(), path.size());
}

nb::tuple plan(const nb::bytes& path, const std::string& device, std::optional<int64_t> context, int64_t batch,
               const std::string& cache_type, bool flash_attention, int64_t drafted, std::optional<uint64_t> budget) {
    const std::string name = text_of(path);
    SessionOptions options{.batch = batch, .drafted = drafted, .flash_attention = flash_attention};
    options.key_type = options.value_type = find_cache_type(cache_type);
    MemoryUse use;
    without_gil([&](Interrupts&) {
        const ModelFile file(name);
        options = choose_context(file, {.device = device}, options, context, budget);
        use = plan_memory(file, {.device = device}, options);
    });
    const nb::dict devices;
    for (const DeviceMemory& memory : use.devices) {
        const nb::dict sizes;
        for (const MemoryKind& kind : memory_kinds) sizes[kind.key] = memory.*kind.bytes;
        devices[memory.device.c_str()] = sizes;
    }
    return nb::make_tuple(options.context, devices);
}

void generate_text(const Model& model, const std::string& prompt, int64_t limit, float temperature, int64_t top_k,
                   float top_p, float min_p, uint64_t seed, int threads, const nb::callable& write) {
    without_gil([&](Interrupts& interrupts) {
        const SessionOptions options{.threads = threads, .cancelled = [&] { return interrupts.poll(); }};
        continue_prompt(model, prompt, limit, {top_k, top_p, min_p, temperature, seed}, options,
                        [&](std::string_view piece) {
                            if (interrupts.raised()) throw Cancelled();
                            const nb::gil_scoped_acquire held;
                            write(to_str(piece));
                        });
    });
}

}  // namespace

void bind_models(nb::module_& module) {
    module.def("read_gguf", read_gguf);
    module.def("find_model", find_model);
    module.def("plan", plan);
    nb::class_<Model>(module, "Model")
        .def("__init__",
             [](Model* self, const nb::bytes& path, const std::string& device) {
                 const std::string name = text_of(path);
                 const nb::gil_scoped_release released;
                 new (self) Model(name, device);
             })
        .def("generate", generate_text);
}

}  // namespace tenon::python
