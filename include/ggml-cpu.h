// The CPU back end, and direct access to tensors in host memory.
#pragma once

#include "ggml-backend.h"
#include "ggml.h"

#ifdef __cplusplus
extern "C" {
#endif

// ---- The back end ---------------------------------------------------------------------------------------------------

GGML_BACKEND_API ggml_backend_reg_t ggml_backend_cpu_reg(void);
GGML_BACKEND_API ggml_backend_t ggml_backend_cpu_init(void);
GGML_BACKEND_API bool ggml_backend_is_cpu(ggml_backend_t backend);
/// The default follows the process's CPU affinity and quota. Results do not depend on it.
GGML_BACKEND_API void ggml_backend_cpu_set_n_threads(ggml_backend_t backend_cpu, int n_threads);
/// The pool must outlive its use. NULL returns to the back end's own.
GGML_BACKEND_API void ggml_backend_cpu_set_threadpool(ggml_backend_t backend_cpu, ggml_threadpool_t threadpool);
GGML_BACKEND_API void ggml_backend_cpu_set_abort_callback(ggml_backend_t backend_cpu,
                                                          ggml_abort_callback abort_callback,
                                                          void* abort_callback_data);
/// Computes with the slow reference kernels.
GGML_BACKEND_API void ggml_backend_cpu_set_use_ref(ggml_backend_t backend_cpu, bool use_ref);
/// Optional: everything is prepared on first use.
GGML_BACKEND_API void ggml_cpu_init(void);

// ---- Threads --------------------------------------------------------------------------------------------------------

/// NULL on failure.
GGML_BACKEND_API struct ggml_threadpool* ggml_threadpool_new(struct ggml_threadpool_params* params);
GGML_BACKEND_API void ggml_threadpool_free(struct ggml_threadpool* threadpool);
GGML_BACKEND_API int ggml_threadpool_get_n_threads(struct ggml_threadpool* threadpool);
/// Idle workers sleep and wake by themselves, so these have nothing to do.
GGML_BACKEND_API void ggml_threadpool_pause(struct ggml_threadpool* threadpool);
GGML_BACKEND_API void ggml_threadpool_resume(struct ggml_threadpool* threadpool);

enum ggml_numa_strategy {
    GGML_NUMA_STRATEGY_DISABLED = 0,
    GGML_NUMA_STRATEGY_DISTRIBUTE = 1,
    GGML_NUMA_STRATEGY_ISOLATE = 2,
    GGML_NUMA_STRATEGY_NUMACTL = 3,
    GGML_NUMA_STRATEGY_MIRROR = 4,
    GGML_NUMA_STRATEGY_COUNT,
};

/// ISOLATE keeps the workers on the caller's node. The others spread them over the nodes whose CPUs the process may
/// use. ggml_is_numa() is then true if there are several.
GGML_BACKEND_API void ggml_numa_init(enum ggml_numa_strategy numa);
GGML_BACKEND_API bool ggml_is_numa(void);

// ---- Computing without a back end -----------------------------------------------------------------------------------

struct ggml_cplan {
    size_t work_size;  ///< bytes that the caller must supply as `work_data`
    uint8_t* work_data;
    int n_threads;
    struct ggml_threadpool* threadpool;  ///< or NULL
    ggml_abort_callback abort_callback;  ///< or NULL
    void* abort_callback_data;
    bool use_ref;  ///< compute with the reference kernels
};

/// All of the graph's tensors must be in host memory. `threadpool` may be NULL.
GGML_BACKEND_API struct ggml_cplan ggml_graph_plan(const struct ggml_cgraph* cgraph, int n_threads,
                                                   struct ggml_threadpool* threadpool);
GGML_BACKEND_API enum ggml_status ggml_graph_compute(struct ggml_cgraph* cgraph, struct ggml_cplan* cplan);
/// Both steps in one.
GGML_BACKEND_API enum ggml_status ggml_graph_compute_with_ctx(struct ggml_context* ctx, struct ggml_cgraph* cgraph,
                                                              int n_threads);

// ---- Single elements ------------------------------------------------------------------------------------------------
// For tensors in host memory that are not quantised. Values are converted, and indices checked.

/// A tensor of one element, in a context that holds data.
GGML_BACKEND_API struct ggml_tensor* ggml_new_i32(struct ggml_context* ctx, int32_t value);
GGML_BACKEND_API struct ggml_tensor* ggml_new_f32(struct ggml_context* ctx, float value);
/// Sets every element.
GGML_BACKEND_API struct ggml_tensor* ggml_set_i32(struct ggml_tensor* tensor, int32_t value);
GGML_BACKEND_API struct ggml_tensor* ggml_set_f32(struct ggml_tensor* tensor, float value);
/// By ordinal, counting along axis 0 first.
GGML_BACKEND_API int32_t ggml_get_i32_1d(const struct ggml_tensor* tensor, int i);
GGML_BACKEND_API void ggml_set_i32_1d(const struct ggml_tensor* tensor, int i, int32_t value);
GGML_BACKEND_API float ggml_get_f32_1d(const struct ggml_tensor* tensor, int i);
GGML_BACKEND_API void ggml_set_f32_1d(const struct ggml_tensor* tensor, int i, float value);
/// By coordinates.
GGML_BACKEND_API int32_t ggml_get_i32_nd(const struct ggml_tensor* tensor, int i0, int i1, int i2, int i3);
GGML_BACKEND_API void ggml_set_i32_nd(const struct ggml_tensor* tensor, int i0, int i1, int i2, int i3, int32_t value);
GGML_BACKEND_API float ggml_get_f32_nd(const struct ggml_tensor* tensor, int i0, int i1, int i2, int i3);
GGML_BACKEND_API void ggml_set_f32_nd(const struct ggml_tensor* tensor, int i0, int i1, int i2, int i3, float value);

// ---- Rows -----------------------------------------------------------------------------------------------------------

/// Stores at `s` the dot product of `n` elements of `x` and `y`. With `nrc` 1, the strides bs, bx and by are unused.
typedef void (*ggml_vec_dot_t)(int n, float* GGML_RESTRICT s, size_t bs, const void* GGML_RESTRICT x, size_t bx,
                               const void* GGML_RESTRICT y, size_t by, int nrc);

struct ggml_type_traits_cpu {
    ggml_from_float_t from_float;
    ggml_vec_dot_t vec_dot;
    enum ggml_type vec_dot_type;  ///< the type of vec_dot's `y`
    int64_t nrows;                ///< the greatest `nrc`
};

GGML_BACKEND_API const struct ggml_type_traits_cpu* ggml_get_type_traits_cpu(enum ggml_type type);

/// Each takes source, destination and count.
GGML_BACKEND_API void ggml_cpu_fp32_to_fp32(const float*, float*, int64_t);
GGML_BACKEND_API void ggml_cpu_fp32_to_i32(const float*, int32_t*, int64_t);
GGML_BACKEND_API void ggml_cpu_fp32_to_fp16(const float*, ggml_fp16_t*, int64_t);
GGML_BACKEND_API void ggml_cpu_fp16_to_fp32(const ggml_fp16_t*, float*, int64_t);
GGML_BACKEND_API void ggml_cpu_fp32_to_bf16(const float*, ggml_bf16_t*, int64_t);
GGML_BACKEND_API void ggml_cpu_bf16_to_fp32(const ggml_bf16_t*, float*, int64_t);

// ---- Processor features ---------------------------------------------------------------------------------------------
// 1 if this processor has the feature, else 0. Those that Tenon does not detect are always 0.

GGML_BACKEND_API int ggml_cpu_has_sse3(void);
GGML_BACKEND_API int ggml_cpu_has_ssse3(void);
GGML_BACKEND_API int ggml_cpu_has_avx(void);
GGML_BACKEND_API int ggml_cpu_has_avx2(void);
GGML_BACKEND_API int ggml_cpu_has_avx_vnni(void);
GGML_BACKEND_API int ggml_cpu_has_bmi2(void);
GGML_BACKEND_API int ggml_cpu_has_f16c(void);
GGML_BACKEND_API int ggml_cpu_has_fma(void);
GGML_BACKEND_API int ggml_cpu_has_avx512(void);
GGML_BACKEND_API int ggml_cpu_has_avx512_vbmi(void);
GGML_BACKEND_API int ggml_cpu_has_avx512_vnni(void);
GGML_BACKEND_API int ggml_cpu_has_avx512_bf16(void);
GGML_BACKEND_API int ggml_cpu_has_neon(void);
GGML_BACKEND_API int ggml_cpu_has_arm_fma(void);
GGML_BACKEND_API int ggml_cpu_has_dotprod(void);
GGML_BACKEND_API int ggml_cpu_has_matmul_int8(void);

// Not detected.
GGML_BACKEND_API int ggml_cpu_has_amx_int8(void);
GGML_BACKEND_API int ggml_cpu_has_fp16_va(void);
GGML_BACKEND_API int ggml_cpu_has_sve(void);
GGML_BACKEND_API int ggml_cpu_has_sme(void);
GGML_BACKEND_API int ggml_cpu_has_sme2(void);
GGML_BACKEND_API int ggml_cpu_has_riscv_v(void);
GGML_BACKEND_API int ggml_cpu_has_vsx(void);
GGML_BACKEND_API int ggml_cpu_has_vxe(void);
GGML_BACKEND_API int ggml_cpu_has_wasm_simd(void);
GGML_BACKEND_API int ggml_cpu_has_llamafile(void);
GGML_BACKEND_API int ggml_cpu_get_sve_cnt(void);
GGML_BACKEND_API int ggml_cpu_get_rvv_vlen(void);

#ifdef __cplusplus
}
#endif
