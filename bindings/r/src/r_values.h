#pragma once

#include <cpp11/as.hpp>
#include <cpp11/sexp.hpp>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "object.h"

// Reading and making R's values.
namespace tenon::r {

using Value = cpp11::sexp;
using Bytes = std::span<const uint8_t>;

/// A numeric or logical vector as doubles, none of them NA.
struct Numbers : std::span<const double> {
    Value keeper;
};

/// A value from the user. The accessors throw, naming it, if it is not what they want.
struct Argument {
    SEXP value;
    std::string_view name;

    /// Not NaN.
    double number() const;
    /// Truncated, as R does with lengths and indices.
    int64_t whole(double least, double most) const;
    bool flag() const;
    /// In UTF-8, valid until the call returns.
    const char* text() const;
    std::vector<const char*> texts() const;
    Numbers numbers() const;
    Bytes bytes() const;
    /// From a number or a name.
    ggml_type type() const;
    /// The elements of a list, or else the value alone.
    std::vector<Argument> elements() const;

    template <class T>
    Spent<T> spent() const {
        Object* const held = handle(T::kind);
        T* const typed = dynamic_cast<T*>(held);
        if (typed == nullptr && held != nullptr) refuse(T::kind.noun);
        return {typed};
    }

    template <class T>
    T& object() const {
        T* const typed = spent<T>().object;
        require_usable(typed);
        return *typed;
    }

    [[noreturn]] void refuse(std::string_view wanted) const;

private:
    Object* handle(const Kind& kind) const;
    void require_usable(const Object* object) const;
};

Value new_handle(std::shared_ptr<Object> object, const Kind& kind);

Value new_vector(SEXPTYPE type, size_t length);

struct Field {
    const char* name;
    Value value;
};

/// A named list.
Value new_record(const std::vector<Field>& fields);

}  // namespace tenon::r
