#include "r_values.h"

#include <strings.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace tenon::r {
namespace {

using cpp11::safe;
using Holder = std::shared_ptr<Object>;

/// Marks the external pointers that are ours. Unlike a class, it cannot be set from R.
SEXP handle_tag() {
    static SEXP tag = safe[Rf_install]("tenon_handle");
    return tag;
}

void finalize(SEXP handle) {
    delete static_cast<Holder*>(R_ExternalPtrAddr(handle));
    R_ClearExternalPtr(handle);
}

bool is_numeric(SEXP value) {
    return TYPEOF(value) == REALSXP || TYPEOF(value) == LGLSXP || Rf_isInteger(value);
}

std::string description_of(SEXP value) {
    if (value == R_NilValue) return "NULL";
    SEXP classes = Rf_getAttrib(value, R_ClassSymbol);
    if (Rf_length(classes) > 0) return tenon::format("an object of class {}", CHAR(STRING_ELT(classes, 0)));
    const char* const type = Rf_type2char(TYPEOF(value));
    if (!Rf_isVector(value)) return tenon::format("an object of type {}", type);
    return tenon::format("a vector of type {} and length {}", type, Rf_xlength(value));
}

}  // namespace

void Argument::refuse(std::string_view wanted) const {
    fail("`{}` must be {}, not {}", name, wanted, description_of(value));
}

double Argument::number() const {
    if (!is_numeric(value) || Rf_xlength(value) != 1) refuse("a single number");
    const double result = Rf_asReal(value);
    require(!std::isnan(result), "`{}` must not be NA or NaN", name);
    return result;
}

int64_t Argument::whole(double least, double most) const {
    const double result = number();
    require(result >= least && result <= most, "`{}` must be from {:.0f} to {:.0f}, not {}", name, least, most, result);
    return static_cast<int64_t>(result);
}

bool Argument::flag() const {
    if (!is_numeric(value) || Rf_xlength(value) != 1) refuse("TRUE or FALSE");
    return number() != 0;
}

const char* Argument::text() const {
    if (TYPEOF(value) != STRSXP || Rf_xlength(value) != 1) refuse("a single string");
    return texts().front();
}

std::vector<const char*> Argument::texts() const {
    if (TYPEOF(value) != STRSXP) refuse("a character vector");
    std::vector<const char*> result(Rf_xlength(value));
    for (R_xlen_t i = 0; i < std::ssize(result); ++i) {
        SEXP element = safe[STRING_ELT](value, i);
        require(element != NA_STRING, "`{}` must not be NA", name);
        result[i] = safe[Rf_translateCharUTF8](element);
    }
    return result;
}

Numbers Argument::numbers() const {
    if (!is_numeric(value)) refuse("numeric");
    const Value doubles = safe[Rf_coerceVector](value, REALSXP);
    const std::span<const double> all(safe[REAL](doubles.data()), Rf_xlength(doubles));
    const auto missing = std::ranges::find_if(all, [](double x) { return std::isnan(x) && R_IsNA(x); });
    require(missing == all.end(), "`{}` has NA at position {}, and tensors cannot hold NA", name,
            missing - all.begin() + 1);
    return {all, doubles};
}

Bytes Argument::bytes() const {
    if (TYPEOF(value) != RAWSXP) refuse("a raw vector");
    return {safe[RAW](value), static_cast<size_t>(Rf_xlength(value))};
}

ggml_type Argument::type() const {
    const bool named = TYPEOF(value) == STRSXP;
    for (int id = 0; id < GGML_TYPE_COUNT; ++id) {
        const auto candidate = static_cast<ggml_type>(id);
        const bool matches = named ? strcasecmp(text(), ggml_type_name(candidate)) == 0 : number() == id;
        if (matches && ggml_blck_size(candidate) != 0) return candidate;
    }
    fail("`{}` must be a GGML_TYPE_ constant or a type's name, not {}", name,
         named ? text() : tenon::format("{}", number()));
}

std::vector<Argument> Argument::elements() const {
    if (TYPEOF(value) != VECSXP) return {*this};
    std::vector<Argument> result(Rf_xlength(value));
    for (R_xlen_t i = 0; i < std::ssize(result); ++i) result[i] = {VECTOR_ELT(value, i), name};
    return result;
}

Object* Argument::handle(const Kind& kind) const {
    if (TYPEOF(value) != EXTPTRSXP || R_ExternalPtrTag(value) != handle_tag()) refuse(kind.noun);
    const auto* const holder = static_cast<Holder*>(R_ExternalPtrAddr(value));
    return holder != nullptr ? holder->get() : nullptr;
}

void Argument::require_usable(const Object* object) const {
    const char* const problem =
        object != nullptr ? object->problem() : "was saved and restored, which a handle does not survive";
    if (problem != nullptr) fail("`{}` {}", name, problem);
}

Value new_handle(std::shared_ptr<Object> object, const Kind& kind) {
    Value handle = safe[R_MakeExternalPtr](nullptr, handle_tag(), R_NilValue);
    const Value classes = cpp11::as_sexp({kind.r_class, "tenon_handle"});
    cpp11::unwind_protect([&] {
        R_RegisterCFinalizerEx(handle, finalize, FALSE);
        Rf_setAttrib(handle, R_ClassSymbol, classes);
        // Before R 4.3, `%*%` looks for methods only if an operand is marked as S4.
        if (std::string_view(kind.r_class) == "ggml_tensor") Rf_asS4(handle, TRUE, 0);
    });
    R_SetExternalPtrAddr(handle, new Holder(std::move(object)));
    return handle;
}

Value new_vector(SEXPTYPE type, size_t length) {
    require(length <= R_XLEN_T_MAX, "R has no vectors of {} elements", Grouped{length});
    return safe[Rf_allocVector](type, static_cast<R_xlen_t>(length));
}

Value new_record(const std::vector<Field>& fields) {
    Value record = new_vector(VECSXP, fields.size());
    std::vector<std::string> names(fields.size());
    for (R_xlen_t i = 0; i < std::ssize(fields); ++i) {
        SET_VECTOR_ELT(record, i, fields[i].value);
        names[i] = fields[i].name;
    }
    const Value labels = cpp11::as_sexp(names);
    safe[Rf_setAttrib](record.data(), R_NamesSymbol, labels.data());
    return record;
}

}  // namespace tenon::r
