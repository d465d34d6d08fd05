#pragma once

#include <functional>
#include <mutex>
#include <string>

#include "node.h"

namespace tenon::python {

/// Computes nodes on one device. It keeps its compute buffer and its latest Programs between calls.
class Evaluator {
public:
    /// With 0 threads, it uses all that are available.
    Evaluator(const std::string& device, int threads);

    struct Request {
        std::vector<NodePointer> outputs;
        /// Placeholders, and the data that stands for each.
        std::vector<NodePointer> inputs;
        std::vector<NodePointer> values;
    };

    /// Gives new data for each output.
    std::vector<NodePointer> compute(const Request& request, std::function<bool()> cancelled);

    /// Plans without computing, and needs no values.
    void export_allocations(const Request& request, const std::string& path);

private:
    class Copy;

    void allocate(const Copy& copy);

    std::vector<ggml_backend_ptr> backends_;
    ggml_backend_sched_ptr scheduler_;
    std::function<bool()> cancelled_;
    std::mutex mutex_;
};

}  // namespace tenon::python
