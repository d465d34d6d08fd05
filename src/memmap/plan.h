#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tenon::memmap {

/// Addresses or steps, without `end`.
struct Range {
    uint64_t begin = 0;
    uint64_t end = 0;

    uint64_t size() const { return end - begin; }
    bool contains(uint64_t value) const { return begin <= value && value < end; }
};

enum class Storage { client, input, output, transient, fused, unallocated, scratch };
inline constexpr std::string_view storage_names[] = {"client", "input",       "output", "transient",
                                                     "fused",  "unallocated", "scratch"};

/// A row of the file, or a kernel's scratch. Its text is `printable`.
struct Tensor {
    std::string name;
    std::string op;  ///< empty for a leaf
    std::string type;
    std::string shape;
    Storage storage = Storage::transient;
    std::optional<size_t> buffer;
    std::optional<size_t> source;  ///< whose bytes a view shows; never a view itself
    std::optional<uint64_t> step;  ///< nothing for a leaf
    Range bytes;
    Range used;  ///< the steps from first use to last
};

/// What a buffer mostly holds, in the order in which buffers are shown.
enum class Role { compute, cache, weights, client };
inline constexpr std::string_view role_names[] = {"compute", "KV cache", "weights", "client memory"};

/// From `step` until the next level, `bytes` are alive.
struct Level {
    uint64_t step;
    uint64_t bytes;
};

struct Usage {
    uint64_t extent = 0;  ///< the end of the highest tensor; the file does not give a buffer's own size
    std::vector<Level> curve;
    Level peak = {0, 0};
    std::vector<size_t> at_peak;  ///< tensors, largest first
    std::vector<Range> gaps;      ///< what is free at the peak, below `extent`
};

struct Layer {
    std::optional<uint32_t> number;  ///< nothing for the tensors that are in no layer
    std::vector<size_t> tensors;
    uint64_t bytes = 0;
};

struct Buffer {
    std::string name;
    std::vector<size_t> tensors;  ///< without the views
    std::vector<size_t> views;
    Role role = Role::compute;
    Usage usage;
    std::vector<Layer> layers;  ///< for weights and caches
};

/// One exported graph.
struct Plan {
    std::string name;
    std::vector<Tensor> tensors;
    std::vector<Buffer> buffers;
    size_t rows = 0;        ///< the tensors that the file lists; scratch follows them
    size_t leaves = 0;      ///< the rows before step 0
    uint64_t steps = 0;     ///< up to the end of the last lifetime
    bool inferred = false;  ///< the file gives no lifetimes, so every row is a step
    uint64_t runs = 0;      ///< how often it ran, if that is known
    std::vector<std::string> warnings;

    /// The steps during which a tensor's bytes are taken. The client's are taken whether it uses them or not.
    Range lifetime(const Tensor& tensor) const {
        return tensor.storage == Storage::client ? Range{0, steps} : tensor.used;
    }
};

/// Reads the rows of an exported CSV file. Errors give `name` and the line.
Plan read_plan(std::string_view text, std::string_view name);

/// Works out what the rows leave unsaid: missing lifetimes, and each buffer's role, usage and layers.
void analyse(Plan& plan);

}  // namespace tenon::memmap
