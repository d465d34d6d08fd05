#pragma once

#include <array>
#include <limits>
#include <optional>
#include <tuple>

#include "training.h"

// Calls a C++ function with R's values. How each is converted follows from the function's signature.
namespace tenon::r {

/// The class whose `get()` gives a library pointer of this type.
template <class Pointer>
struct Owner {
    using Type = Permanent<Pointer>;
};
#define TENON_OWNER(Pointer, Class) \
    template <>                     \
    struct Owner<Pointer> {         \
        using Type = Class;         \
    }
TENON_OWNER(ggml_context*, Context);
TENON_OWNER(ggml_tensor*, Tensor);
TENON_OWNER(ggml_cgraph*, Graph);
TENON_OWNER(ggml_backend_t, Backend);
TENON_OWNER(ggml_backend_buffer_t, Buffer);
TENON_OWNER(ggml_backend_event_t, Event);
TENON_OWNER(ggml_gallocr_t, Allocator);
TENON_OWNER(ggml_backend_sched_t, Scheduler);
TENON_OWNER(ggml_opt_dataset_t, Dataset);
TENON_OWNER(ggml_opt_result_t, TrainingResult);
TENON_OWNER(ggml_opt_context_t, Optimizer);
#undef TENON_OWNER

template <class Pointer>
using OwnerOf = typename Owner<std::remove_const_t<std::remove_pointer_t<Pointer>>*>::Type;

template <class T, template <class...> class Template>
inline constexpr bool is_a = false;
template <template <class...> class Template, class... Parameters>
inline constexpr bool is_a<Template<Parameters...>, Template> = true;

/// The arguments of one call, taken in order.
class Arguments {
public:
    /// `names` is as "ctx a mask?", where the mark allows NULL.
    Arguments(SEXP values, std::string_view names) : values_(values), names_(names) {}

    /// A reference for an Object, and otherwise a value.
    template <class Parameter>
    decltype(auto) take() {
        using T = std::remove_cvref_t<Parameter>;
        if constexpr (std::is_base_of_v<Object, T>) {
            return next().object<T>();
        } else {
            return convert<T>(next());
        }
    }

private:
    template <class T>
    T convert(const Argument& argument) {
        if constexpr (std::is_same_v<T, Argument>) {
            return argument;
        } else if constexpr (std::is_same_v<T, bool>) {
            return argument.flag();
        } else if constexpr (std::is_same_v<T, ggml_type>) {
            return argument.type();
        } else if constexpr (std::is_enum_v<T>) {
            return static_cast<T>(convert<int>(argument));
        } else if constexpr (std::is_integral_v<T>) {
            constexpr double exact = 0x1p53;
            using Limits = std::numeric_limits<T>;
            return argument.whole(std::max(static_cast<double>(Limits::min()), -exact),
                                  std::min(static_cast<double>(Limits::max()), exact));
        } else if constexpr (std::is_floating_point_v<T>) {
            return argument.number();
        } else if constexpr (std::is_same_v<T, Numbers>) {
            return argument.numbers();
        } else if constexpr (std::is_same_v<T, Bytes>) {
            return argument.bytes();
        } else if constexpr (std::is_same_v<T, int*>) {
            return rope_sections(argument);
        } else if constexpr (std::is_same_v<T, std::vector<const char*>>) {
            return argument.texts();
        } else if constexpr (is_a<T, std::vector>) {
            T objects;
            for (const Argument& element : argument.elements()) {
                objects.push_back(&element.object<std::remove_pointer_t<typename T::value_type>>());
            }
            return objects;
        } else if constexpr (is_a<T, Spent>) {
            return argument.spent<std::remove_pointer_t<decltype(T::object)>>();
        } else {
            if (nullable_ && argument.value == R_NilValue) return T{};
            if constexpr (is_a<T, std::optional>) {
                return convert<typename T::value_type>(argument);
            } else if constexpr (std::is_same_v<T, const char*>) {
                return argument.text();
            } else {
                return noted(argument.object<OwnerOf<T>>()).get();
            }
        }
    }

    Argument next();
    int* rope_sections(const Argument& argument);

    // A library function that takes a context and then tensors makes tensors there that point to them.
    Context& noted(Context& context) { return *(context_ = &context); }
    Tensor& noted(Tensor& tensor);
    template <class T>
    T& noted(T& other) {
        return other;
    }

    SEXP values_;
    std::string_view names_;
    R_xlen_t taken_ = 0;
    bool nullable_ = false;
    Context* context_ = nullptr;
    std::array<int, GGML_MROPE_SECTIONS> sections_{};
};

template <class T>
Value to_r(const T& result) {
    if constexpr (std::is_pointer_v<T> || is_a<T, std::shared_ptr>) {
        if (result == nullptr) return R_NilValue;
    }
    if constexpr (std::is_same_v<T, Value>) {
        return result;
    } else if constexpr (is_a<T, std::shared_ptr>) {
        return new_handle(result, T::element_type::kind);
    } else if constexpr (std::is_pointer_v<T> && !std::is_same_v<T, const char*>) {
        return to_r(std::make_shared<OwnerOf<T>>(result));
    } else if constexpr (std::is_enum_v<T>) {
        return cpp11::as_sexp(static_cast<int>(result));
    } else if constexpr (std::is_integral_v<T> && sizeof(T) > sizeof(int)) {
        return cpp11::as_sexp(static_cast<double>(result));
    } else {
        return cpp11::as_sexp(result);
    }
}

/// A function and the names of its parameters. The code to call it is made once for each signature.
class Binding {
public:
    template <class Result, class... Parameters>
    Binding(Result (*function)(Parameters...), const char* names)
        : function_(reinterpret_cast<Erased>(function)), invoke_(invoke<Result, Parameters...>), names_(names) {}

    Value operator()(SEXP values) const {
        Arguments arguments(values, names_);
        return invoke_(function_, arguments);
    }

private:
    using Erased = void (*)();

    template <class Result, class... Parameters>
    static Value invoke(Erased erased, [[maybe_unused]] Arguments& arguments) {
        const auto function = reinterpret_cast<Result (*)(Parameters...)>(erased);
        // Braces fix the order of evaluation.
        std::tuple<decltype(arguments.take<Parameters>())...> taken{arguments.take<Parameters>()...};
        if constexpr (std::is_void_v<Result>) {
            std::apply(function, taken);
            return R_NilValue;
        } else {
            return to_r(std::apply(function, taken));
        }
    }

    Erased function_;
    Value (*invoke_)(Erased, Arguments&);
    const char* names_;
};

}  // namespace tenon::r
