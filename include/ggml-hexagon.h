// Qualcomm's Hexagon DSP, as the device HTP0. docs/hexagon.md says more.
#pragma once

#include "ggml-backend.h"
#include "ggml.h"

#ifdef __cplusplus
extern "C" {
#endif

/// NULL, with a logged reason, if there is no DSP or it does not start.
GGML_BACKEND_API ggml_backend_t ggml_backend_hexagon_init(void);
GGML_BACKEND_API bool ggml_backend_is_hexagon(ggml_backend_t backend);
/// NULL if there is no DSP.
GGML_BACKEND_API ggml_backend_reg_t ggml_backend_hexagon_reg(void);

// ---- A whole forward pass on the DSP --------------------------------------------------------------------------------
// These serve llama-family graphs as well as Qwen3.5's. Each returns 0, or logs a reason and returns a negative number.

/// Compiles and steps a small model, and checks its logits. What `backend` has compiled stays as it is.
GGML_BACKEND_API int ggml_backend_hexagon_qwen35_selftest(ggml_backend_t backend);

/// Sends the DSP a graph for one token, in place of any earlier one; on failure the earlier one stays. A NULL
/// `logits_tensor` means the last node. Only weights need memory. Leaves in HTP0's buffers are used where they are, and
/// others are copied, so the graph, its contexts and its buffers may be freed afterwards.
GGML_BACKEND_API int ggml_backend_hexagon_qwen35_compile(ggml_backend_t backend, struct ggml_cgraph* cgraph,
                                                         struct ggml_tensor* logits_tensor);

/// Runs one token, with one message. Position 0 clears the KV cache and the recurrent state.
GGML_BACKEND_API int ggml_backend_hexagon_qwen35_step(ggml_backend_t backend, uint32_t input_token_id, int32_t position,
                                                      float* logits_out, size_t n_logits);

#ifdef __cplusplus
}
#endif
