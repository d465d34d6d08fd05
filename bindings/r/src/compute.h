#pragma once

#include <vector>

#include "buffers.h"
#include "r_values.h"

// Back ends, allocators and schedulers. A function with a name of the library's takes its place: see call.cpp.
namespace tenon::r {

class Backend : public Object {
public:
    static constexpr Kind kind{"ggml_backend", "a back end"};

    explicit Backend(ggml_backend_t backend);
    /// Another handle to the same back end, which lasts until all are gone.
    std::shared_ptr<Backend> borrow() const;

    /// Applies the number of threads first.
    ggml_backend_t get() const;
    /// 0 follows ggml_set_n_threads().
    void set_threads(int threads) { state_->threads = threads; }

    struct State {
        ggml_backend_ptr backend;
        int threads = 0;
    };
    explicit Backend(std::shared_ptr<State> state) : state_(std::move(state)) {}

private:
    void release() override { state_.reset(); }

    std::shared_ptr<State> state_;
};

class Allocator : public Arena {
public:
    static constexpr Kind kind{"ggml_gallocr", "a graph allocator"};

    ggml_gallocr_t get() const { return allocator_.get(); }

private:
    void release() override;

    ggml_gallocr_ptr allocator_{ggml_gallocr_new(ggml_backend_cpu_buffer_type())};
};

class Scheduler : public Arena {
public:
    static constexpr Kind kind{"ggml_backend_sched", "a scheduler"};

    Scheduler(const std::vector<Backend*>& backends, bool parallel, size_t graph_size);

    ggml_backend_sched_t get() const;
    /// A handle for one of its back ends; null for null.
    std::shared_ptr<Backend> lend(ggml_backend_t backend) const;

private:
    void release() override;

    std::vector<std::shared_ptr<Backend>> backends_;
    ggml_backend_sched_ptr scheduler_;
};

struct Event : Object {
    static constexpr Kind kind{"ggml_backend_event", "an event"};

    explicit Event(ggml_backend_event_t owned) : event(owned) {}
    ggml_backend_event_t get() const { return event.get(); }

    ggml_backend_event_ptr event;
};

/// Back ends keep the Programs of recent graphs, so a plan need only name its graph.
struct Plan : Object {
    static constexpr Kind kind{"ggml_backend_graph_plan", "a plan"};

    explicit Plan(Graph& planned) : graph(share(planned)) {}
    const char* problem() const override { return Object::problem() != nullptr ? Object::problem() : graph->problem(); }

    std::shared_ptr<Graph> graph;
};

int ggml_set_n_threads(int threads);
int ggml_get_n_threads();

constexpr auto ggml_backend_free = free_object<Backend>;
constexpr auto ggml_backend_event_free = free_object<Event>;
void ggml_backend_cpu_set_n_threads(Backend& backend, int threads);
Value ggml_backend_dev_get_props(ggml_backend_dev_t device);
Value device_features(ggml_backend_dev_t device);

std::shared_ptr<Graph> ggml_build_forward_expand(Context& context, const std::vector<Tensor*>& results);
std::shared_ptr<Graph> ggml_graph_view(Graph& graph, int first, int end);
void ggml_graph_compute(Context& context, Graph& graph);
void ggml_graph_compute_with_ctx(Context& context, Graph& graph, int threads);
ggml_status ggml_backend_graph_compute(Backend& backend, Graph& graph);
constexpr auto ggml_backend_graph_compute_async = ggml_backend_graph_compute;
std::shared_ptr<Plan> ggml_backend_graph_plan_create(Backend& backend, Graph& graph);
ggml_status ggml_backend_graph_plan_compute(Backend& backend, Plan& plan);
void ggml_backend_graph_plan_free(Spent<Backend> backend, Spent<Plan> plan);

std::shared_ptr<Buffer> ggml_backend_alloc_ctx_tensors(Context& context, Backend& backend);
constexpr auto ggml_backend_buffer_free = free_object<Buffer>;
size_t ggml_backend_buffer_get_size(Buffer& buffer);
void ggml_backend_buffer_clear(Buffer& buffer, uint8_t value);
void ggml_backend_buffer_set_usage(Buffer& buffer, ggml_backend_buffer_usage usage);
std::shared_ptr<Buffer> ggml_backend_multi_buffer_alloc_buffer(const std::vector<Buffer*>& buffers);
bool ggml_backend_buffer_is_multi_buffer(Buffer& buffer);
constexpr auto ggml_backend_multi_buffer_set_usage = ggml_backend_buffer_set_usage;

std::shared_ptr<Allocator> ggml_gallocr_new();
constexpr auto ggml_gallocr_free = free_object<Allocator>;
bool ggml_gallocr_alloc_graph(Allocator& allocator, Graph& graph);

std::shared_ptr<Scheduler> ggml_backend_sched_new(const std::vector<Backend*>& backends, bool parallel, size_t size);
constexpr auto ggml_backend_sched_free = free_object<Scheduler>;
std::shared_ptr<Backend> ggml_backend_sched_get_backend(Scheduler& scheduler, int index);
std::shared_ptr<Backend> ggml_backend_sched_get_tensor_backend(Scheduler& scheduler, ggml_tensor* tensor);
bool ggml_backend_sched_alloc_graph(Scheduler& scheduler, Graph& graph);
ggml_status ggml_backend_sched_graph_compute(Scheduler& scheduler, Graph& graph);
constexpr auto ggml_backend_sched_graph_compute_async = ggml_backend_sched_graph_compute;

}  // namespace tenon::r
