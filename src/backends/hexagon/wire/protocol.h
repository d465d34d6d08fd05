#pragma once

#include <cstdint>

// What the host and the DSP say to each other. This folder is compiled for both, so it has no pointers, no 64-bit
// fields and no use for a standard library.
namespace tenon::hexagon::wire {

/// Changes whenever anything in this folder does, since the DSP's library is deployed by hand.
inline constexpr uint32_t version = 1;

enum class Element : uint32_t { f32, f16, bf16, i32, i64, q4_0, q8_0, q6_k, count };

struct Tensor {
    Element element;
    uint32_t shape[4];
    uint32_t strides[4];
    uint32_t buffer;
    uint32_t offset;

    uint32_t rows() const { return shape[1] * shape[2] * shape[3]; }
    uint32_t elements() const { return shape[0] * rows(); }
    bool quantized() const { return element >= Element::q4_0; }
};

/// Vector loads run past the last block of a quantised tensor. Its buffer must go on for this many bytes.
inline constexpr uint32_t overread = 512;

struct Buffer {
    /// The shared memory's file descriptor on the host, which is also its name on the DSP.
    int32_t descriptor;
    uint32_t size;
};

/// In place of a descriptor: the constants at the end of the message.
inline constexpr int32_t own_constants = -1;

/// Those without a comment mean what their namesakes in ir/ops/ do, and take the same inputs.
enum class Code : uint32_t {
    copy,
    repeat,
    get_rows,
    set_rows,
    add,
    sub,
    mul,
    div,
    scale,
    unary,
    /// function(input 0) * input 1.
    gated,
    norm,
    rms_norm,
    l2_norm,
    sum_rows,
    mul_mat,
    soft_max,
    flash_attention,
    /// Inputs: x, positions, each pair's frequency, the coordinate that each pair follows, and perhaps factors.
    rope,
    ssm_conv,
    gated_delta_net,
    /// A constant.
    fill,
    /// Zeros if the run's position is 0; otherwise nothing.
    restart,
    /// Element i of a row of integers becomes the run's token or position, or 0, plus i times a stride.
    indices,
    /// 0 in the cells that the run's position attends to, and minus infinity in the others.
    mask,
    count,
};

enum class Function : uint32_t { negate, square, sqrt, exp, tanh, sigmoid, softplus, relu, gelu, silu, count };

enum class Source : uint32_t { token, position, zero, count };

struct Affine {
    float scale;
    float bias;
};

struct Scores {
    float scale;
    float softcap;
};

struct Pairs {
    /// Otherwise a pair has an element in each half of the rotated part.
    uint32_t adjacent;
    float magnitude;
};

struct Indices {
    Source source;
    uint32_t stride;
};

union Parameters {
    Affine affine;
    Scores scores;
    Pairs pairs;
    Indices indices;
    Function function;
    float epsilon;
    float value;
    /// How many cells are visible, the position's own included.
    uint32_t window;
};

inline constexpr int max_inputs = 6;
inline constexpr uint32_t none = ~0U;

struct Op {
    Code code;
    Parameters parameters;
    uint32_t output;
    uint32_t inputs[max_inputs];
};

enum class Verb : uint32_t { start, load, run, unload };

/// The start of every message. After a `load` come the three tables and the constants, in the order of their counts.
struct Request {
    uint32_t version;
    Verb verb;
    /// A number of the host's choosing.
    uint32_t program;

    /// For `start`. 0 asks for one for each vector unit.
    uint32_t threads;

    uint32_t token;
    uint32_t position;

    uint32_t buffers;
    uint32_t tensors;
    uint32_t ops;
    uint32_t constant_bytes;
};

enum class Fault : uint32_t {
    ok,
    wrong_version,
    bad_message,
    no_memory,
    no_threads,
    no_program,
    bad_buffer,
    bad_tensor,
    bad_op,
    bad_index,
};

/// The acknowledgement.
struct Reply {
    Fault fault;
    /// The buffer, tensor or op at fault. After a `start`, how many threads there are.
    uint32_t subject;
};

}  // namespace tenon::hexagon::wire
