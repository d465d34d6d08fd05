// Tensors, operations and graphs: the API of ggml 0.12.0 as Tenon implements it, with what ggml added up to 1.0.
//
// A context is a fixed pool of memory that holds tensors and graphs. An operation computes nothing when called: it
// returns a tensor that records the operation and its sources. ggml_build_forward_expand() gathers such tensors
// into a graph, and a back end (ggml-backend.h) computes it.
//
// Shapes are written fastest axis first: [n, m] is m rows of n elements, and missing axes have length 1.
//
// A function that has no way to report failure calls the error handler, which by default prints the message and
// aborts. See tenon.h for recovering instead.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

// ---- Compiler support -----------------------------------------------------------------------------------------------

#ifdef __GNUC__
#define GGML_API __attribute__((visibility("default"))) extern
#define GGML_DEPRECATED(declaration, advice) declaration __attribute__((deprecated(advice)))
#define GGML_ATTRIBUTE_FORMAT(...) __attribute__((format(printf, __VA_ARGS__)))
#else
#define GGML_API extern
#define GGML_DEPRECATED(declaration, advice) declaration
#define GGML_ATTRIBUTE_FORMAT(...)
#endif

#ifdef __cplusplus
#define GGML_NORETURN [[noreturn]]
#define GGML_RESTRICT __restrict__
#else
#define GGML_NORETURN _Noreturn
#define GGML_RESTRICT restrict
#endif

#define GGML_UNUSED(value) (void)(value)
#define GGML_UNUSED_VARS(...) ((void)sizeof((__VA_ARGS__, 0)))

/// Rounds up to a multiple of a power of two.
#define GGML_PAD(value, multiple) (((value) + (multiple)-1) & ~((multiple)-1))

