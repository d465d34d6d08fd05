#include "twins.h"

#include <algorithm>

namespace tenon::python {

std::vector<const ggml_tensor*> in_order(const std::vector<NodePointer>& outputs) {
    std::vector<const ggml_tensor*> order;
    std::unordered_map<const ggml_tensor*, int> next_source;
    for (const NodePointer& output : outputs) {
        if (!next_source.emplace(output->tensor, 0).second) continue;
        for (std::vector<const ggml_tensor*> path{output->tensor}; !path.empty();) {
            const int index = next_source[path.back()]++;
            if (index == GGML_MAX_SRC) {
                order.push_back(path.back());
                path.pop_back();
            } else if (const ggml_tensor* source = path.back()->src[index];
                       source != nullptr && next_source.emplace(source, 0).second) {
                path.push_back(source);
            }
        }
    }
    return order;
}

void redirect_sources(ggml_tensor& tensor, const Twins& twins) {
    const auto redirect = [&](ggml_tensor*& source) {
        if (const auto twin = twins.find(source); twin != twins.end()) source = twin->second;
    };
    std::ranges::for_each(tensor.src, redirect);
    redirect(tensor.view_src);
}

ggml_tensor* add_twin(ggml_context* context, const ggml_tensor& original, Twins& twins) {
    ggml_tensor* const twin = twins[&original] = ggml_new_tensor_1d(context, GGML_TYPE_F32, 0);
    *twin = original;
    redirect_sources(*twin, twins);
    return twin;
}

}  // namespace tenon::python
