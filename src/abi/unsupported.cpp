// What clients import but Tenon does not do. See docs/compatibility.md.

#include "abi/boundary.h"

using namespace tenon;
using namespace tenon::abi;

// This is in no public header. ggml-python looks it up when it is imported, so only its name matters.
extern "C" {

__attribute__((visibility("default"))) void* ggml_backend_multi_buffer_alloc_buffer() {
    return guard([]() -> void* { fail("ggml_backend_multi_buffer_alloc_buffer is not supported by Tenon"); });
}

}  // extern "C"