/// Ends the process with a printf-style message.
#define GGML_ABORT(...) ggml_abort(__FILE__, __LINE__, __VA_ARGS__)
/// Checked in every build, unlike assert().
#define GGML_ASSERT(condition) \
    if (!(condition)) GGML_ABORT("GGML_ASSERT(%s) failed", #condition)

#if defined(NDEBUG) && defined(__GNUC__)
#define GGML_UNREACHABLE() __builtin_unreachable()
#else
#define GGML_UNREACHABLE() GGML_ABORT("reached code marked as unreachable")
#endif

// ---- Constants ------------------------------------------------------------------------------------------------------

#define GGML_MAX_DIMS 4
#define GGML_MAX_SRC 10
#define GGML_MAX_OP_PARAMS 64  // bytes
#define GGML_MAX_PARAMS 2048
#define GGML_MAX_N_THREADS 512
#ifndef GGML_MAX_NAME
#define GGML_MAX_NAME 64  // bytes, with the terminator; part of the ABI
#endif
#if GGML_MAX_NAME != 64 && GGML_MAX_NAME != 128
#error "Tenon serves a GGML_MAX_NAME of 64 or 128"
#endif

#define GGML_DEFAULT_N_THREADS 4
#define GGML_DEFAULT_GRAPH_SIZE 2048

/// The alignment of everything in a context.
#if UINTPTR_MAX > 0xFFFFFFFF
#define GGML_MEM_ALIGN 16
#else
#define GGML_MEM_ALIGN 4
#endif

#define GGML_EXIT_SUCCESS 0
#define GGML_EXIT_ABORTED 1

// The file format that came before GGUF, which whisper.cpp still uses.
#define GGML_FILE_MAGIC 0x67676d6c
#define GGML_FILE_VERSION 2
#define GGML_QNT_VERSION 2
#define GGML_QNT_VERSION_FACTOR 1000

// ---- Shorthands for kernels -----------------------------------------------------------------------------------------

#define GGML_TENSOR_LOCAL_(T, stem, tensor, field, axis)       \
    const T stem##axis = (tensor) ? (tensor)->field[axis] : 0; \
    GGML_UNUSED(stem##axis);

/// Declare stem0, stem1, ... from a tensor's `ne` or `nb`; zeros if the tensor is NULL.
#define GGML_TENSOR_LOCALS_1(T, stem, tensor, field) GGML_TENSOR_LOCAL_(T, stem, tensor, field, 0)
#define GGML_TENSOR_LOCALS_2(T, stem, tensor, field) \
    GGML_TENSOR_LOCALS_1(T, stem, tensor, field) GGML_TENSOR_LOCAL_(T, stem, tensor, field, 1)
#define GGML_TENSOR_LOCALS_3(T, stem, tensor, field) \
    GGML_TENSOR_LOCALS_2(T, stem, tensor, field) GGML_TENSOR_LOCAL_(T, stem, tensor, field, 2)
#define GGML_TENSOR_LOCALS(T, stem, tensor, field) \
    GGML_TENSOR_LOCALS_3(T, stem, tensor, field) GGML_TENSOR_LOCAL_(T, stem, tensor, field, 3)

#define GGML_LAYOUT_LOCALS_(lengths, strides, tensor) \
    GGML_TENSOR_LOCALS(int64_t, lengths, tensor, ne) GGML_TENSOR_LOCALS(size_t, strides, tensor, nb)

/// With src0, src1, src2 and dst in scope: ne00..ne03 and nb00..nb03 for src0 and so on, and ne0..nb3 for dst.
#define GGML_TENSOR_UNARY_OP_LOCALS GGML_LAYOUT_LOCALS_(ne0, nb0, src0) GGML_LAYOUT_LOCALS_(ne, nb, dst)
#define GGML_TENSOR_BINARY_OP_LOCALS GGML_TENSOR_UNARY_OP_LOCALS GGML_LAYOUT_LOCALS_(ne1, nb1, src1)
#define GGML_TENSOR_TERNARY_OP_LOCALS GGML_TENSOR_BINARY_OP_LOCALS GGML_LAYOUT_LOCALS_(ne2, nb2, src2)
#define GGML_TENSOR_BINARY_OP_LOCALS01 GGML_LAYOUT_LOCALS_(ne0, nb0, src0) GGML_LAYOUT_LOCALS_(ne1, nb1, src1)

#ifdef __cplusplus
extern "C" {
#endif

struct ggml_context;
struct ggml_object;
struct ggml_cgraph;
struct ggml_backend_buffer;

// ---- Status, logging and time ---------------------------------------------------------------------------------------

enum ggml_status {
    GGML_STATUS_ALLOC_FAILED = -2,
    GGML_STATUS_FAILED = -1,
    GGML_STATUS_SUCCESS = 0,
    GGML_STATUS_ABORTED = 1,
};

GGML_API const char* ggml_status_to_string(enum ggml_status status);

/// The ggml release that the program is served as, and the build that implements it.
GGML_API const char* ggml_version(void);
GGML_API const char* ggml_commit(void);

/// Passes the message to the abort callback, or else prints it, then aborts the process.
GGML_NORETURN GGML_ATTRIBUTE_FORMAT(3, 4) GGML_API void ggml_abort(const char* file, int line, const char* fmt, ...);

typedef void (*ggml_abort_callback_t)(const char* error_message);
/// Returns the previous callback.
GGML_API ggml_abort_callback_t ggml_set_abort_callback(ggml_abort_callback_t callback);

/// Polled while a graph is computed. Returning true stops it with GGML_STATUS_ABORTED.
typedef bool (*ggml_abort_callback)(void* data);

/// CONT continues the previous message.
enum ggml_log_level {
    GGML_LOG_LEVEL_NONE = 0,
    GGML_LOG_LEVEL_DEBUG = 1,
    GGML_LOG_LEVEL_INFO = 2,
    GGML_LOG_LEVEL_WARN = 3,
    GGML_LOG_LEVEL_ERROR = 4,
    GGML_LOG_LEVEL_CONT = 5,
};

typedef void (*ggml_log_callback)(enum ggml_log_level level, const char* text, void* user_data);
/// NULL restores the default, which writes to stderr.
GGML_API void ggml_log_set(ggml_log_callback log_callback, void* user_data);
GGML_API void ggml_log_get(ggml_log_callback* log_callback, void** user_data);

/// A monotonic clock. It needs no initialising.
GGML_API void ggml_time_init(void);
GGML_API int64_t ggml_time_ms(void);
GGML_API int64_t ggml_time_us(void);
/// Processor time used by the process.
GGML_API int64_t ggml_cycles(void);
GGML_API int64_t ggml_cycles_per_ms(void);

/// fopen() with a UTF-8 path.
GGML_API FILE* ggml_fopen(const char* fname, const char* mode);

typedef uint8_t ggml_guid[16];
typedef ggml_guid* ggml_guid_t;
GGML_API bool ggml_guid_matches(ggml_guid_t guid_a, ggml_guid_t guid_b);

// ---- Element types --------------------------------------------------------------------------------------------------

/// The numbers are stored in GGUF files; the gaps are retired types. A quantised type packs a row in blocks.
enum ggml_type {
    GGML_TYPE_F32 = 0,
    GGML_TYPE_F16 = 1,
    GGML_TYPE_Q4_0 = 2,
    GGML_TYPE_Q4_1 = 3,
    GGML_TYPE_Q5_0 = 6,
    GGML_TYPE_Q5_1 = 7,
    GGML_TYPE_Q8_0 = 8,
    GGML_TYPE_Q8_1 = 9,
    GGML_TYPE_Q2_K = 10,
    GGML_TYPE_Q3_K = 11,
    GGML_TYPE_Q4_K = 12,
    GGML_TYPE_Q5_K = 13,
    GGML_TYPE_Q6_K = 14,
    GGML_TYPE_Q8_K = 15,
    GGML_TYPE_IQ2_XXS = 16,
    GGML_TYPE_IQ2_XS = 17,
    GGML_TYPE_IQ3_XXS = 18,
    GGML_TYPE_IQ1_S = 19,
    GGML_TYPE_IQ4_NL = 20,
    GGML_TYPE_IQ3_S = 21,
    GGML_TYPE_IQ2_S = 22,
    GGML_TYPE_IQ4_XS = 23,
    GGML_TYPE_I8 = 24,
    GGML_TYPE_I16 = 25,
    GGML_TYPE_I32 = 26,
    GGML_TYPE_I64 = 27,
    GGML_TYPE_F64 = 28,
    GGML_TYPE_IQ1_M = 29,
    GGML_TYPE_BF16 = 30,
    GGML_TYPE_TQ1_0 = 34,
    GGML_TYPE_TQ2_0 = 35,
    GGML_TYPE_MXFP4 = 39,
    GGML_TYPE_NVFP4 = 40,
    GGML_TYPE_Q1_0 = 41,
    GGML_TYPE_Q2_0 = 42,
    GGML_TYPE_F8_E4M3 = 43,
    GGML_TYPE_COUNT = 44,
};

/// The prevailing type of a model file in the format before GGUF.
enum ggml_ftype {
    GGML_FTYPE_UNKNOWN = -1,
    GGML_FTYPE_ALL_F32 = 0,
    GGML_FTYPE_MOSTLY_F16 = 1,
    GGML_FTYPE_MOSTLY_Q4_0 = 2,
    GGML_FTYPE_MOSTLY_Q4_1 = 3,
    GGML_FTYPE_MOSTLY_Q4_1_SOME_F16 = 4,
    GGML_FTYPE_MOSTLY_Q8_0 = 7,
    GGML_FTYPE_MOSTLY_Q5_0 = 8,
    GGML_FTYPE_MOSTLY_Q5_1 = 9,
    GGML_FTYPE_MOSTLY_Q2_K = 10,
    GGML_FTYPE_MOSTLY_Q3_K = 11,
    GGML_FTYPE_MOSTLY_Q4_K = 12,
    GGML_FTYPE_MOSTLY_Q5_K = 13,
    GGML_FTYPE_MOSTLY_Q6_K = 14,
    GGML_FTYPE_MOSTLY_IQ2_XXS = 15,
    GGML_FTYPE_MOSTLY_IQ2_XS = 16,
    GGML_FTYPE_MOSTLY_IQ3_XXS = 17,
    GGML_FTYPE_MOSTLY_IQ1_S = 18,
    GGML_FTYPE_MOSTLY_IQ4_NL = 19,
    GGML_FTYPE_MOSTLY_IQ3_S = 20,
    GGML_FTYPE_MOSTLY_IQ2_S = 21,
    GGML_FTYPE_MOSTLY_IQ4_XS = 22,
    GGML_FTYPE_MOSTLY_IQ1_M = 23,
    GGML_FTYPE_MOSTLY_BF16 = 24,
    GGML_FTYPE_MOSTLY_MXFP4 = 25,
    GGML_FTYPE_MOSTLY_NVFP4 = 26,
    GGML_FTYPE_MOSTLY_Q1_0 = 27,
    GGML_FTYPE_MOSTLY_Q2_0 = 28,
    GGML_FTYPE_MOSTLY_F8_E4M3 = 29,
};

GGML_API enum ggml_type ggml_ftype_to_ggml_type(enum ggml_ftype ftype);
GGML_API const char* ggml_type_name(enum ggml_type type);
GGML_API bool ggml_is_quantized(enum ggml_type type);
/// Elements in a block: 1 unless quantised.
GGML_API int64_t ggml_blck_size(enum ggml_type type);
/// Bytes in a block.
GGML_API size_t ggml_type_size(enum ggml_type type);
/// Bytes in `ne` elements, which must be whole blocks.
GGML_API size_t ggml_row_size(enum ggml_type type, int64_t ne);
/// Bytes per element.
GGML_DEPRECATED(GGML_API double ggml_type_sizef(enum ggml_type type), "replaced by ggml_row_size");

typedef void (*ggml_to_float_t)(const void* GGML_RESTRICT x, float* GGML_RESTRICT y, int64_t k);
typedef void (*ggml_from_float_t)(const float* GGML_RESTRICT x, void* GGML_RESTRICT y, int64_t k);

struct ggml_type_traits {
    const char* type_name;
    int64_t blck_size;
    int64_t blck_size_interleave;
    size_t type_size;
    bool is_quantized;
    ggml_to_float_t to_float;
    ggml_from_float_t from_float_ref;
};

GGML_API const struct ggml_type_traits* ggml_get_type_traits(enum ggml_type type);

/// IEEE half precision.
typedef uint16_t ggml_fp16_t;
/// The upper half of a float.
typedef struct {
    uint16_t bits;
} ggml_bf16_t;
/// A sign, four bits of exponent and three of mantissa, without infinities.
typedef struct {
    uint8_t bits;
} ggml_fp8_e4m3_t;

/// Conversions round to nearest, ties to even. The row forms take source, destination and count.
GGML_API float ggml_fp16_to_fp32(ggml_fp16_t);
GGML_API ggml_fp16_t ggml_fp32_to_fp16(float);
GGML_API void ggml_fp16_to_fp32_row(const ggml_fp16_t*, float*, int64_t);
GGML_API void ggml_fp32_to_fp16_row(const float*, ggml_fp16_t*, int64_t);
GGML_API float ggml_bf16_to_fp32(ggml_bf16_t);
GGML_API ggml_bf16_t ggml_fp32_to_bf16(float);
GGML_API void ggml_bf16_to_fp32_row(const ggml_bf16_t*, float*, int64_t);
GGML_API void ggml_fp32_to_bf16_row(const float*, ggml_bf16_t*, int64_t);
GGML_API void ggml_fp32_to_bf16_row_ref(const float*, ggml_bf16_t*, int64_t);

/// Quantises `nrows` rows, beginning at element `start` of `src`, to the same place in `dst`. `imatrix` is NULL, or
/// the importance of each of the `n_per_row` columns. Returns the bytes written. Safe to call from many threads.
GGML_API size_t ggml_quantize_chunk(enum ggml_type type, const float* src, void* dst, int64_t start, int64_t nrows,
                                    int64_t n_per_row, const float* imatrix);
GGML_API bool ggml_quantize_requires_imatrix(enum ggml_type type);
/// Optional: a type's tables are prepared on first use.
GGML_API void ggml_quantize_init(enum ggml_type type);
GGML_API void ggml_quantize_free(void);
/// False if the data is not whole blocks, or holds a value or scale that is not finite.
GGML_API bool ggml_validate_row_data(enum ggml_type type, const void* data, size_t nbytes);

// ---- Operation ids --------------------------------------------------------------------------------------------------

enum ggml_op {
    GGML_OP_NONE = 0,
    GGML_OP_DUP,
    GGML_OP_ADD,
    GGML_OP_ADD_ID,
    GGML_OP_ADD1,
    GGML_OP_ACC,
    GGML_OP_SUB,
    GGML_OP_MUL,
    GGML_OP_DIV,
    GGML_OP_SQR,
    GGML_OP_SQRT,
    GGML_OP_LOG,
    GGML_OP_SIN,
    GGML_OP_COS,
    GGML_OP_SUM,
    GGML_OP_SUM_ROWS,
    GGML_OP_CUMSUM,
    GGML_OP_MEAN,
    GGML_OP_ARGMAX,
    GGML_OP_COUNT_EQUAL,
    GGML_OP_REPEAT,
    GGML_OP_REPEAT_BACK,
    GGML_OP_CONCAT,
    GGML_OP_SILU_BACK,
    GGML_OP_NORM,
    GGML_OP_RMS_NORM,
    GGML_OP_RMS_NORM_BACK,
    GGML_OP_GROUP_NORM,
    GGML_OP_L2_NORM,
    GGML_OP_MUL_MAT,
    GGML_OP_MUL_MAT_ID,
    GGML_OP_OUT_PROD,
    GGML_OP_SCALE,
    GGML_OP_SET,
    GGML_OP_CPY,
    GGML_OP_CONT,
    GGML_OP_RESHAPE,
    GGML_OP_VIEW,
    GGML_OP_PERMUTE,
    GGML_OP_TRANSPOSE,
    GGML_OP_GET_ROWS,
    GGML_OP_GET_ROWS_BACK,
    GGML_OP_SET_ROWS,
    GGML_OP_DIAG,
    GGML_OP_DIAG_MASK_INF,
    GGML_OP_DIAG_MASK_ZERO,
    GGML_OP_SOFT_MAX,
    GGML_OP_SOFT_MAX_BACK,
    GGML_OP_ROPE,
    GGML_OP_ROPE_BACK,
    GGML_OP_CLAMP,
    GGML_OP_CONV_TRANSPOSE_1D,
    GGML_OP_IM2COL,
    GGML_OP_IM2COL_BACK,
    GGML_OP_IM2COL_3D,
    GGML_OP_CONV_2D,
    GGML_OP_CONV_3D,
    GGML_OP_CONV_2D_DW,
    GGML_OP_CONV_TRANSPOSE_2D,
    GGML_OP_POOL_1D,
    GGML_OP_POOL_2D,
    GGML_OP_POOL_2D_BACK,
    GGML_OP_UPSCALE,
    GGML_OP_PAD,
    GGML_OP_PAD_REFLECT_1D,
    GGML_OP_ROLL,
    GGML_OP_ARANGE,
    GGML_OP_TIMESTEP_EMBEDDING,
    GGML_OP_ARGSORT,
    GGML_OP_TOP_K,
    GGML_OP_LEAKY_RELU,
    GGML_OP_TRI,
    GGML_OP_FILL,
    GGML_OP_FLASH_ATTN_EXT,
    GGML_OP_FLASH_ATTN_BACK,
    GGML_OP_SSM_CONV,
    GGML_OP_SSM_SCAN,
    GGML_OP_WIN_PART,
    GGML_OP_WIN_UNPART,
    GGML_OP_GET_REL_POS,
    GGML_OP_ADD_REL_POS,
    GGML_OP_RWKV_WKV6,
    GGML_OP_GATED_LINEAR_ATTN,
    GGML_OP_RWKV_WKV7,
    GGML_OP_SOLVE_TRI,
    GGML_OP_GATED_DELTA_NET,
    GGML_OP_UNARY,
    GGML_OP_MAP_CUSTOM1,
    GGML_OP_MAP_CUSTOM2,
    GGML_OP_MAP_CUSTOM3,
    GGML_OP_CUSTOM,
    GGML_OP_CROSS_ENTROPY_LOSS,
    GGML_OP_CROSS_ENTROPY_LOSS_BACK,
    GGML_OP_OPT_STEP_ADAMW,
    GGML_OP_OPT_STEP_SGD,
    GGML_OP_GLU,
    GGML_OP_COL2IM_1D,
    GGML_OP_LIGHTNING_INDEXER,
    GGML_OP_DSV4_HC_COMB,
    GGML_OP_DSV4_HC_PRE,
    GGML_OP_DSV4_HC_POST,
    GGML_OP_TOP_K_MASK,
    GGML_OP_SLEEP,
    GGML_OP_SIGMOID_BACK,
    // Tenon's own, which only ggml_build_backward_expand makes.
    GGML_OP_UNARY_BACK,
    GGML_OP_NORM_BACK,
    GGML_OP_MUL_MAT_ID_BACK,
    GGML_OP_IM2COL_3D_BACK,
    GGML_OP_POOL_1D_BACK,
    GGML_OP_FLASH_ATTN_EXT_BACK,
    GGML_OP_GATED_DELTA_NET_BACK,
    GGML_OP_COUNT,
};

/// Which function a GGML_OP_UNARY applies.
enum ggml_unary_op {
    GGML_UNARY_OP_ABS,
    GGML_UNARY_OP_SGN,
    GGML_UNARY_OP_NEG,
    GGML_UNARY_OP_STEP,
    GGML_UNARY_OP_TANH,
    GGML_UNARY_OP_ELU,
    GGML_UNARY_OP_RELU,
    GGML_UNARY_OP_SIGMOID,
    GGML_UNARY_OP_GELU,
    GGML_UNARY_OP_GELU_QUICK,
    GGML_UNARY_OP_SILU,
    GGML_UNARY_OP_HARDSWISH,
    GGML_UNARY_OP_HARDSIGMOID,
    GGML_UNARY_OP_EXP,
    GGML_UNARY_OP_EXPM1,
    GGML_UNARY_OP_SOFTPLUS,
    GGML_UNARY_OP_GELU_ERF,
    GGML_UNARY_OP_XIELU,
    GGML_UNARY_OP_FLOOR,
    GGML_UNARY_OP_CEIL,
    GGML_UNARY_OP_ROUND,
    GGML_UNARY_OP_TRUNC,
    GGML_UNARY_OP_COUNT,
};

/// Which gate a GGML_OP_GLU applies.
enum ggml_glu_op {
    GGML_GLU_OP_REGLU,
    GGML_GLU_OP_GEGLU,
    GGML_GLU_OP_SWIGLU,
    GGML_GLU_OP_SWIGLU_OAI,
    GGML_GLU_OP_GEGLU_ERF,
    GGML_GLU_OP_GEGLU_QUICK,
    GGML_GLU_OP_SWIGLU_CLAMP,
    GGML_GLU_OP_COUNT,
};

GGML_API const char* ggml_op_name(enum ggml_op op);
GGML_API const char* ggml_op_symbol(enum ggml_op op);
GGML_API const char* ggml_unary_op_name(enum ggml_unary_op op);
GGML_API const char* ggml_glu_op_name(enum ggml_glu_op op);

// ---- Tensors --------------------------------------------------------------------------------------------------------

enum ggml_tensor_flag {
    GGML_TENSOR_FLAG_INPUT = 1,     ///< written by the caller before the graph runs
    GGML_TENSOR_FLAG_OUTPUT = 2,    ///< read by the caller afterwards, so its memory is never reused
    GGML_TENSOR_FLAG_PARAM = 4,     ///< trainable
    GGML_TENSOR_FLAG_LOSS = 8,      ///< what training minimises
    GGML_TENSOR_FLAG_COMPUTE = 16,  ///< set by graph building; a node without it is skipped
};

/// Element (i0, i1, i2, i3) lies at `data + i0*nb[0] + i1*nb[1] + i2*nb[2] + i3*nb[3]`, where i0 counts blocks.
struct ggml_tensor {
    enum ggml_type type;
    struct ggml_backend_buffer* buffer;  ///< NULL if unallocated, or if the data is in a context
    int64_t ne[GGML_MAX_DIMS];           ///< elements along each axis
    size_t nb[GGML_MAX_DIMS];            ///< bytes between neighbours along each axis

    enum ggml_op op;  ///< how the tensor is computed from `src`
    int32_t op_params[GGML_MAX_OP_PARAMS / sizeof(int32_t)];
    int32_t flags;  ///< of ggml_tensor_flag
    struct ggml_tensor* src[GGML_MAX_SRC];

    struct ggml_tensor* view_src;  ///< for a view, the tensor that owns the memory; never itself a view
    size_t view_offs;              ///< bytes into `view_src`
    void* data;

    char name[GGML_MAX_NAME];
    void* extra;  ///< unused
    char padding[8];
};

typedef struct ggml_tensor* ggml_tensor_t;

static const size_t GGML_TENSOR_SIZE = sizeof(struct ggml_tensor);

/// Tells the library how this program lays out a tensor. A program that includes this header need not call it.
GGML_API void tenon_use_max_name(int bytes);
#if GGML_MAX_NAME != 64
__attribute__((constructor(101))) static void tenon_declare_max_name(void) {
    tenon_use_max_name(GGML_MAX_NAME);
}
#endif

GGML_API int64_t ggml_nelements(const struct ggml_tensor* tensor);
GGML_API int64_t ggml_nrows(const struct ggml_tensor* tensor);
/// The number of axes up to the last that is longer than 1; at least 1.
GGML_API int ggml_n_dims(const struct ggml_tensor* tensor);
/// Bytes from the first element to the end of the last, gaps included.
GGML_API size_t ggml_nbytes(const struct ggml_tensor* tensor);
/// The same, rounded up to GGML_MEM_ALIGN.
GGML_API size_t ggml_nbytes_pad(const struct ggml_tensor* tensor);
/// Bytes in a block of the tensor's type.
GGML_API size_t ggml_element_size(const struct ggml_tensor* tensor);
/// Splits an element's ordinal into coordinates. Any of the four results may be NULL.
GGML_API void ggml_unravel_index(const struct ggml_tensor* tensor, int64_t i, int64_t* i0, int64_t* i1, int64_t* i2,
                                 int64_t* i3);

GGML_API bool ggml_is_empty(const struct ggml_tensor* tensor);
GGML_API bool ggml_is_view(const struct ggml_tensor* tensor);
GGML_API bool ggml_is_scalar(const struct ggml_tensor* tensor);
GGML_API bool ggml_is_vector(const struct ggml_tensor* tensor);
GGML_API bool ggml_is_matrix(const struct ggml_tensor* tensor);
GGML_API bool ggml_is_3d(const struct ggml_tensor* tensor);
/// Axis 0 has a longer stride than axis 1.
GGML_API bool ggml_is_transposed(const struct ggml_tensor* tensor);
/// Some axis has a longer stride than the next.
GGML_API bool ggml_is_permuted(const struct ggml_tensor* tensor);
/// The elements lie in order without gaps.
GGML_API bool ggml_is_contiguous(const struct ggml_tensor* tensor);
GGML_API bool ggml_is_contiguous_0(const struct ggml_tensor* tensor);
/// The same, but allowing a gap after each row (1), or after each row and each matrix (2).
GGML_API bool ggml_is_contiguous_1(const struct ggml_tensor* tensor);
GGML_API bool ggml_is_contiguous_2(const struct ggml_tensor* tensor);
/// Only the first one, two or three axes need lie in order without gaps.
GGML_API bool ggml_is_contiguous_to_1(const struct ggml_tensor* tensor);
GGML_API bool ggml_is_contiguous_to_2(const struct ggml_tensor* tensor);
GGML_API bool ggml_is_contiguous_to_3(const struct ggml_tensor* tensor);
/// Each row is without gaps.
GGML_API bool ggml_is_contiguous_rows(const struct ggml_tensor* tensor);
/// There are no gaps, though the axes may be in any order.
GGML_API bool ggml_is_contiguously_allocated(const struct ggml_tensor* tensor);
/// An image [width, height, channels] that is stored with channels fastest.
GGML_API bool ggml_is_contiguous_channels(const struct ggml_tensor* tensor);
GGML_API bool ggml_are_same_shape(const struct ggml_tensor* t0, const struct ggml_tensor* t1);
GGML_API bool ggml_are_same_stride(const struct ggml_tensor* t0, const struct ggml_tensor* t1);
/// Whole copies of `t0` tile `t1`. This is the rule for broadcasting.
GGML_API bool ggml_can_repeat(const struct ggml_tensor* t0, const struct ggml_tensor* t1);

/// The name of the tensor's operation; for a unary or gated one, of its function.
GGML_API const char* ggml_op_desc(const struct ggml_tensor* t);
GGML_API enum ggml_unary_op ggml_get_unary_op(const struct ggml_tensor* tensor);
GGML_API enum ggml_glu_op ggml_get_glu_op(const struct ggml_tensor* tensor);

GGML_API void* ggml_get_data(const struct ggml_tensor* tensor);
GGML_API float* ggml_get_data_f32(const struct ggml_tensor* tensor);
GGML_API struct ggml_tensor* ggml_set_zero(struct ggml_tensor* tensor);

/// Names are cut to fit GGML_MAX_NAME.
GGML_API const char* ggml_get_name(const struct ggml_tensor* tensor);
GGML_API struct ggml_tensor* ggml_set_name(struct ggml_tensor* tensor, const char* name);
GGML_ATTRIBUTE_FORMAT(2, 3)
GGML_API struct ggml_tensor* ggml_format_name(struct ggml_tensor* tensor, const char* fmt, ...);

/// Each sets one ggml_tensor_flag.
GGML_API void ggml_set_input(struct ggml_tensor* tensor);
GGML_API void ggml_set_output(struct ggml_tensor* tensor);
GGML_API void ggml_set_param(struct ggml_tensor* tensor);
GGML_API void ggml_set_loss(struct ggml_tensor* tensor);

// ---- Contexts -------------------------------------------------------------------------------------------------------

struct ggml_init_params {
    size_t mem_size;   ///< bytes in the pool, which never grows
    void* mem_buffer;  ///< the caller's memory, aligned to GGML_MEM_ALIGN; or NULL to allocate
    bool no_alloc;     ///< keep only tensors' descriptions here, and leave their data to a buffer
};

enum ggml_object_type {
    GGML_OBJECT_TYPE_TENSOR,
    GGML_OBJECT_TYPE_GRAPH,
    GGML_OBJECT_TYPE_WORK_BUFFER,
};

/// Returns NULL on failure. A context serves one thread at a time.
GGML_API struct ggml_context* ggml_init(struct ggml_init_params params);
/// What lies in the caller's own memory stays usable afterwards.
GGML_API void ggml_free(struct ggml_context* ctx);
/// Forgets every object, and keeps the pool.
GGML_API void ggml_reset(struct ggml_context* ctx);

GGML_API size_t ggml_used_mem(const struct ggml_context* ctx);
GGML_API size_t ggml_get_mem_size(const struct ggml_context* ctx);
GGML_API void* ggml_get_mem_buffer(const struct ggml_context* ctx);
GGML_API size_t ggml_get_max_tensor_size(const struct ggml_context* ctx);
GGML_API bool ggml_get_no_alloc(struct ggml_context* ctx);
GGML_API void ggml_set_no_alloc(struct ggml_context* ctx, bool no_alloc);
/// Bytes of pool that a tensor takes apart from its data, which is rounded up to GGML_MEM_ALIGN.
GGML_API size_t ggml_tensor_overhead(void);
/// These write to the log.
GGML_API void ggml_print_object(const struct ggml_object* obj);
GGML_API void ggml_print_objects(const struct ggml_context* ctx);

/// A contiguous tensor with uninitialised data. Its rows must be whole blocks.
GGML_API struct ggml_tensor* ggml_new_tensor(struct ggml_context* ctx, enum ggml_type type, int n_dims,
                                             const int64_t* ne);
GGML_API struct ggml_tensor* ggml_new_tensor_1d(struct ggml_context* ctx, enum ggml_type type, int64_t ne0);
GGML_API struct ggml_tensor* ggml_new_tensor_2d(struct ggml_context* ctx, enum ggml_type type, int64_t ne0,
                                                int64_t ne1);
GGML_API struct ggml_tensor* ggml_new_tensor_3d(struct ggml_context* ctx, enum ggml_type type, int64_t ne0, int64_t ne1,
                                                int64_t ne2);
GGML_API struct ggml_tensor* ggml_new_tensor_4d(struct ggml_context* ctx, enum ggml_type type, int64_t ne0, int64_t ne1,
                                                int64_t ne2, int64_t ne3);
/// A new tensor with the type and shape of `src`, but not its data.
GGML_API struct ggml_tensor* ggml_dup_tensor(struct ggml_context* ctx, const struct ggml_tensor* src);
/// A second description of the memory of `src`.
GGML_API struct ggml_tensor* ggml_view_tensor(struct ggml_context* ctx, struct ggml_tensor* src);
/// Raw bytes from the pool.
GGML_API void* ggml_new_buffer(struct ggml_context* ctx, size_t nbytes);

/// Tensors in order of creation; NULL after the last.
GGML_API struct ggml_tensor* ggml_get_first_tensor(const struct ggml_context* ctx);
GGML_API struct ggml_tensor* ggml_get_next_tensor(const struct ggml_context* ctx, struct ggml_tensor* tensor);
/// The first tensor with this name, or NULL.
GGML_API struct ggml_tensor* ggml_get_tensor(struct ggml_context* ctx, const char* name);

// ---- Arithmetic -----------------------------------------------------------------------------------------------------
// Here and below, an `_inplace` form returns a view of `a` and overwrites it when computed.

/// Element by element. The result is like `a`, and `b` is repeated to fit (see ggml_can_repeat).
GGML_API struct ggml_tensor* ggml_add(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b);
GGML_API struct ggml_tensor* ggml_add_inplace(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b);
GGML_API struct ggml_tensor* ggml_sub(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b);
GGML_API struct ggml_tensor* ggml_sub_inplace(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b);
GGML_API struct ggml_tensor* ggml_mul(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b);
GGML_API struct ggml_tensor* ggml_mul_inplace(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b);
GGML_API struct ggml_tensor* ggml_div(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b);
GGML_API struct ggml_tensor* ggml_div_inplace(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b);
/// a + b, stored as `type`.
GGML_API struct ggml_tensor* ggml_add_cast(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b,
                                           enum ggml_type type);
/// Adds to row (i, t) of `a` [n, used, tokens] the row `ids[i, t]` of `b` [n, experts], unless that is -1.
GGML_API struct ggml_tensor* ggml_add_id(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b,
                                         struct ggml_tensor* ids);
/// Adds the scalar `b`.
GGML_DEPRECATED(GGML_API struct ggml_tensor* ggml_add1(struct ggml_context* ctx, struct ggml_tensor* a,
                                                       struct ggml_tensor* b),
                "replaced by ggml_add");
GGML_DEPRECATED(GGML_API struct ggml_tensor* ggml_add1_inplace(struct ggml_context* ctx, struct ggml_tensor* a,
                                                               struct ggml_tensor* b),
                "replaced by ggml_add_inplace");
/// a * s.
GGML_API struct ggml_tensor* ggml_scale(struct ggml_context* ctx, struct ggml_tensor* a, float s);
GGML_API struct ggml_tensor* ggml_scale_inplace(struct ggml_context* ctx, struct ggml_tensor* a, float s);
/// a * s + b.
GGML_API struct ggml_tensor* ggml_scale_bias(struct ggml_context* ctx, struct ggml_tensor* a, float s, float b);
GGML_API struct ggml_tensor* ggml_scale_bias_inplace(struct ggml_context* ctx, struct ggml_tensor* a, float s, float b);
/// Limits `a` to [min, max], in place.
GGML_API struct ggml_tensor* ggml_clamp(struct ggml_context* ctx, struct ggml_tensor* a, float min, float max);
GGML_API struct ggml_tensor* ggml_clamp_inplace(struct ggml_context* ctx, struct ggml_tensor* a, float min, float max);
/// A tensor like `a` with every element `c`.
GGML_API struct ggml_tensor* ggml_fill(struct ggml_context* ctx, struct ggml_tensor* a, float c);
GGML_API struct ggml_tensor* ggml_fill_inplace(struct ggml_context* ctx, struct ggml_tensor* a, float c);
/// The F32 vector start, start + step, ... below `stop`.
GGML_API struct ggml_tensor* ggml_arange(struct ggml_context* ctx, float start, float stop, float step);

// ---- Functions of one element ---------------------------------------------------------------------------------------

GGML_API struct ggml_tensor* ggml_unary(struct ggml_context* ctx, struct ggml_tensor* a, enum ggml_unary_op op);
GGML_API struct ggml_tensor* ggml_unary_inplace(struct ggml_context* ctx, struct ggml_tensor* a, enum ggml_unary_op op);
GGML_API struct ggml_tensor* ggml_abs(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_abs_inplace(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_sgn(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_sgn_inplace(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_neg(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_neg_inplace(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_sqr(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_sqr_inplace(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_sqrt(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_sqrt_inplace(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_exp(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_exp_inplace(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_expm1(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_expm1_inplace(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_log(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_log_inplace(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_sin(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_sin_inplace(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_cos(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_cos_inplace(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_tanh(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_tanh_inplace(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_floor(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_floor_inplace(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_ceil(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_ceil_inplace(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_trunc(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_trunc_inplace(struct ggml_context* ctx, struct ggml_tensor* a);
/// Halves round away from zero.
GGML_API struct ggml_tensor* ggml_round(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_round_inplace(struct ggml_context* ctx, struct ggml_tensor* a);
/// 1 where x > 0, else 0.
GGML_API struct ggml_tensor* ggml_step(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_step_inplace(struct ggml_context* ctx, struct ggml_tensor* a);
/// max(x, 0).
GGML_API struct ggml_tensor* ggml_relu(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_relu_inplace(struct ggml_context* ctx, struct ggml_tensor* a);
/// x where x > 0, else x * negative_slope.
GGML_API struct ggml_tensor* ggml_leaky_relu(struct ggml_context* ctx, struct ggml_tensor* a, float negative_slope,
                                             bool inplace);
/// x where x > 0, else exp(x) - 1.
GGML_API struct ggml_tensor* ggml_elu(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_elu_inplace(struct ggml_context* ctx, struct ggml_tensor* a);
/// 1 / (1 + exp(-x)).
GGML_API struct ggml_tensor* ggml_sigmoid(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_sigmoid_inplace(struct ggml_context* ctx, struct ggml_tensor* a);
/// x * sigmoid(x).
GGML_API struct ggml_tensor* ggml_silu(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_silu_inplace(struct ggml_context* ctx, struct ggml_tensor* a);
/// log(1 + exp(x)).
GGML_API struct ggml_tensor* ggml_softplus(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_softplus_inplace(struct ggml_context* ctx, struct ggml_tensor* a);
/// GELU by the tanh approximation.
GGML_API struct ggml_tensor* ggml_gelu(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_gelu_inplace(struct ggml_context* ctx, struct ggml_tensor* a);
/// GELU exactly.
GGML_API struct ggml_tensor* ggml_gelu_erf(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_gelu_erf_inplace(struct ggml_context* ctx, struct ggml_tensor* a);
/// x * sigmoid(1.702 x).
GGML_API struct ggml_tensor* ggml_gelu_quick(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_gelu_quick_inplace(struct ggml_context* ctx, struct ggml_tensor* a);
/// clamp((x + 3) / 6, 0, 1).
GGML_API struct ggml_tensor* ggml_hardsigmoid(struct ggml_context* ctx, struct ggml_tensor* a);
/// x * hardsigmoid(x).
GGML_API struct ggml_tensor* ggml_hardswish(struct ggml_context* ctx, struct ggml_tensor* a);
/// beta x + softplus(alpha_p) x^2 where x > 0, else beta x + (beta + softplus(alpha_n)) (expm1(min(x, eps)) - x).
GGML_API struct ggml_tensor* ggml_xielu(struct ggml_context* ctx, struct ggml_tensor* a, float alpha_n, float alpha_p,
                                        float beta, float eps);

// ---- Gated linear units ---------------------------------------------------------------------------------------------

/// f(x) * g, where x is the first half of each row and g the second, or the reverse if swapped: [2n, ...] gives
/// [n, ...]. f is relu, gelu, silu, gelu_erf or gelu_quick, as the name says.
GGML_API struct ggml_tensor* ggml_glu(struct ggml_context* ctx, struct ggml_tensor* a, enum ggml_glu_op op,
                                      bool swapped);
GGML_API struct ggml_tensor* ggml_reglu(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_reglu_swapped(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_geglu(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_geglu_swapped(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_swiglu(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_swiglu_swapped(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_geglu_erf(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_geglu_erf_swapped(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_geglu_quick(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_geglu_quick_swapped(struct ggml_context* ctx, struct ggml_tensor* a);
/// f(a) * b, for two tensors of one shape.
GGML_API struct ggml_tensor* ggml_glu_split(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b,
                                            enum ggml_glu_op op);
GGML_API struct ggml_tensor* ggml_reglu_split(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b);
GGML_API struct ggml_tensor* ggml_geglu_split(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b);
GGML_API struct ggml_tensor* ggml_swiglu_split(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b);
GGML_API struct ggml_tensor* ggml_geglu_erf_split(struct ggml_context* ctx, struct ggml_tensor* a,
                                                  struct ggml_tensor* b);
GGML_API struct ggml_tensor* ggml_geglu_quick_split(struct ggml_context* ctx, struct ggml_tensor* a,
                                                    struct ggml_tensor* b);
/// x * sigmoid(alpha x) * (g + 1), with x = min(a, limit) and g = clamp(b, -limit, limit).
GGML_API struct ggml_tensor* ggml_swiglu_oai(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b,
                                             float alpha, float limit);
/// silu(min(a, limit)) * clamp(b, -limit, limit).
GGML_API struct ggml_tensor* ggml_swiglu_clamp(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b,
                                               float limit);

// ---- Reductions and sorting -----------------------------------------------------------------------------------------

/// The sum of all elements, as [1].
GGML_API struct ggml_tensor* ggml_sum(struct ggml_context* ctx, struct ggml_tensor* a);
/// Of each row: [n, ...] gives [1, ...].
GGML_API struct ggml_tensor* ggml_sum_rows(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_mean(struct ggml_context* ctx, struct ggml_tensor* a);
/// Running sums along each row.
GGML_API struct ggml_tensor* ggml_cumsum(struct ggml_context* ctx, struct ggml_tensor* a);
/// The I32 position of each row's greatest element: [n, m] gives [m].
GGML_API struct ggml_tensor* ggml_argmax(struct ggml_context* ctx, struct ggml_tensor* a);
/// How many elements of two I32 tensors of one shape agree, as one I64.
GGML_API struct ggml_tensor* ggml_count_equal(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b);

enum ggml_sort_order {
    GGML_SORT_ORDER_ASC,
    GGML_SORT_ORDER_DESC,
};

/// For each row, the I32 positions that would sort it.
GGML_API struct ggml_tensor* ggml_argsort(struct ggml_context* ctx, struct ggml_tensor* a, enum ggml_sort_order order);
/// The positions of each row's `k` greatest elements, greatest first.
GGML_API struct ggml_tensor* ggml_argsort_top_k(struct ggml_context* ctx, struct ggml_tensor* a, int k);
/// The same positions, in no promised order.
GGML_API struct ggml_tensor* ggml_top_k(struct ggml_context* ctx, struct ggml_tensor* a, int k);

/// The mean over rows of -sum(b * log(soft_max(a))), as [1]. Beyond ggml, `b` may be I32 and name a class for each
/// row; a row with a negative one adds nothing to the sum.
GGML_API struct ggml_tensor* ggml_cross_entropy_loss(struct ggml_context* ctx, struct ggml_tensor* a,
                                                     struct ggml_tensor* b);

// ---- Normalisation --------------------------------------------------------------------------------------------------

/// Each row to (x - mean) / sqrt(variance + eps).
GGML_API struct ggml_tensor* ggml_norm(struct ggml_context* ctx, struct ggml_tensor* a, float eps);
GGML_API struct ggml_tensor* ggml_norm_inplace(struct ggml_context* ctx, struct ggml_tensor* a, float eps);
/// Each row to x / sqrt(mean(x^2) + eps).
GGML_API struct ggml_tensor* ggml_rms_norm(struct ggml_context* ctx, struct ggml_tensor* a, float eps);
GGML_API struct ggml_tensor* ggml_rms_norm_inplace(struct ggml_context* ctx, struct ggml_tensor* a, float eps);
/// Each row to x / max(|x|, eps).
GGML_API struct ggml_tensor* ggml_l2_norm(struct ggml_context* ctx, struct ggml_tensor* a, float eps);
GGML_API struct ggml_tensor* ggml_l2_norm_inplace(struct ggml_context* ctx, struct ggml_tensor* a, float eps);
/// Like ggml_norm, over each of `n_groups` groups of channels of [width, height, channels, batch].
GGML_API struct ggml_tensor* ggml_group_norm(struct ggml_context* ctx, struct ggml_tensor* a, int n_groups, float eps);
GGML_API struct ggml_tensor* ggml_group_norm_inplace(struct ggml_context* ctx, struct ggml_tensor* a, int n_groups,
                                                     float eps);
/// Each row to exp(x) / sum(exp(x)).
GGML_API struct ggml_tensor* ggml_soft_max(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_soft_max_inplace(struct ggml_context* ctx, struct ggml_tensor* a);
/// soft_max(a * scale + mask * slope). The mask, F16 or F32, may be NULL; it has at least as many rows as `a`, and is
/// repeated along axes 2 and 3. The slope is 1, or with max_bias > 0 the ALiBi slope of the head (axis 2).
GGML_API struct ggml_tensor* ggml_soft_max_ext(struct ggml_context* ctx, struct ggml_tensor* a,
                                               struct ggml_tensor* mask, float scale, float max_bias);
GGML_API struct ggml_tensor* ggml_soft_max_ext_inplace(struct ggml_context* ctx, struct ggml_tensor* a,
                                                       struct ggml_tensor* mask, float scale, float max_bias);
/// Gives the soft_max `a` one more logit per head, which takes its share and is then dropped.
GGML_API void ggml_soft_max_add_sinks(struct ggml_tensor* a, struct ggml_tensor* sinks);

// ---- Matrix products ------------------------------------------------------------------------------------------------

/// The least precision that sums or a source may have. It changes nothing: Tenon's sums are always F32 or wider, and
/// the weights' type decides what activations are rounded to.
enum ggml_prec {
    GGML_PREC_DEFAULT = 0,
    GGML_PREC_UNDEFINED = 0,
    GGML_PREC_F32 = 10,
    GGML_PREC_BF16 = 15,
    GGML_PREC_F16 = 20,
    GGML_PREC_Q8 = 30,
    GGML_PREC_Q4 = 40,
};

/// For the sums of a product or of flash attention. Other nodes give false, or GGML_PREC_UNDEFINED.
GGML_API bool ggml_prec_set_acc(struct ggml_tensor* a, enum ggml_prec prec);
GGML_API enum ggml_prec ggml_prec_get_acc(const struct ggml_tensor* a);
/// Likewise for source `idx` of a node, which can only be source 1 of a product.
GGML_API bool ggml_prec_set_src(struct ggml_tensor* a, enum ggml_prec prec, int idx);
GGML_API enum ggml_prec ggml_prec_get_src(const struct ggml_tensor* a, int idx);

/// What the caller knows about a product's operands.
enum ggml_op_hint {
    GGML_HINT_NONE = 0,
    GGML_HINT_SRC0_IS_HADAMARD = 1,
};

/// The dot product of every row of `a` [k, n, p, q] with every row of `b` [k, m, p*x, q*y], as F32 [n, m, p*x, q*y].
/// Each matrix of `a`, which may be quantised, serves x (and y) consecutive matrices of `b`.
GGML_API struct ggml_tensor* ggml_mul_mat(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b);
GGML_API void ggml_mul_mat_set_prec(struct ggml_tensor* a, enum ggml_prec prec);
GGML_API void ggml_mul_mat_set_hint(struct ggml_tensor* a, enum ggml_op_hint hint);
/// Products with chosen experts. From `as` [k, n, experts], `b` [k, used or 1, tokens] and I32 `ids` [used, tokens]
/// comes [n, used, tokens], whose row (i, t) is matrix ids[i, t] times row (i, t) of `b`, or zeros for an id of -1.
GGML_API struct ggml_tensor* ggml_mul_mat_id(struct ggml_context* ctx, struct ggml_tensor* as, struct ggml_tensor* b,
                                             struct ggml_tensor* ids);
/// The sum of outer products of corresponding rows: [n, k, ...] and [m, k, ...] give [n, m, ...].
GGML_API struct ggml_tensor* ggml_out_prod(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b);
/// Solves A X = B for lower-triangular `a` [n, n, ...] and `b` [k, n, ...]. Needs left, lower and not uni.
GGML_API struct ggml_tensor* ggml_solve_tri(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b,
                                            bool left, bool lower, bool uni);

// ---- Views ----------------------------------------------------------------------------------------------------------
// These share the memory of `a` and compute nothing. Strides and offsets are in bytes.

/// The contiguous `a` with another shape of as many elements: that of `b`, or the one given.
GGML_API struct ggml_tensor* ggml_reshape(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b);
GGML_API struct ggml_tensor* ggml_reshape_1d(struct ggml_context* ctx, struct ggml_tensor* a, int64_t ne0);
GGML_API struct ggml_tensor* ggml_reshape_2d(struct ggml_context* ctx, struct ggml_tensor* a, int64_t ne0, int64_t ne1);
GGML_API struct ggml_tensor* ggml_reshape_3d(struct ggml_context* ctx, struct ggml_tensor* a, int64_t ne0, int64_t ne1,
                                             int64_t ne2);
GGML_API struct ggml_tensor* ggml_reshape_4d(struct ggml_context* ctx, struct ggml_tensor* a, int64_t ne0, int64_t ne1,
                                             int64_t ne2, int64_t ne3);
/// A part of `a`.
GGML_API struct ggml_tensor* ggml_view_1d(struct ggml_context* ctx, struct ggml_tensor* a, int64_t ne0, size_t offset);
GGML_API struct ggml_tensor* ggml_view_2d(struct ggml_context* ctx, struct ggml_tensor* a, int64_t ne0, int64_t ne1,
                                          size_t nb1, size_t offset);
GGML_API struct ggml_tensor* ggml_view_3d(struct ggml_context* ctx, struct ggml_tensor* a, int64_t ne0, int64_t ne1,
                                          int64_t ne2, size_t nb1, size_t nb2, size_t offset);
GGML_API struct ggml_tensor* ggml_view_4d(struct ggml_context* ctx, struct ggml_tensor* a, int64_t ne0, int64_t ne1,
                                          int64_t ne2, int64_t ne3, size_t nb1, size_t nb2, size_t nb3, size_t offset);
/// Axis 0 of `a` becomes axis `axis0` of the result, and so on.
GGML_API struct ggml_tensor* ggml_permute(struct ggml_context* ctx, struct ggml_tensor* a, int axis0, int axis1,
                                          int axis2, int axis3);
/// Exchanges axes 0 and 1.
GGML_API struct ggml_tensor* ggml_transpose(struct ggml_context* ctx, struct ggml_tensor* a);

// ---- Copying and rearranging ----------------------------------------------------------------------------------------

GGML_API struct ggml_tensor* ggml_dup(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_dup_inplace(struct ggml_context* ctx, struct ggml_tensor* a);
/// Converts `a` into the memory of `b`, which has as many elements, and returns a view of `b`.
GGML_API struct ggml_tensor* ggml_cpy(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b);
/// A copy as another type. Floats become integers by truncation.
GGML_API struct ggml_tensor* ggml_cast(struct ggml_context* ctx, struct ggml_tensor* a, enum ggml_type type);
/// A contiguous copy, with the same shape or with another of as many elements.
GGML_API struct ggml_tensor* ggml_cont(struct ggml_context* ctx, struct ggml_tensor* a);
GGML_API struct ggml_tensor* ggml_cont_1d(struct ggml_context* ctx, struct ggml_tensor* a, int64_t ne0);
GGML_API struct ggml_tensor* ggml_cont_2d(struct ggml_context* ctx, struct ggml_tensor* a, int64_t ne0, int64_t ne1);
GGML_API struct ggml_tensor* ggml_cont_3d(struct ggml_context* ctx, struct ggml_tensor* a, int64_t ne0, int64_t ne1,
                                          int64_t ne2);
GGML_API struct ggml_tensor* ggml_cont_4d(struct ggml_context* ctx, struct ggml_tensor* a, int64_t ne0, int64_t ne1,
                                          int64_t ne2, int64_t ne3);
/// Tiles `a` to the shape of `b`, or to the one given.
GGML_API struct ggml_tensor* ggml_repeat(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b);
GGML_API struct ggml_tensor* ggml_repeat_4d(struct ggml_context* ctx, struct ggml_tensor* a, int64_t ne0, int64_t ne1,
                                            int64_t ne2, int64_t ne3);
/// Its gradient: the sum of the parts of `a` that have the shape of `b`.
GGML_API struct ggml_tensor* ggml_repeat_back(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b);
/// Joins along axis `dim`; the other axes must agree.
GGML_API struct ggml_tensor* ggml_concat(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b,
                                         int dim);
/// `a` with `b` written over the region that the strides and offset, in bytes, describe.
GGML_API struct ggml_tensor* ggml_set(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b,
                                      size_t nb1, size_t nb2, size_t nb3, size_t offset);
GGML_API struct ggml_tensor* ggml_set_inplace(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b,
                                              size_t nb1, size_t nb2, size_t nb3, size_t offset);
GGML_API struct ggml_tensor* ggml_set_1d(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b,
                                         size_t offset);
GGML_API struct ggml_tensor* ggml_set_1d_inplace(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b,
                                                 size_t offset);
GGML_API struct ggml_tensor* ggml_set_2d(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b,
                                         size_t nb1, size_t offset);
GGML_API struct ggml_tensor* ggml_set_2d_inplace(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b,
                                                 size_t nb1, size_t offset);
/// The same, but adding `b` to the region.
GGML_API struct ggml_tensor* ggml_acc(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b,
                                      size_t nb1, size_t nb2, size_t nb3, size_t offset);
GGML_API struct ggml_tensor* ggml_acc_inplace(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b,
                                              size_t nb1, size_t nb2, size_t nb3, size_t offset);
/// Gathers rows of `a` [n, rows, p, q] by the I32 indices `b` [m, p, q] into [n, m, p, q], as F32 unless `a` is I32.
GGML_API struct ggml_tensor* ggml_get_rows(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b);
/// Scatters the float rows of `b` [n, m, p, q] into `a` [n, rows, p, q], converting them, and returns a view of `a`.
/// The I64 or I32 indices `c` [m, ...] are repeated to fit p and q, and must be distinct.
GGML_API struct ggml_tensor* ggml_set_rows(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b,
                                           struct ggml_tensor* c);
/// Extends each axis at its end by p0..p3 elements: zeros, or if circular, those from the other end.
GGML_API struct ggml_tensor* ggml_pad(struct ggml_context* ctx, struct ggml_tensor* a, int p0, int p1, int p2, int p3);
GGML_API struct ggml_tensor* ggml_pad_circular(struct ggml_context* ctx, struct ggml_tensor* a, int p0, int p1, int p2,
                                               int p3);
/// The same, before (lp) and after (rp) each axis.
GGML_API struct ggml_tensor* ggml_pad_ext(struct ggml_context* ctx, struct ggml_tensor* a, int lp0, int rp0, int lp1,
                                          int rp1, int lp2, int rp2, int lp3, int rp3);
GGML_API struct ggml_tensor* ggml_pad_ext_circular(struct ggml_context* ctx, struct ggml_tensor* a, int lp0, int rp0,
                                                   int lp1, int rp1, int lp2, int rp2, int lp3, int rp3);
/// Extends each row by its mirror image: p0 elements before, p1 after.
GGML_API struct ggml_tensor* ggml_pad_reflect_1d(struct ggml_context* ctx, struct ggml_tensor* a, int p0, int p1);
/// Moves elements up each axis, wrapping round.
GGML_API struct ggml_tensor* ggml_roll(struct ggml_context* ctx, struct ggml_tensor* a, int shift0, int shift1,
                                       int shift2, int shift3);
/// Diagonal matrices: [n, 1, ...] gives [n, n, ...].
GGML_API struct ggml_tensor* ggml_diag(struct ggml_context* ctx, struct ggml_tensor* a);
/// In row r, sets the elements after position n_past + r to -infinity, or to zero.
GGML_API struct ggml_tensor* ggml_diag_mask_inf(struct ggml_context* ctx, struct ggml_tensor* a, int n_past);
GGML_API struct ggml_tensor* ggml_diag_mask_inf_inplace(struct ggml_context* ctx, struct ggml_tensor* a, int n_past);
GGML_API struct ggml_tensor* ggml_diag_mask_zero(struct ggml_context* ctx, struct ggml_tensor* a, int n_past);
GGML_API struct ggml_tensor* ggml_diag_mask_zero_inplace(struct ggml_context* ctx, struct ggml_tensor* a, int n_past);

/// Which triangle to keep; the _DIAG forms include the diagonal.
enum ggml_tri_type {
    GGML_TRI_TYPE_UPPER_DIAG = 0,
    GGML_TRI_TYPE_UPPER = 1,
    GGML_TRI_TYPE_LOWER_DIAG = 2,
    GGML_TRI_TYPE_LOWER = 3,
};

/// Zeroes the rest of each square matrix.
GGML_API struct ggml_tensor* ggml_tri(struct ggml_context* ctx, struct ggml_tensor* a, enum ggml_tri_type type);

// ---- Positions ------------------------------------------------------------------------------------------------------

// Which of a row's first n_dims elements are rotated together, and by which position.
#define GGML_ROPE_TYPE_NORMAL 0   // neighbours
#define GGML_ROPE_TYPE_NEOX 2     // element i with i + n_dims/2
#define GGML_ROPE_TYPE_MROPE 8    // as NEOX, with a position for each section
#define GGML_ROPE_TYPE_VISION 24  // i with i + n_dims over the whole row; frequencies restart in each section
#define GGML_ROPE_TYPE_IMROPE 40  // as MROPE, with the sections interleaved
#define GGML_MROPE_SECTIONS 4

/// Rotary embedding of `a` [head size, heads, tokens, batch] at the I32 positions `b` [tokens]: pair i turns by
/// position * 10000^(-2i / n_dims).
GGML_API struct ggml_tensor* ggml_rope(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b,
                                       int n_dims, int mode);
GGML_API struct ggml_tensor* ggml_rope_inplace(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b,
                                               int n_dims, int mode);
/// With any base, positions multiplied by `freq_scale`, optional divisors `c` [n_dims / 2] of the frequencies, and
/// results multiplied by `attn_factor`. A non-zero `ext_factor` turns on YaRN, which uses n_ctx_orig and the betas.
GGML_API struct ggml_tensor* ggml_rope_ext(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b,
                                           struct ggml_tensor* c, int n_dims, int mode, int n_ctx_orig, float freq_base,
                                           float freq_scale, float ext_factor, float attn_factor, float beta_fast,
                                           float beta_slow);
GGML_API struct ggml_tensor* ggml_rope_ext_inplace(struct ggml_context* ctx, struct ggml_tensor* a,
                                                   struct ggml_tensor* b, struct ggml_tensor* c, int n_dims, int mode,
                                                   int n_ctx_orig, float freq_base, float freq_scale, float ext_factor,
                                                   float attn_factor, float beta_fast, float beta_slow);
GGML_DEPRECATED(GGML_API struct ggml_tensor* ggml_rope_custom(struct ggml_context* ctx, struct ggml_tensor* a,
                                                              struct ggml_tensor* b, int n_dims, int mode,
                                                              int n_ctx_orig, float freq_base, float freq_scale,
                                                              float ext_factor, float attn_factor, float beta_fast,
                                                              float beta_slow),
                "replaced by ggml_rope_ext");
GGML_DEPRECATED(GGML_API struct ggml_tensor* ggml_rope_custom_inplace(struct ggml_context* ctx, struct ggml_tensor* a,
                                                                      struct ggml_tensor* b, int n_dims, int mode,
                                                                      int n_ctx_orig, float freq_base, float freq_scale,
                                                                      float ext_factor, float attn_factor,
                                                                      float beta_fast, float beta_slow),
                "replaced by ggml_rope_ext_inplace");
/// With four positions per token, `b` [4 * tokens]; `sections` says how many pairs follow each.
GGML_API struct ggml_tensor* ggml_rope_multi(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b,
                                             struct ggml_tensor* c, int n_dims, int sections[GGML_MROPE_SECTIONS],
                                             int mode, int n_ctx_orig, float freq_base, float freq_scale,
                                             float ext_factor, float attn_factor, float beta_fast, float beta_slow);
GGML_API struct ggml_tensor* ggml_rope_multi_inplace(struct ggml_context* ctx, struct ggml_tensor* a,
                                                     struct ggml_tensor* b, struct ggml_tensor* c, int n_dims,
                                                     int sections[GGML_MROPE_SECTIONS], int mode, int n_ctx_orig,
                                                     float freq_base, float freq_scale, float ext_factor,
                                                     float attn_factor, float beta_fast, float beta_slow);
/// The inverse rotations.
GGML_API struct ggml_tensor* ggml_rope_ext_back(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b,
                                                struct ggml_tensor* c, int n_dims, int mode, int n_ctx_orig,
                                                float freq_base, float freq_scale, float ext_factor, float attn_factor,
                                                float beta_fast, float beta_slow);
GGML_API struct ggml_tensor* ggml_rope_multi_back(struct ggml_context* ctx, struct ggml_tensor* a,
                                                  struct ggml_tensor* b, struct ggml_tensor* c, int n_dims,
                                                  int sections[4], int mode, int n_ctx_orig, float freq_base,
                                                  float freq_scale, float ext_factor, float attn_factor,
                                                  float beta_fast, float beta_slow);
/// The first and last pair between which YaRN blends scaled and unscaled frequencies.
GGML_API void ggml_rope_yarn_corr_dims(int n_dims, int n_ctx_orig, float freq_base, float beta_fast, float beta_slow,
                                       float dims[2]);
/// For the result of a rope: whether those bounds are rounded outwards to whole pairs, as they are by default.
GGML_API struct ggml_tensor* ggml_rope_set_truncate(struct ggml_tensor* a, bool truncate);
/// For the result of a rope: leaves the first `n_offs` elements of each row alone, and rotates those after them.
GGML_API struct ggml_tensor* ggml_rope_set_offset(struct ggml_tensor* a, int n_offs);
/// Sinusoidal embeddings, cosines then sines: [n] gives [dim, n].
GGML_API struct ggml_tensor* ggml_timestep_embedding(struct ggml_context* ctx, struct ggml_tensor* timesteps, int dim,
                                                     int max_period);
/// From a table [channels, 2 kh - 1], the entry for each pair of positions: [channels, kh, qh]. Needs qh == kh.
GGML_API struct ggml_tensor* ggml_get_rel_pos(struct ggml_context* ctx, struct ggml_tensor* a, int qh, int kh);
/// Adds relative-position terms for width and height to the attention scores `a` of square images.
GGML_API struct ggml_tensor* ggml_add_rel_pos(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* pw,
                                              struct ggml_tensor* ph);
GGML_API struct ggml_tensor* ggml_add_rel_pos_inplace(struct ggml_context* ctx, struct ggml_tensor* a,
                                                      struct ggml_tensor* pw, struct ggml_tensor* ph);

// ---- Attention and recurrences --------------------------------------------------------------------------------------

/// soft_max(q k * scale + mask * slope) v, without storing the scores.
///
///     q       [dk, queries, heads, batch]
///     k       [dk, keys, kv heads, batch]   each kv head serves consecutive query heads
///     v       [dv, keys, kv heads, batch]
///     mask    [keys, queries or more, ...]  F16, repeated over heads and batch; or NULL
///     result  [dv, heads, queries, batch]
///
/// `max_bias` is as in ggml_soft_max_ext. A non-zero `logit_softcap` c turns each scaled score s into c tanh(s / c).
GGML_API struct ggml_tensor* ggml_flash_attn_ext(struct ggml_context* ctx, struct ggml_tensor* q, struct ggml_tensor* k,
                                                 struct ggml_tensor* v, struct ggml_tensor* mask, float scale,
                                                 float max_bias, float logit_softcap);
GGML_API void ggml_flash_attn_ext_set_prec(struct ggml_tensor* a, enum ggml_prec prec);
GGML_API enum ggml_prec ggml_flash_attn_ext_get_prec(const struct ggml_tensor* a);
/// As ggml_soft_max_add_sinks.
GGML_API void ggml_flash_attn_ext_add_sinks(struct ggml_tensor* a, struct ggml_tensor* sinks);
/// Flash attention for sequences that share one `k` and one `v`. Key i of sequence s is their row kv_rows[i, s], which
/// is I32. A negative entry is padding, and `mask` must hide it.
GGML_API struct ggml_tensor* ggml_flash_attn_ext_rows(struct ggml_context* ctx, struct ggml_tensor* q,
                                                      struct ggml_tensor* k, struct ggml_tensor* v,
                                                      struct ggml_tensor* mask, struct ggml_tensor* kv_rows,
                                                      float scale, float max_bias, float logit_softcap);
/// A promise that no row of the mask shows more keys than this. It changes nothing.
GGML_API void ggml_flash_attn_ext_set_n_kv_max(struct ggml_tensor* a, int32_t n_kv_max);

/// A score for choosing keys: mask + the sum over heads of weight * relu(q . k). From `q` [d, heads, tokens,
/// sequences], `k` [d, 1, keys, sequences], `weights` [heads, tokens, 1, sequences] and an F16 `mask` comes [keys,
/// tokens, 1, sequences].
GGML_API struct ggml_tensor* ggml_lightning_indexer(struct ggml_context* ctx, struct ggml_tensor* q,
                                                    struct ggml_tensor* k, struct ggml_tensor* weights,
                                                    struct ggml_tensor* mask);
/// For each row of the I32 `top_k`, a row of `mask` in which all is -infinity but the cells that it picks. The last
/// three may be NULL: a pick counts only if its `score` is above -infinity; it stands for its row of cells in `blocks`;
/// and the cells in `extra` are kept too. What is out of range is passed over.
GGML_API struct ggml_tensor* ggml_top_k_mask(struct ggml_context* ctx, struct ggml_tensor* mask,
                                             struct ggml_tensor* top_k, struct ggml_tensor* score,
                                             struct ggml_tensor* blocks, struct ggml_tensor* extra);

/// Slides a filter per channel, `c` [width, channels], along `sx` [width - 1 + tokens, channels, sequences], giving
/// [channels, tokens, sequences].
GGML_API struct ggml_tensor* ggml_ssm_conv(struct ggml_context* ctx, struct ggml_tensor* sx, struct ggml_tensor* c);
/// Mamba's selective scan: state = state * exp(d A) + B x d with d = softplus(dt), and y = state . C.
///
///     s     [state, head size, heads, slots]     ids   [sequences], the I32 slot that each starts from
///     x     [head size, heads, tokens, sequences]  dt    [heads, tokens, sequences]
///     A     [state or 1, heads]                  B, C  [state, groups, tokens, sequences]
///
/// The result is a vector: y, shaped like x, and then each sequence's final state.
GGML_API struct ggml_tensor* ggml_ssm_scan(struct ggml_context* ctx, struct ggml_tensor* s, struct ggml_tensor* x,
                                           struct ggml_tensor* dt, struct ggml_tensor* A, struct ggml_tensor* B,
                                           struct ggml_tensor* C, struct ggml_tensor* ids);
/// Linear attention with a decaying state. Inputs per token are [size, heads, tokens], and `state` holds a size x size
/// matrix per head and sequence. The result is [size * heads, tokens + size * sequences]: outputs, then final states.
GGML_API struct ggml_tensor* ggml_rwkv_wkv6(struct ggml_context* ctx, struct ggml_tensor* k, struct ggml_tensor* v,
                                            struct ggml_tensor* r, struct ggml_tensor* tf, struct ggml_tensor* td,
                                            struct ggml_tensor* state);
GGML_API struct ggml_tensor* ggml_rwkv_wkv7(struct ggml_context* ctx, struct ggml_tensor* r, struct ggml_tensor* w,
                                            struct ggml_tensor* k, struct ggml_tensor* v, struct ggml_tensor* a,
                                            struct ggml_tensor* b, struct ggml_tensor* state);
GGML_API struct ggml_tensor* ggml_gated_linear_attn(struct ggml_context* ctx, struct ggml_tensor* k,
                                                    struct ggml_tensor* v, struct ggml_tensor* q, struct ggml_tensor* g,
                                                    struct ggml_tensor* state, float scale);
/// The gated delta rule over `v` [size, heads, tokens, sequences], with log-decays `g` and rates `beta`. `state` is
/// [size * size * heads, snapshots, sequences]. The result holds the outputs, and then the states after each of the
/// last `snapshots` tokens.
GGML_API struct ggml_tensor* ggml_gated_delta_net(struct ggml_context* ctx, struct ggml_tensor* q,
                                                  struct ggml_tensor* k, struct ggml_tensor* v, struct ggml_tensor* g,
                                                  struct ggml_tensor* beta, struct ggml_tensor* state);

// ---- Hyper-connections ----------------------------------------------------------------------------------------------
// A residual that is `hc` streams wide, [n, hc, tokens], as in DeepSeek V4. All tensors are F32.

/// How the streams mix, [to, from, tokens]. The last hc * hc of each row of `mixes` [(2 + hc) * hc, tokens], times
/// scale[2] and plus `base`, go through a softmax along `to` and then `n_iter` rounds of Sinkhorn's normalisation.
GGML_API struct ggml_tensor* ggml_dsv4_hc_comb(struct ggml_context* ctx, struct ggml_tensor* mixes,
                                               struct ggml_tensor* scale, struct ggml_tensor* base, float eps,
                                               int32_t n_iter);
/// The sum of the streams `x`, each times its element of `weights` [hc, tokens]: [n, tokens].
GGML_API struct ggml_tensor* ggml_dsv4_hc_pre(struct ggml_context* ctx, struct ggml_tensor* x,
                                              struct ggml_tensor* weights);
/// The same with the weights scale * sigmoid(gate), where `gate` has the shape of `x`.
GGML_API struct ggml_tensor* ggml_dsv4_hc_pre_gated(struct ggml_context* ctx, struct ggml_tensor* x,
                                                    struct ggml_tensor* gate, float scale);
/// The streams `residual`, mixed by `comb` unless that is NULL, plus `x` [n, tokens] times `post` [hc, tokens].
GGML_API struct ggml_tensor* ggml_dsv4_hc_post(struct ggml_context* ctx, struct ggml_tensor* x,
                                               struct ggml_tensor* residual, struct ggml_tensor* post,
                                               struct ggml_tensor* comb);

// ---- Convolution, pooling and resampling ----------------------------------------------------------------------------
// `a` is the kernel and `b` the data. Along each axis s is the stride, p the zero padding on both sides and d the
// dilation; length n with kernel length k gives (n + 2p - d(k - 1) - 1) / s + 1.

/// Unfolds each patch into a row, taking only its shape from `a`. In two dimensions [w, h, in, batch] gives
/// [kw * kh * in, ow, oh, batch]; in one, [n, in, batch] gives [k * in, on, batch].
GGML_API struct ggml_tensor* ggml_im2col(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b, int s0,
                                         int s1, int p0, int p1, int d0, int d1, bool is_2D, enum ggml_type dst_type);
/// [w, h, depth, IC * batch] gives [kw * kh * kd * IC, ow, oh, od * batch].
GGML_API struct ggml_tensor* ggml_im2col_3d(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b,
                                            int64_t IC, int s0, int s1, int s2, int p0, int p1, int p2, int d0, int d1,
                                            int d2, enum ggml_type dst_type);
/// [k, in, out] over [n, in, batch] gives [on, out, batch].
GGML_API struct ggml_tensor* ggml_conv_1d(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b,
                                          int s0, int p0, int d0);
/// With padding k / 2.
GGML_API struct ggml_tensor* ggml_conv_1d_ph(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b,
                                             int s, int d);
/// Depthwise: each channel has its own filter, [k, 1, channels].
GGML_API struct ggml_tensor* ggml_conv_1d_dw(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b,
                                             int s0, int p0, int d0);
GGML_API struct ggml_tensor* ggml_conv_1d_dw_ph(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b,
                                                int s0, int d0);
/// [k, out, in] over [n, in] gives [(n - 1) s0 + k, out]. Needs p0 == 0 and d0 == 1.
GGML_API struct ggml_tensor* ggml_conv_transpose_1d(struct ggml_context* ctx, struct ggml_tensor* a,
                                                    struct ggml_tensor* b, int s0, int p0, int d0);
/// Adds up overlapping columns: `a` [k * oc, n] gives [(n - 1) * s0 + k - 2 * p0, oc]. After a product, that is a
/// transposed convolution.
GGML_API struct ggml_tensor* ggml_col2im_1d(struct ggml_context* ctx, struct ggml_tensor* a, int s0, int oc, int p0);
/// [kw, kh, in, out] over [w, h, in, batch] gives [ow, oh, out, batch]. A `_direct` form is one node; the others
/// are an im2col and a product.
GGML_API struct ggml_tensor* ggml_conv_2d(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b,
                                          int s0, int s1, int p0, int p1, int d0, int d1);
GGML_API struct ggml_tensor* ggml_conv_2d_direct(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b,
                                                 int s0, int s1, int p0, int p1, int d0, int d1);
/// With the kernel's size as stride, and no padding.
GGML_API struct ggml_tensor* ggml_conv_2d_sk_p0(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b);
/// With stride 1, and half the kernel's size as padding.
GGML_API struct ggml_tensor* ggml_conv_2d_s1_ph(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b);
/// Depthwise, with a kernel [kw, kh, 1, channels].
GGML_API struct ggml_tensor* ggml_conv_2d_dw(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b,
                                             int s0, int s1, int p0, int p1, int d0, int d1);
GGML_API struct ggml_tensor* ggml_conv_2d_dw_direct(struct ggml_context* ctx, struct ggml_tensor* a,
                                                    struct ggml_tensor* b, int stride0, int stride1, int pad0, int pad1,
                                                    int dilation0, int dilation1);
/// [kw, kh, out, in] over [w, h, in, batch] gives [(w - 1) stride + kw, (h - 1) stride + kh, out, batch].
GGML_API struct ggml_tensor* ggml_conv_transpose_2d_p0(struct ggml_context* ctx, struct ggml_tensor* a,
                                                       struct ggml_tensor* b, int stride);
/// [kw, kh, kd, in * out] over [w, h, depth, in * batch] gives [ow, oh, od, out * batch].
GGML_API struct ggml_tensor* ggml_conv_3d(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b,
                                          int64_t IC, int s0, int s1, int s2, int p0, int p1, int p2, int d0, int d1,
                                          int d2);
GGML_API struct ggml_tensor* ggml_conv_3d_direct(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b,
                                                 int s0, int s1, int s2, int p0, int p1, int p2, int d0, int d1, int d2,
                                                 int n_channels, int n_batch, int n_channels_out);

enum ggml_op_pool {
    GGML_OP_POOL_MAX,
    GGML_OP_POOL_AVG,
    GGML_OP_POOL_COUNT,
};

/// The greatest or mean of each window of k elements, along axis 0 or along axes 0 and 1.
GGML_API struct ggml_tensor* ggml_pool_1d(struct ggml_context* ctx, struct ggml_tensor* a, enum ggml_op_pool op, int k0,
                                          int s0, int p0);
GGML_API struct ggml_tensor* ggml_pool_2d(struct ggml_context* ctx, struct ggml_tensor* a, enum ggml_op_pool op, int k0,
                                          int k1, int s0, int s1, float p0, float p1);

enum ggml_scale_mode {
    GGML_SCALE_MODE_NEAREST = 0,
    GGML_SCALE_MODE_BILINEAR = 1,
    GGML_SCALE_MODE_BICUBIC = 2,
    GGML_SCALE_MODE_COUNT,
};

/// To be or-ed with a mode.
enum ggml_scale_flag {
    GGML_SCALE_FLAG_ALIGN_CORNERS = (1 << 8),
    GGML_SCALE_FLAG_ANTIALIAS = (1 << 9),
};

/// Resamples to the given shape. `mode` is a ggml_scale_mode with any ggml_scale_flag.
GGML_API struct ggml_tensor* ggml_interpolate(struct ggml_context* ctx, struct ggml_tensor* a, int64_t ne0, int64_t ne1,
                                              int64_t ne2, int64_t ne3, uint32_t mode);
GGML_DEPRECATED(GGML_API struct ggml_tensor* ggml_upscale_ext(struct ggml_context* ctx, struct ggml_tensor* a, int ne0,
                                                              int ne1, int ne2, int ne3, enum ggml_scale_mode mode),
                "replaced by ggml_interpolate");
/// Enlarges axes 0 and 1 by a whole factor.
GGML_API struct ggml_tensor* ggml_upscale(struct ggml_context* ctx, struct ggml_tensor* a, int scale_factor,
                                          enum ggml_scale_mode mode);
/// Cuts [channels, width, height] into square windows [channels, w, w, count], padding with zeros.
GGML_API struct ggml_tensor* ggml_win_part(struct ggml_context* ctx, struct ggml_tensor* a, int w);
/// Joins such windows into [channels, w0, h0].
GGML_API struct ggml_tensor* ggml_win_unpart(struct ggml_context* ctx, struct ggml_tensor* a, int w0, int h0, int w);

// ---- The caller's own operations ------------------------------------------------------------------------------------
// The function runs on the host, once for each part `ith` of `nth`, perhaps on several threads at once. `n_tasks`
// is the most parts that it can be split into.

/// As many parts as there are threads.
#define GGML_N_TASKS_MAX (-1)

typedef void (*ggml_custom1_op_t)(struct ggml_tensor* dst, const struct ggml_tensor* a, int ith, int nth,
                                  void* userdata);
typedef void (*ggml_custom2_op_t)(struct ggml_tensor* dst, const struct ggml_tensor* a, const struct ggml_tensor* b,
                                  int ith, int nth, void* userdata);
typedef void (*ggml_custom3_op_t)(struct ggml_tensor* dst, const struct ggml_tensor* a, const struct ggml_tensor* b,
                                  const struct ggml_tensor* c, int ith, int nth, void* userdata);
typedef void (*ggml_custom_op_t)(struct ggml_tensor* dst, int ith, int nth, void* userdata);

/// The result is like `a`.
GGML_API struct ggml_tensor* ggml_map_custom1(struct ggml_context* ctx, struct ggml_tensor* a, ggml_custom1_op_t fun,
                                              int n_tasks, void* userdata);
GGML_API struct ggml_tensor* ggml_map_custom1_inplace(struct ggml_context* ctx, struct ggml_tensor* a,
                                                      ggml_custom1_op_t fun, int n_tasks, void* userdata);
GGML_API struct ggml_tensor* ggml_map_custom2(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b,
                                              ggml_custom2_op_t fun, int n_tasks, void* userdata);
GGML_API struct ggml_tensor* ggml_map_custom2_inplace(struct ggml_context* ctx, struct ggml_tensor* a,
                                                      struct ggml_tensor* b, ggml_custom2_op_t fun, int n_tasks,
                                                      void* userdata);
GGML_API struct ggml_tensor* ggml_map_custom3(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b,
                                              struct ggml_tensor* c, ggml_custom3_op_t fun, int n_tasks,
                                              void* userdata);
GGML_API struct ggml_tensor* ggml_map_custom3_inplace(struct ggml_context* ctx, struct ggml_tensor* a,
                                                      struct ggml_tensor* b, struct ggml_tensor* c,
                                                      ggml_custom3_op_t fun, int n_tasks, void* userdata);
/// The function finds `args` in `dst->src`.
GGML_API struct ggml_tensor* ggml_custom_4d(struct ggml_context* ctx, enum ggml_type type, int64_t ne0, int64_t ne1,
                                            int64_t ne2, int64_t ne3, struct ggml_tensor** args, int n_args,
                                            ggml_custom_op_t fun, int n_tasks, void* userdata);
/// The function finds `a` and then `args` in `dst->src`.
GGML_API struct ggml_tensor* ggml_custom_inplace(struct ggml_context* ctx, struct ggml_tensor* a,
                                                 struct ggml_tensor** args, int n_args, ggml_custom_op_t fun,
                                                 int n_tasks, void* userdata);

/// A view of `a` that takes `us` microseconds to compute, for tests of scheduling.
GGML_API struct ggml_tensor* ggml_sleep(struct ggml_context* ctx, struct ggml_tensor* a, int32_t us);

// ---- Graphs ---------------------------------------------------------------------------------------------------------

/// Room for GGML_DEFAULT_GRAPH_SIZE nodes and as many leaves.
GGML_API struct ggml_cgraph* ggml_new_graph(struct ggml_context* ctx);
GGML_API struct ggml_cgraph* ggml_new_graph_custom(struct ggml_context* ctx, size_t size, bool grads);
/// Bytes of pool that such a graph takes.
GGML_API size_t ggml_graph_overhead(void);
GGML_API size_t ggml_graph_overhead_custom(size_t size, bool grads);

/// Appends whatever `tensor` depends on that the graph lacks, sources first, and then `tensor`. Tensors without a
/// name are called node_N or leaf_N.
GGML_API void ggml_build_forward_expand(struct ggml_cgraph* cgraph, struct ggml_tensor* tensor);
/// Appends all the tensors, but marks only number `idx`, which it returns, to be computed. The graph thus keeps
/// its form whichever is chosen.
GGML_API struct ggml_tensor* ggml_build_forward_select(struct ggml_cgraph* cgraph, struct ggml_tensor** tensors,
                                                       int n_tensors, int idx);
/// Only fixes the order: what this appends is computed if something that is computed later needs it.
GGML_API void ggml_build_forward_order(struct ggml_cgraph* cgraph, struct ggml_tensor* tensor);
/// Appends one node, without its sources.
GGML_API void ggml_graph_add_node(struct ggml_cgraph* cgraph, struct ggml_tensor* tensor);
GGML_API void ggml_graph_clear(struct ggml_cgraph* cgraph);
/// Copies the lists of nodes and leaves; the tensors are shared.
GGML_API void ggml_graph_cpy(struct ggml_cgraph* src, struct ggml_cgraph* dst);
GGML_API struct ggml_cgraph* ggml_graph_dup(struct ggml_context* ctx, struct ggml_cgraph* cgraph, bool force_grads);

/// The most nodes that the graph can hold.
GGML_API int ggml_graph_size(struct ggml_cgraph* cgraph);
GGML_API int ggml_graph_n_nodes(struct ggml_cgraph* cgraph);
GGML_API struct ggml_tensor** ggml_graph_nodes(struct ggml_cgraph* cgraph);
/// A negative `i` counts from the end.
GGML_API struct ggml_tensor* ggml_graph_node(struct ggml_cgraph* cgraph, int i);
/// The first leaf, or else node, with this name; or NULL.
GGML_API struct ggml_tensor* ggml_graph_get_tensor(const struct ggml_cgraph* cgraph, const char* name);

/// Lists nodes and leaves in the log.
GGML_API void ggml_graph_print(const struct ggml_cgraph* cgraph);
/// Draws `gb` for Graphviz. If `cgraph` is not NULL, the nodes that it lacks are dashed.
GGML_API void ggml_graph_dump_dot(const struct ggml_cgraph* gb, const struct ggml_cgraph* cgraph, const char* filename);

// ---- Thread pools ---------------------------------------------------------------------------------------------------

enum ggml_sched_priority {
    GGML_SCHED_PRIO_LOW = -1,
    GGML_SCHED_PRIO_NORMAL,
    GGML_SCHED_PRIO_MEDIUM,
    GGML_SCHED_PRIO_HIGH,
    GGML_SCHED_PRIO_REALTIME,
};

/// See ggml_threadpool_new() in ggml-cpu.h.
struct ggml_threadpool_params {
    bool cpumask[GGML_MAX_N_THREADS];  ///< where workers may run; all false for anywhere
    int n_threads;
    enum ggml_sched_priority prio;  ///< ignored: workers inherit the process's priority
    uint32_t poll;                  ///< ignored: workers spin briefly, then sleep
    bool strict_cpu;                ///< give each worker one CPU of the mask
    bool paused;                    ///< ignored: workers start when first needed
};

struct ggml_threadpool;
typedef struct ggml_threadpool* ggml_threadpool_t;

GGML_API struct ggml_threadpool_params ggml_threadpool_params_default(int n_threads);
GGML_API void ggml_threadpool_params_init(struct ggml_threadpool_params* p, int n_threads);
/// Equal in all but `paused`.
GGML_API bool ggml_threadpool_params_match(const struct ggml_threadpool_params* p0,
                                           const struct ggml_threadpool_params* p1);

// ---- Training -------------------------------------------------------------------------------------------------------
// See docs/training.md, and ggml-opt.h for whole training loops.

/// Adds the nodes that compute the gradient of the sum of the graph's losses with respect to its parameters. The graph
/// must have been made with room for gradients. `grad_accs` is NULL or has an entry for each node: NULL, or an F32
/// tensor that the node's gradient is added to. A loss without one gets one from `ctx`.
GGML_API void ggml_build_backward_expand(struct ggml_context* ctx, struct ggml_cgraph* cgraph,
                                         struct ggml_tensor** grad_accs);
/// Sets each loss's accumulator to 1, and the others and AdamW's moments to 0. Accepts NULL.
GGML_API void ggml_graph_reset(struct ggml_cgraph* cgraph);
/// These two give NULL for a node that has none.
GGML_API struct ggml_tensor* ggml_graph_get_grad(const struct ggml_cgraph* cgraph, const struct ggml_tensor* node);
GGML_API struct ggml_tensor* ggml_graph_get_grad_acc(const struct ggml_cgraph* cgraph, const struct ggml_tensor* node);

// In the backward ops, `a` is the gradient of the forward op's result and `b` that op's input, unless noted.

GGML_API struct ggml_tensor* ggml_silu_back(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b);
GGML_API struct ggml_tensor* ggml_sigmoid_back(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b);
GGML_API struct ggml_tensor* ggml_rms_norm_back(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b,
                                                float eps);
/// `b` is the softmax's result.
GGML_API struct ggml_tensor* ggml_soft_max_ext_back(struct ggml_context* ctx, struct ggml_tensor* a,
                                                    struct ggml_tensor* b, float scale, float max_bias);
GGML_API struct ggml_tensor* ggml_soft_max_ext_back_inplace(struct ggml_context* ctx, struct ggml_tensor* a,
                                                            struct ggml_tensor* b, float scale, float max_bias);
/// `b` is the indices, and `c` has the table's shape.
GGML_API struct ggml_tensor* ggml_get_rows_back(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b,
                                                struct ggml_tensor* c);
/// `b` is the kernel, and `ne` the image's shape.
GGML_API struct ggml_tensor* ggml_im2col_back(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* b,
                                              int64_t* ne, int s0, int s1, int p0, int p1, int d0, int d1, bool is_2D);
GGML_API struct ggml_tensor* ggml_pool_2d_back(struct ggml_context* ctx, struct ggml_tensor* a, struct ggml_tensor* af,
                                               enum ggml_op_pool op, int k0, int k1, int s0, int s1, float p0,
                                               float p1);
/// Always fails, as in ggml. ggml_build_backward_expand gives the gradient of ggml_flash_attn_ext.
GGML_API struct ggml_tensor* ggml_flash_attn_back(struct ggml_context* ctx, struct ggml_tensor* q,
                                                  struct ggml_tensor* k, struct ggml_tensor* v, struct ggml_tensor* d,
                                                  bool masked);
/// `b` is the logits, and `c` the labels.
GGML_API struct ggml_tensor* ggml_cross_entropy_loss_back(struct ggml_context* ctx, struct ggml_tensor* a,
                                                          struct ggml_tensor* b, struct ggml_tensor* c);
/// Changes `a`, `m` and `v` in place. The F32 parameters are the rate, beta1, beta2, epsilon, the weight decay,
/// 1 / (1 - beta1^step) and 1 / (1 - beta2^step).
GGML_API struct ggml_tensor* ggml_opt_step_adamw(struct ggml_context* ctx, struct ggml_tensor* a,
                                                 struct ggml_tensor* grad, struct ggml_tensor* m, struct ggml_tensor* v,
                                                 struct ggml_tensor* adamw_params);
/// Changes `a` in place. The F32 parameters are the rate and the weight decay.
GGML_API struct ggml_tensor* ggml_opt_step_sgd(struct ggml_context* ctx, struct ggml_tensor* a,
                                               struct ggml_tensor* grad, struct ggml_tensor* sgd_params);

#ifdef __cplusplus
}
#endif
