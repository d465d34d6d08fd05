// What clients import but Tenon does not do: the meta device. See docs/compatibility.md.

#include "abi/boundary.h"
#include "ggml-backend.h"

using namespace tenon;
using namespace tenon::abi;

const char* ggml_backend_meta_split_axis_name(ggml_backend_meta_split_axis /*split_axis*/) {
    return guard([]() -> const char* { fail("the meta device is not supported by Tenon"); });
}

ggml_backend_dev_t ggml_backend_meta_device(ggml_backend_dev_t* /*devs*/, size_t /*n_devs*/,
                                            ggml_backend_meta_get_split_state_t /*get_split_state*/,
                                            void* /*get_split_state_ud*/) {
    return guard([]() -> ggml_backend_dev_t {
        fail("the meta device, which splits tensors among devices, is not supported by Tenon. Split by layers.");
    });
}

// This is in no public header. ggml-python looks it up when it is imported, so only its name matters.
extern "C" {

__attribute__((visibility("default"))) void* ggml_backend_multi_buffer_alloc_buffer() {
    return guard([]() -> void* { fail("ggml_backend_multi_buffer_alloc_buffer is not supported by Tenon"); });
}

}  // extern "C"
