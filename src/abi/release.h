#pragma once

#include "base/ggml_release.h"
#include "ggml.h"

// How the ggml releases that we serve differ; docs/compatibility.md has the table.

/// The release that this process's client was built for. `tenon exec` sets it while loading the library.
extern "C" __attribute__((visibility("default"))) tenon::GgmlRelease tenon_client_release;

namespace tenon::abi {

inline bool client_is_before(GgmlRelease release) {
    return tenon_client_release < release;
}

/// For a function whose signature or structs were different before `release`. Throws if the client is older.
void require_client_since(GgmlRelease release, const char* function);

// Clients read and write a tensor's `op`, so it holds the client's number. 0.9.8 inserted GATED_DELTA_NET, which
// moved the ops after it; those before it have one number throughout.

inline ggml_op op_from_client(ggml_op op) {
    return op >= GGML_OP_GATED_DELTA_NET && client_is_before({0, 9, 8}) ? static_cast<ggml_op>(op + 1) : op;
}

inline ggml_op op_of(const ggml_tensor& tensor) {
    return op_from_client(tensor.op);
}

inline void set_op(ggml_tensor& tensor, ggml_op op) {
    tensor.op = op > GGML_OP_GATED_DELTA_NET && client_is_before({0, 9, 8}) ? static_cast<ggml_op>(op - 1) : op;
}

}  // namespace tenon::abi
