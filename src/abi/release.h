#pragma once

#include <array>

#include "ggml.h"
#include "releases/table.h"

// The release that this copy of the library is serving.

/// Each library has a default, from default_client.cpp. `tenon exec` overwrites that before any code runs.
extern "C" __attribute__((visibility("default"))) tenon::releases::Client tenon_client;

namespace tenon::abi {

/// From this op on, no release of ggml has them.
inline constexpr ggml_op first_own_op = GGML_OP_UNARY_BACK;

/// The rows of the table up to the client's, taken together.
struct Dialect {
    explicit Dialect(int rows);

    unsigned changes = 0;
    /// Clients read and write a tensor's `op`, so it holds their number, and not that of include/ggml.h. The ops that
    /// their release lacks come last.
    std::array<ggml_op, GGML_OP_COUNT> op_of_number{};
    std::array<ggml_op, GGML_OP_COUNT> number_of_op{};
};

inline const Dialect& dialect() {
    static const Dialect clients(tenon_client.rows);
    return clients;
}

inline bool client_has(releases::Change change) {
    return (dialect().changes & change) != 0;
}

/// For a function that cannot be called as it was before the change. Throws if the client is older.
void require_client_has(releases::Change change, const char* function);

/// A number that is no op stays as it is.
inline ggml_op op_from_client(ggml_op number) {
    return static_cast<unsigned>(number) < GGML_OP_COUNT ? dialect().op_of_number[number] : number;
}

inline ggml_op op_of(const ggml_tensor& tensor) {
    return op_from_client(tensor.op);
}

inline void set_op(ggml_tensor& tensor, ggml_op op) {
    tensor.op = dialect().number_of_op[op];
}

/// The client's GGML_MAX_NAME.
inline size_t max_name() {
    return tenon_client.max_name;
}

/// From the first context on, tensors exist whose layout cannot change.
void fix_tensor_layout();

}  // namespace tenon::abi
