#pragma once

#include <array>
#include <type_traits>

#include "ggml-backend.h"

// The private structs of ggml that a plug-in was compiled against. Each is a row of pointers, whose places depend on
// the release. Only those that Tenon calls are named.
namespace tenon::abi::plugins {

/// The `api_version` that a plug-in for the client's release has.
int api_version();

struct RegistryInterface {
    explicit RegistryInterface(const void* reg);

    int version;
    const char* (*name)(ggml_backend_reg_t);
    size_t (*device_count)(ggml_backend_reg_t);
    ggml_backend_dev_t (*device)(ggml_backend_reg_t, size_t index);
    /// May be null.
    void* (*find_function)(ggml_backend_reg_t, const char* name);
};

struct DeviceInterface {
    explicit DeviceInterface(const void* device);

    const char* (*name)(ggml_backend_dev_t);
    const char* (*description)(ggml_backend_dev_t);
    void (*memory)(ggml_backend_dev_t, size_t* free, size_t* total);
    enum ggml_backend_dev_type (*type)(ggml_backend_dev_t);
    void (*properties)(ggml_backend_dev_t, ggml_backend_dev_props*);
    ggml_backend_t (*open)(ggml_backend_dev_t, const char* parameters);
    ggml_backend_buffer_type_t (*buffer_type)(ggml_backend_dev_t);
    /// May be null.
    ggml_backend_buffer_type_t (*host_buffer_type)(ggml_backend_dev_t);
    bool (*supports_op)(ggml_backend_dev_t, const ggml_tensor*);
    bool (*supports_buffer_type)(ggml_backend_dev_t, ggml_backend_buffer_type_t);
    /// May be null.
    bool (*wants_op)(ggml_backend_dev_t, const ggml_tensor*);
    ggml_backend_reg_t reg;
};

struct BackendInterface {
    explicit BackendInterface(const void* backend);

    ggml_guid_t guid;
    void (*free)(ggml_backend_t);
    /// Null if it queues nothing.
    void (*synchronize)(ggml_backend_t);
    ggml_status (*compute)(ggml_backend_t, ggml_cgraph*);
    ggml_backend_dev_t device;
};

struct BufferTypeInterface {
    BufferTypeInterface() = default;
    explicit BufferTypeInterface(const void* type);

    using Row = std::array<void*, 10>;
    /// As a plug-in expects to find it.
    Row laid_out() const;

    const char* (*name)(ggml_backend_buffer_type_t) = nullptr;
    ggml_backend_buffer_t (*allocate)(ggml_backend_buffer_type_t, size_t bytes) = nullptr;
    size_t (*alignment)(ggml_backend_buffer_type_t) = nullptr;
    /// These three may be null.
    size_t (*max_size)(ggml_backend_buffer_type_t) = nullptr;
    size_t (*bytes_for)(ggml_backend_buffer_type_t, const ggml_tensor*) = nullptr;
    bool (*is_host)(ggml_backend_buffer_type_t) = nullptr;
    ggml_backend_dev_t device = nullptr;
};

/// What a plug-in finds at the start of every buffer: its functions, and then four fields.
class BufferHead {
public:
    /// The longest table of functions in any release.
    struct Functions {
        void* pointers[14];
    };

    /// `type` is as plug-ins know it.
    BufferHead(ggml_backend_buffer_type_t type, size_t bytes);

    void set_functions(const Functions& functions);
    void set_context(void* context);
    void set_usage(ggml_backend_buffer_usage usage);
    size_t size() const;

private:
    std::array<void*, std::extent_v<decltype(Functions::pointers)> + 4> row_{};
};

struct BufferInterface {
    explicit BufferInterface(const BufferHead& buffer);

    /// May be null.
    void (*free)(ggml_backend_buffer_t);
    void* (*base)(ggml_backend_buffer_t);
    /// These two may be null.
    ggml_status (*prepare)(ggml_backend_buffer_t, ggml_tensor*);
    void (*fill)(ggml_backend_buffer_t, ggml_tensor*, uint8_t value, size_t offset, size_t bytes);
    void (*write)(ggml_backend_buffer_t, ggml_tensor*, const void* source, size_t offset, size_t bytes);
    void (*read)(ggml_backend_buffer_t, const ggml_tensor*, void* destination, size_t offset, size_t bytes);
    /// May be null, and may decline.
    bool (*copy)(ggml_backend_buffer_t, const ggml_tensor* source, ggml_tensor* destination);
    void (*clear)(ggml_backend_buffer_t, uint8_t value);
    /// May be null.
    void (*reset)(ggml_backend_buffer_t);
};

}  // namespace tenon::abi::plugins
