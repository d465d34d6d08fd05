#pragma once

#include <ggml-backend.h>

#include <memory>
#include <type_traits>

namespace tenon::r {

struct Kind {
    const char* r_class;
    /// For messages: "a context".
    const char* noun;
};

/// What an R handle points to. Handles and other objects share it, so it outlasts an explicit free as an empty shell.
/// Each subclass that R can hold has a `static constexpr Kind kind`.
class Object : public std::enable_shared_from_this<Object> {
public:
    Object() = default;
    Object(const Object&) = delete;
    Object& operator=(const Object&) = delete;
    virtual ~Object() = default;

    /// Null, or why it can no longer be used, worded to follow its name.
    virtual const char* problem() const { return freed_ ? "has been freed" : nullptr; }

    void free() {
        if (!freed_) release();
        freed_ = true;
    }

protected:
    virtual void release() {}

private:
    bool freed_ = false;
};

template <class T>
std::shared_ptr<T> share(T& object) {
    return std::static_pointer_cast<T>(object.shared_from_this());
}

/// An argument that need not be usable any more. Null for a handle that was saved and restored.
template <class T>
struct Spent {
    T* object;
};

template <class T>
void free_object(Spent<T> handle) {
    if (handle.object != nullptr) handle.object->free();
}

/// A device or registry entry, which lives as long as the process.
template <class Pointer>
struct Permanent : Object {
    static constexpr Kind kind = std::is_same_v<Pointer, ggml_backend_dev_t> ? Kind{"ggml_backend_dev", "a device"}
                                 : std::is_same_v<Pointer, ggml_backend_reg_t>
                                     ? Kind{"ggml_backend_reg", "a registry entry"}
                                     : Kind{"ggml_backend_buft", "a buffer type"};

    explicit Permanent(Pointer target) : pointer(target) {}
    Pointer get() const { return pointer; }

    Pointer pointer;
};

}  // namespace tenon::r
