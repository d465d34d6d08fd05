// The CPU back end's settings, thread pools and processor features.

#include <algorithm>
#include <utility>

#include "abi/boundary.h"
#include "abi/handles.h"
#include "abi/tensor.h"
#include "base/cpu_features.h"
#include "base/placement.h"
#include "ggml-cpu.h"
#include "runtime/registry.h"

namespace tenon::abi {
namespace {

ggml_backend& cpu_backend(ggml_backend_t backend) {
    require(ggml_backend_is_cpu(backend), "{} is not a CPU back end", ggml_backend_name(backend));
    return *backend;
}

/// Clients pass zero or less to ask for the default.
int thread_count(int requested) {
    return requested > 0 ? std::min(requested, GGML_MAX_N_THREADS) : default_threads();
}

/// The kernels work on weights as the file stores them, so there are no repacking buffer types.
ggml_backend_buffer_type_t* extra_buffer_types(ggml_backend_dev_t /*device*/) {
    static ggml_backend_buffer_type_t end_of_list = nullptr;
    return &end_of_list;
}

template <class Function>
void* untyped(Function* function) {
    return reinterpret_cast<void*>(function);
}

}  // namespace

void* find_cpu_function(std::string_view name) {
    const std::pair<std::string_view, void*> functions[] = {
        {"ggml_backend_cpu_is_numa", untyped(ggml_is_numa)},
        {"ggml_backend_cpu_numa_init", untyped(ggml_numa_init)},
        {"ggml_backend_cpu_set_threadpool", untyped(ggml_backend_cpu_set_threadpool)},
        {"ggml_backend_cpu_set_use_ref", untyped(ggml_backend_cpu_set_use_ref)},
        {"ggml_backend_dev_get_extra_bufts", untyped(extra_buffer_types)},
        {"ggml_backend_set_n_threads", untyped(ggml_backend_cpu_set_n_threads)},
        {"ggml_threadpool_free", untyped(ggml_threadpool_free)},
        {"ggml_threadpool_new", untyped(ggml_threadpool_new)},
    };
    for (const auto& [known, function] : functions) {
        if (known == name) return function;
    }
    return nullptr;
}

}  // namespace tenon::abi

using namespace tenon;
using namespace tenon::abi;

void ggml_cpu_init() {}

ggml_backend_reg_t ggml_backend_cpu_reg() {
    return guard([] { return cpu_device_handle()->reg; });
}

ggml_backend_t ggml_backend_cpu_init() {
    return guard_reporting<ggml_backend_t>(nullptr, [] { return open_backend(cpu_device_handle()).release(); });
}

bool ggml_backend_is_cpu(ggml_backend_t backend) {
    return backend != nullptr && !is_plugins(backend) && backend->device->device->kind() == device::DeviceKind::cpu;
}

void ggml_backend_cpu_set_n_threads(ggml_backend_t backend_cpu, int n_threads) {
    guard([&] { cpu_backend(backend_cpu).n_threads = thread_count(n_threads); });
}

void ggml_backend_cpu_set_threadpool(ggml_backend_t backend_cpu, ggml_threadpool_t threadpool) {
    guard([&] { cpu_backend(backend_cpu).threadpool = threadpool; });
}

void ggml_backend_cpu_set_abort_callback(ggml_backend_t backend_cpu, ggml_abort_callback abort_callback,
                                         void* abort_callback_data) {
    guard([&] {
        ggml_backend& backend = cpu_backend(backend_cpu);
        backend.abort_callback = abort_callback;
        backend.abort_callback_data = abort_callback_data;
    });
}

void ggml_backend_cpu_set_use_ref(ggml_backend_t backend_cpu, bool use_ref) {
    guard([&] { cpu_backend(backend_cpu).use_ref = use_ref; });
}

ggml_threadpool_params ggml_threadpool_params_default(int n_threads) {
    ggml_threadpool_params params{};
    params.n_threads = n_threads;
    params.prio = GGML_SCHED_PRIO_NORMAL;
    params.poll = 50;
    return params;
}

void ggml_threadpool_params_init(ggml_threadpool_params* p, int n_threads) {
    guard([&] { deref(p, "the place for the parameters") = ggml_threadpool_params_default(n_threads); });
}

