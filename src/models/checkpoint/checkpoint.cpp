#include "models/checkpoint/checkpoint.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"

namespace tenon::models {

namespace fs = std::filesystem;

int Shape::rank() const {
    int count = GGML_MAX_DIMS;
    while (count > 1 && extents[count - 1] == 1) --count;
    return count;
}

std::string describe(const Shape& shape) {
    std::string text;
    for (int axis = 0; axis < shape.rank(); ++axis)
        text += (axis == 0 ? "[" : ", ") + std::to_string(shape.extents[axis]);
    return text + "]";
}

int64_t Rewrite::Interleave::source(int64_t index) const {
    if (index < first) return index;
    const int64_t place = (index - first) / unit % (groups * length);
    return index + (place % groups * length + place / groups - place) * unit;
}

size_t StoredTensor::size() const {
    return ggml_row_size(type, shape.elements());
}

bool StoredTensor::needs_f32() const {
    return shape.rank() == 1 || name.ends_with(".ssm_conv1d.weight");
}

ggml_tensor* StoredTensor::declare(ggml_context* context, ggml_type as) const {
    return ggml_set_name(ggml_new_tensor(context, as, GGML_MAX_DIMS, shape.extents.data()), name.c_str());
}

Checkpoint open_checkpoint(const std::string& path) {
    std::error_code ignored;
    return fs::is_directory(path, ignored) ? open_folder(path) : open_gguf(path);
}

std::vector<std::string> folder_sources(const std::string& folder) {
    constexpr std::array<std::string_view, 5> extensions = {".safetensors", ".json", ".model", ".txt", ".jinja"};
    std::vector<std::string> paths;
    for (const fs::path& place : {fs::path(folder), fs::path(folder) / "additional_chat_templates"}) {
        std::error_code absent;
        for (const fs::directory_entry& entry : fs::directory_iterator(place, absent)) {
            if (std::ranges::count(extensions, entry.path().extension().string()) != 0) paths.push_back(entry.path());
        }
    }
    std::ranges::sort(paths);
    return paths;
}

void refuse_overwrite(const std::string& output, const std::vector<std::string>& inputs) {
    for (const std::string& input : inputs) {
        std::error_code absent;
        require(!fs::equivalent(output, input, absent), "writing {} would overwrite the input {}; choose another name",
                output, input);
    }
}

}  // namespace tenon::models
