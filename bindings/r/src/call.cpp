// The one entry point from R.

#include <R_ext/Rdynload.h>
#include <ggml-cpu.h>
#include <tenon.h>

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "binding.h"
#include "console.h"
#include "files.h"
#include "language_models.h"
#include "tensors.h"

// After cpp11's other headers: without their macros, END_CPP11 would drop R's jumps.
#define CPP11_PARTIAL
#include <cpp11/declarations.hpp>

namespace tenon::r {

Argument Arguments::next() {
    require(taken_ < Rf_xlength(values_), "the package's R code and its library are of different versions");
    std::string_view name = names_.substr(0, names_.find(' '));
    names_.remove_prefix(std::min(name.size() + 1, names_.size()));
    nullable_ = name.ends_with('?');
    if (nullable_) name.remove_suffix(1);
    return {VECTOR_ELT(values_, taken_++), name};
}

int* Arguments::rope_sections(const Argument& argument) {
    const Numbers numbers = argument.numbers();
    const auto in_range = [](double x) { return x >= 0 && x <= INT16_MAX; };
    require(numbers.size() == sections_.size() && std::ranges::all_of(numbers, in_range),
            "`{}` must be {} numbers from 0 to {}", argument.name, sections_.size(), INT16_MAX);
    std::ranges::copy(numbers, sections_.begin());
    return sections_.data();
}

Tensor& Arguments::noted(Tensor& tensor) {
    if (context_ != nullptr) context_->use(*tensor.get());
    return tensor;
}

namespace {

const Binding& find_binding(std::string_view name) {
    // The rows come from R/functions.R. A name means the package's function if there is one, else the library's.
    static const std::pair<const char*, Binding> rows[] = {
#include "functions.inc"
    };
    static const std::unordered_map<std::string_view, Binding> bindings(std::begin(rows), std::end(rows));
    const auto found = bindings.find(name);
    require(found != bindings.end(), "the package's library has no function {}", name);
    return found->second;
}

/// Unused contexts and buffers go only when R collects garbage, which their size gives it no reason to do.
void collect_garbage_if_due() {
    constexpr size_t slack = 512 << 20;
    static size_t floor = 0;
    floor = std::min(floor, Storage::total_bytes());
    if (Storage::total_bytes() <= floor + std::max(floor / 2, slack)) return;
    floor = Storage::total_bytes();
    cpp11::safe[R_gc]();
    floor = Storage::total_bytes();
}

/// R code can run in the midst of a call, as a handler of an interrupt. It must not free what the call is using.
class Exclusive {
public:
    Exclusive() { require(!std::exchange(busy_, true), "tenon cannot be called while it is computing"); }
    ~Exclusive() { busy_ = false; }

private:
    static inline bool busy_ = false;
};

Value call(const char* name, SEXP values) {
    collect_garbage_if_due();
    const Exclusive exclusive;
    Value result;
    std::string error;
    try {
        result = find_binding(name)(values);
    } catch (const cpp11::unwind_exception&) {
        take_log();
        throw;
    } catch (const std::bad_alloc&) {
        error = "out of memory";
    } catch (const std::exception& failure) {
        error = failure.what();
    }
    const Log log = take_log();
    resume_unwinding();
    // What the library logged is the cause, and what was then thrown only its consequence.
    if (!log.errors.empty()) error = log.errors;
    if (error.empty() && log.output.empty() && log.warnings.empty()) return result;

    Value outcome = new_record({{"value", result},
                                {"error", cpp11::as_sexp(error)},
                                {"warning", cpp11::as_sexp(log.warnings)},
                                {"output", cpp11::as_sexp(log.output)}});
    const Value r_class = cpp11::as_sexp("tenon_outcome");
    cpp11::safe[Rf_setAttrib](outcome.data(), R_ClassSymbol, r_class.data());
    return outcome;
}

SEXP call_from_r(SEXP name, SEXP values) {
    BEGIN_CPP11
    require(TYPEOF(values) == VECSXP, "the arguments must be a list");
    return call(Argument{name, "name"}.text(), values);
    END_CPP11
}

}  // namespace
}  // namespace tenon::r

extern "C" [[gnu::visibility("default")]] void R_init_tenon(DllInfo* library) {
    static const R_CallMethodDef routines[] = {{"call_library", reinterpret_cast<DL_FUNC>(tenon::r::call_from_r), 2},
                                               {}};
    R_registerRoutines(library, nullptr, routines, nullptr, nullptr);
    R_useDynamicSymbols(library, FALSE);
    tenon::r::capture_library();
}