bool ggml_threadpool_params_match(const ggml_threadpool_params* p0, const ggml_threadpool_params* p1) {
    return guard([&] {
        const ggml_threadpool_params& a = deref(p0, "the first set of parameters");
        const ggml_threadpool_params& b = deref(p1, "the second set of parameters");
        return a.n_threads == b.n_threads && a.prio == b.prio && a.poll == b.poll && a.strict_cpu == b.strict_cpu &&
               std::ranges::equal(a.cpumask, b.cpumask);
    });
}

ggml_threadpool* ggml_threadpool_new(ggml_threadpool_params* params) {
    return guard_reporting<ggml_threadpool*>(nullptr, [&] {
        const ggml_threadpool_params& wanted = deref(params, "the thread pool's parameters");
        std::vector<int> cpus;
        for (int cpu = 0; cpu < GGML_MAX_N_THREADS; ++cpu) {
            if (wanted.cpumask[cpu]) cpus.push_back(cpu);
        }
        return new ggml_threadpool{ThreadPool(cpus, wanted.strict_cpu), thread_count(wanted.n_threads),
                                   static_cast<int>(cpus.size())};
    });
}

void ggml_threadpool_free(ggml_threadpool* threadpool) {
    delete threadpool;
}

int ggml_threadpool_get_n_threads(ggml_threadpool* threadpool) {
    return guard([&] { return deref(threadpool, "the thread pool").n_threads; });
}

void ggml_threadpool_pause(ggml_threadpool* /*threadpool*/) {}

void ggml_threadpool_resume(ggml_threadpool* /*threadpool*/) {}

void ggml_numa_init(ggml_numa_strategy numa) {
    if (numa == GGML_NUMA_STRATEGY_DISABLED) return;
    // The CPUs that numactl gave the process are all that any strategy uses.
    guard([&] {
        choose_numa_strategy(numa == GGML_NUMA_STRATEGY_ISOLATE ? NumaStrategy::isolate : NumaStrategy::distribute);
    });
}

bool ggml_is_numa() {
    // Told so, llama.cpp reads a mapped model only where it is used, which in a job is mostly on other ranks.
    return guard([] { return places_by_node() || runtime::is_in_job(); });
}

#define TENON_CPU_QUERY(query, answer) \
    int ggml_cpu_##query() {           \
        return answer;                 \
    }

TENON_CPU_QUERY(has_sse3, cpu_features().sse3)
TENON_CPU_QUERY(has_ssse3, cpu_features().ssse3)
TENON_CPU_QUERY(has_avx, cpu_features().avx)
TENON_CPU_QUERY(has_avx2, cpu_features().avx2)
TENON_CPU_QUERY(has_avx_vnni, cpu_features().avx_vnni)
TENON_CPU_QUERY(has_bmi2, cpu_features().bmi2)
TENON_CPU_QUERY(has_f16c, cpu_features().f16c)
TENON_CPU_QUERY(has_fma, cpu_features().fma)
TENON_CPU_QUERY(has_avx512, cpu_features().avx512)
TENON_CPU_QUERY(has_avx512_vbmi, cpu_features().avx512_vbmi)
TENON_CPU_QUERY(has_avx512_vnni, cpu_features().avx512_vnni)
TENON_CPU_QUERY(has_avx512_bf16, cpu_features().avx512_bf16)
TENON_CPU_QUERY(has_neon, cpu_features().neon)
TENON_CPU_QUERY(has_arm_fma, cpu_features().neon)
TENON_CPU_QUERY(has_dotprod, cpu_features().dotprod)
TENON_CPU_QUERY(has_matmul_int8, cpu_features().i8mm)

// Features that no kernel uses are not detected.
TENON_CPU_QUERY(has_amx_int8, 0)
TENON_CPU_QUERY(has_fp16_va, 0)
TENON_CPU_QUERY(has_sve, 0)
TENON_CPU_QUERY(has_sme, 0)
TENON_CPU_QUERY(has_sme2, 0)
TENON_CPU_QUERY(has_riscv_v, 0)
TENON_CPU_QUERY(has_vsx, 0)
TENON_CPU_QUERY(has_vxe, 0)
TENON_CPU_QUERY(has_wasm_simd, 0)
TENON_CPU_QUERY(has_llamafile, 0)
TENON_CPU_QUERY(get_sve_cnt, 0)
TENON_CPU_QUERY(get_rvv_vlen, 0)
