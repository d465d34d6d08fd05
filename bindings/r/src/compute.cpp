#include "compute.h"

#include <ggml-cpu.h>

#include <algorithm>

#include "base/error.h"
#include "base/thread_pool.h"
#include "console.h"
#include "models/library.h"

namespace tenon::r {
namespace {

int usual_threads = default_threads();

std::shared_ptr<Backend> open_cpu() {
    return std::make_shared<Backend>(models::checked(ggml_backend_cpu_init()));
}

}  // namespace

Backend::Backend(ggml_backend_t backend) : state_(std::make_shared<State>()) {
    state_->backend.reset(backend);
    const auto watch = models::device_function<ggml_backend_set_abort_callback_t>(ggml_backend_get_device(backend),
                                                                                  "ggml_backend_set_abort_callback");
    const auto should_stop = [](void* /*data*/) { return interrupted(); };
    if (watch != nullptr) watch(backend, should_stop, nullptr);
}

std::shared_ptr<Backend> Backend::borrow() const {
    return std::make_shared<Backend>(state_);
}

ggml_backend_t Backend::get() const {
    ggml_backend_t backend = state_->backend.get();
    if (ggml_backend_is_cpu(backend)) {
        ::ggml_backend_cpu_set_n_threads(backend, state_->threads > 0 ? state_->threads : usual_threads);
    }
    return backend;
}

void Allocator::release() {
    evict_users();
    allocator_.reset();
    set_bytes(0);
}

Scheduler::Scheduler(const std::vector<Backend*>& backends, bool parallel, size_t graph_size) {
    require(!backends.empty(), "a scheduler needs at least one back end");
    for (const Backend* backend : backends) backends_.push_back(backend->borrow());
    backends_.push_back(open_cpu());
    std::vector<ggml_backend_t> list(backends_.size());
    std::ranges::transform(backends_, list.begin(), &Backend::get);
    scheduler_.reset(::ggml_backend_sched_new(list.data(), nullptr, list.size(), graph_size, parallel, true));
}

ggml_backend_sched_t Scheduler::get() const {
    std::ranges::for_each(backends_, &Backend::get);
    return scheduler_.get();
}

std::shared_ptr<Backend> Scheduler::lend(ggml_backend_t backend) const {
    const auto found = std::ranges::find(backends_, backend, &Backend::get);
    return found != backends_.end() ? (*found)->borrow() : nullptr;
}

void Scheduler::release() {
    evict_users();
    scheduler_.reset();
    backends_.clear();
    set_bytes(0);
}

int ggml_set_n_threads(int threads) {
    require(threads >= 1 && threads <= GGML_MAX_N_THREADS, "the number of threads must be from 1 to {}, not {}",
            GGML_MAX_N_THREADS, threads);
    return usual_threads = threads;
}

int ggml_get_n_threads() {
    return usual_threads;
}

void ggml_backend_cpu_set_n_threads(Backend& backend, int threads) {
    require(ggml_backend_is_cpu(backend.get()), "{} is not a CPU back end", ggml_backend_name(backend.get()));
    backend.set_threads(threads);
}

Value ggml_backend_dev_get_props(ggml_backend_dev_t device) {
    using cpp11::as_sexp;
    ggml_backend_dev_props props{};
    ::ggml_backend_dev_get_props(device, &props);
    const Value caps = new_record({{"async", as_sexp(props.caps.async)},
                                   {"host_buffer", as_sexp(props.caps.host_buffer)},
                                   {"buffer_from_host_ptr", as_sexp(props.caps.buffer_from_host_ptr)},
                                   {"events", as_sexp(props.caps.events)}});
    return new_record({{"name", as_sexp(props.name)},
                       {"description", as_sexp(props.description)},
                       {"memory_free", as_sexp(static_cast<double>(props.memory_free))},
                       {"memory_total", as_sexp(static_cast<double>(props.memory_total))},
                       {"type", as_sexp(static_cast<int>(props.type))},
                       {"device_id", as_sexp(props.device_id != nullptr ? props.device_id : "")},
                       {"caps", cpp11::safe[Rf_coerceVector](caps.data(), LGLSXP)}});
}

Value device_features(ggml_backend_dev_t device) {
    const auto list = models::device_function<ggml_backend_get_features_t>(device, "ggml_backend_get_features");
    const ggml_backend_feature* feature = list != nullptr ? list(ggml_backend_dev_backend_reg(device)) : nullptr;
    std::vector<Field> fields;
    for (; feature != nullptr && feature->name != nullptr; ++feature) {
        fields.push_back({feature->name, cpp11::as_sexp(feature->value)});
    }
    return new_record(fields);
}

std::shared_ptr<Graph> ggml_build_forward_expand(Context& context, const std::vector<Tensor*>& results) {
    return std::make_shared<Graph>(context, results);
}

std::shared_ptr<Graph> ggml_graph_view(Graph& graph, int first, int end) {
    return std::make_shared<Graph>(graph, first, end);
}

void ggml_graph_compute(Context& context, Graph& graph) {
    ggml_graph_compute_with_ctx(context, graph, 0);
}

void ggml_graph_compute_with_ctx(Context& /*context*/, Graph& graph, int threads) {
    // Never destroyed, since its threads cannot be joined once the process is exiting.
    static auto* const backend = new std::shared_ptr(open_cpu());
    (*backend)->set_threads(threads);
    ggml_backend_graph_compute(**backend, graph);
}

ggml_status ggml_backend_graph_compute(Backend& backend, Graph& graph) {
    graph.refuse_fused_inputs();
    return ::ggml_backend_graph_compute(backend.get(), graph.get());
}

std::shared_ptr<Plan> ggml_backend_graph_plan_create(Backend& /*backend*/, Graph& graph) {
    return std::make_shared<Plan>(graph);
}

ggml_status ggml_backend_graph_plan_compute(Backend& backend, Plan& plan) {
    return ggml_backend_graph_compute(backend, *plan.graph);
}

void ggml_backend_graph_plan_free(Spent<Backend> /*backend*/, Spent<Plan> plan) {
    free_object(plan);
}

std::shared_ptr<Buffer> ggml_backend_alloc_ctx_tensors(Context& context, Backend& backend) {
    auto buffer = std::make_shared<Buffer>(context, backend.get());
    context.use(*buffer);
    return buffer;
}

size_t ggml_backend_buffer_get_size(Buffer& buffer) {
    size_t size = 0;
    for (ggml_backend_buffer_t part : buffer.parts()) size += ::ggml_backend_buffer_get_size(part);
    return size;
}

void ggml_backend_buffer_clear(Buffer& buffer, uint8_t value) {
    for (ggml_backend_buffer_t part : buffer.parts()) ::ggml_backend_buffer_clear(part, value);
}

void ggml_backend_buffer_set_usage(Buffer& buffer, ggml_backend_buffer_usage usage) {
    for (ggml_backend_buffer_t part : buffer.parts()) ::ggml_backend_buffer_set_usage(part, usage);
}

std::shared_ptr<Buffer> ggml_backend_multi_buffer_alloc_buffer(const std::vector<Buffer*>& buffers) {
    return std::make_shared<Buffer>(buffers);
}

bool ggml_backend_buffer_is_multi_buffer(Buffer& buffer) {
    return buffer.is_group();
}

std::shared_ptr<Allocator> ggml_gallocr_new() {
    return std::make_shared<Allocator>();
}

bool ggml_gallocr_alloc_graph(Allocator& allocator, Graph& graph) {
    return allocator.place(graph,
                           [&](ggml_cgraph* nodes) { return ::ggml_gallocr_alloc_graph(allocator.get(), nodes); });
}

std::shared_ptr<Scheduler> ggml_backend_sched_new(const std::vector<Backend*>& backends, bool parallel, size_t size) {
    return std::make_shared<Scheduler>(backends, parallel, size);
}

std::shared_ptr<Backend> ggml_backend_sched_get_backend(Scheduler& scheduler, int index) {
    return scheduler.lend(::ggml_backend_sched_get_backend(scheduler.get(), index));
}

std::shared_ptr<Backend> ggml_backend_sched_get_tensor_backend(Scheduler& scheduler, ggml_tensor* tensor) {
    return scheduler.lend(::ggml_backend_sched_get_tensor_backend(scheduler.get(), tensor));
}

bool ggml_backend_sched_alloc_graph(Scheduler& scheduler, Graph& graph) {
    return scheduler.place(
        graph, [&](ggml_cgraph* nodes) { return ::ggml_backend_sched_alloc_graph(scheduler.get(), nodes); });
}

ggml_status ggml_backend_sched_graph_compute(Scheduler& scheduler, Graph& graph) {
    return scheduler.place(
        graph, [&](ggml_cgraph* nodes) { return ::ggml_backend_sched_graph_compute(scheduler.get(), nodes); });
}

}  // namespace tenon::r
