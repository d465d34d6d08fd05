// Owning pointers for C++.
#pragma once

#ifndef __cplusplus
#error "ggml-cpp.h needs C++; from C, include ggml.h"
#endif

#include <memory>

#include "ggml-alloc.h"
#include "ggml-backend.h"
#include "ggml.h"
#include "gguf.h"

// Declares NAME_deleter, and NAME_ptr as a std::unique_ptr that uses it.
#define GGML_OWNING_POINTER_(name, release)                             \
    struct name##_deleter {                                             \
        void operator()(struct name* object) const { release(object); } \
    };                                                                  \
    using name##_ptr = std::unique_ptr<struct name, name##_deleter>

GGML_OWNING_POINTER_(ggml_context, ggml_free);
GGML_OWNING_POINTER_(gguf_context, gguf_free);
GGML_OWNING_POINTER_(ggml_gallocr, ggml_gallocr_free);
GGML_OWNING_POINTER_(ggml_backend, ggml_backend_free);
GGML_OWNING_POINTER_(ggml_backend_buffer, ggml_backend_buffer_free);
GGML_OWNING_POINTER_(ggml_backend_event, ggml_backend_event_free);
GGML_OWNING_POINTER_(ggml_backend_sched, ggml_backend_sched_free);

#undef GGML_OWNING_POINTER_
