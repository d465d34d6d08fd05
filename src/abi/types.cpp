// The functions of ggml.h and ggml-cpu.h that describe types.

#include <array>
#include <utility>

#include "abi/boundary.h"
#include "abi/tensor.h"
#include "ggml-cpu.h"
#include "types/rows.h"

using namespace tenon;
using namespace tenon::abi;

static_assert(GGML_TYPE_COUNT == type_id_limit);

namespace {

/// Clients loop over all numbers, and know a retired type by its sizes being zero.
size_t row_index(ggml_type type) {
    const auto id = static_cast<int>(type);
    require(id >= 0 && id < type_id_limit, "{} is not a type: they are numbered from 0 to {}", id, type_id_limit - 1);
    return id;
}

const TypeInfo& row_of(ggml_type type) {
    return info(static_cast<Type>(row_index(type)));
}

const char* name_of_id(int id) {
    const std::optional<Type> type = type_from_id(id);
    if (type) return info(*type).name;
    return retired_type_name(id) != nullptr ? "DEPRECATED" : "NONE";
}

/// The type of the second operand of ggml_type_traits_cpu::vec_dot.
Type dot_partner(const TypeInfo& row) {
    if (row.type == Type::f8_e4m3) return Type::f32;
    if (!row.quantized) return row.type;
    if (row.block_elements == info(Type::q8_k).block_elements) return Type::q8_k;
    return row.has_offsets || row.type == Type::q8_1 ? Type::q8_1 : Type::q8_0;
}

/// Clients take a `from_float` in the CPU's traits to mean that a type is quick enough to encode within a graph.
bool searches_a_codebook(Type type) {
    using enum Type;
    return type == iq1_s || type == iq1_m || type == iq2_xxs || type == iq2_xs || type == iq2_s || type == iq3_xxs ||
           type == iq3_s;
}

template <Type type>
void encode_row(const float* values, void* blocks, int64_t count) {
    info(type).encode(values, blocks, count, nullptr);
}

template <Type type>
void dot_rows(int count, float* result, size_t /*result_stride*/, const void* a, size_t /*a_stride*/, const void* b,
              size_t /*b_stride*/, int /*rows*/) {
    *result = dot(type, a, dot_partner(info(type)), b, count);
}

struct Traits {
    ggml_type_traits general;
    ggml_type_traits_cpu cpu;
};

Traits make_traits(int id, ggml_from_float_t encode, ggml_vec_dot_t vec_dot) {
    Traits traits{};
    traits.general.type_name = name_of_id(id);
    if (!type_from_id(id)) return traits;

    const TypeInfo& row = info(static_cast<Type>(id));
    traits.general.blck_size = row.block_elements;
    traits.general.type_size = row.block_bytes;
    traits.general.is_quantized = row.quantized;
    // Clients test these two for NULL to tell weights that need converting from indices and plain floats.
    const bool narrow_float = holds_floats(row.type) && row.type != Type::f32;
    if (narrow_float) {
        traits.general.to_float = row.decode;
        traits.general.from_float_ref = encode;
    }
    if (narrow_float || row.type == Type::f32) traits.cpu = {encode, vec_dot, to_ggml(dot_partner(row)), 1};
    if (row.type == Type::i32) traits.cpu.from_float = encode;
    if (searches_a_codebook(row.type)) traits.cpu.from_float = nullptr;
    return traits;
}

template <int... Ids>
std::array<Traits, type_id_limit> make_all_traits(std::integer_sequence<int, Ids...> /*ids*/) {
    return {make_traits(Ids, encode_row<static_cast<Type>(Ids)>, dot_rows<static_cast<Type>(Ids)>)...};
}

const Traits& traits_of(ggml_type type) {
    static const auto all = make_all_traits(std::make_integer_sequence<int, type_id_limit>());
    return all[row_index(type)];
}

}  // namespace

int64_t ggml_blck_size(ggml_type type) {
    return guard([&] { return row_of(type).block_elements; });
}

size_t ggml_type_size(ggml_type type) {
    return guard([&] { return row_of(type).block_bytes; });
}

size_t ggml_row_size(ggml_type type, int64_t ne) {
    // A partial block counts in proportion: clients estimate memory with element counts that are not rows.
    return guard([&] {
        const TypeInfo& row = info(type_of(type));
        const size_t bytes = static_cast<size_t>(row.block_bytes) * static_cast<size_t>(ne);
        return row.block_elements == 1 ? bytes : bytes / row.block_elements;
    });
}

double ggml_type_sizef(ggml_type type) {
    return guard([&] {
        const TypeInfo& row = info(type_of(type));
        return static_cast<double>(row.block_bytes) / static_cast<double>(row.block_elements);
    });
}

const char* ggml_type_name(ggml_type type) {
    return name_of_id(type);
}

bool ggml_is_quantized(ggml_type type) {
    return guard([&] { return row_of(type).quantized; });
}

ggml_type ggml_ftype_to_ggml_type(ggml_ftype ftype) {
    return guard([&] {
        switch (ftype) {
            case GGML_FTYPE_ALL_F32: return GGML_TYPE_F32;
            case GGML_FTYPE_MOSTLY_F16: return GGML_TYPE_F16;
            case GGML_FTYPE_MOSTLY_Q4_0: return GGML_TYPE_Q4_0;
            case GGML_FTYPE_MOSTLY_Q4_1: return GGML_TYPE_Q4_1;
            case GGML_FTYPE_MOSTLY_Q8_0: return GGML_TYPE_Q8_0;
            case GGML_FTYPE_MOSTLY_Q5_0: return GGML_TYPE_Q5_0;
            case GGML_FTYPE_MOSTLY_Q5_1: return GGML_TYPE_Q5_1;
            case GGML_FTYPE_MOSTLY_Q2_K: return GGML_TYPE_Q2_K;
            case GGML_FTYPE_MOSTLY_Q3_K: return GGML_TYPE_Q3_K;
            case GGML_FTYPE_MOSTLY_Q4_K: return GGML_TYPE_Q4_K;
            case GGML_FTYPE_MOSTLY_Q5_K: return GGML_TYPE_Q5_K;
            case GGML_FTYPE_MOSTLY_Q6_K: return GGML_TYPE_Q6_K;
            case GGML_FTYPE_MOSTLY_IQ2_XXS: return GGML_TYPE_IQ2_XXS;
            case GGML_FTYPE_MOSTLY_IQ2_XS: return GGML_TYPE_IQ2_XS;
            case GGML_FTYPE_MOSTLY_IQ3_XXS: return GGML_TYPE_IQ3_XXS;
            case GGML_FTYPE_MOSTLY_IQ1_S: return GGML_TYPE_IQ1_S;
            case GGML_FTYPE_MOSTLY_IQ4_NL: return GGML_TYPE_IQ4_NL;
            case GGML_FTYPE_MOSTLY_IQ3_S: return GGML_TYPE_IQ3_S;
            case GGML_FTYPE_MOSTLY_IQ2_S: return GGML_TYPE_IQ2_S;
            case GGML_FTYPE_MOSTLY_IQ4_XS: return GGML_TYPE_IQ4_XS;
            case GGML_FTYPE_MOSTLY_IQ1_M: return GGML_TYPE_IQ1_M;
            case GGML_FTYPE_MOSTLY_BF16: return GGML_TYPE_BF16;
            case GGML_FTYPE_MOSTLY_MXFP4: return GGML_TYPE_MXFP4;
            case GGML_FTYPE_MOSTLY_NVFP4: return GGML_TYPE_NVFP4;
            case GGML_FTYPE_MOSTLY_Q1_0: return GGML_TYPE_Q1_0;
            case GGML_FTYPE_MOSTLY_Q2_0: return GGML_TYPE_Q2_0;
            case GGML_FTYPE_MOSTLY_F8_E4M3: return GGML_TYPE_F8_E4M3;
            default: fail("ggml_ftype_to_ggml_type: file type {} has no one tensor type", static_cast<int>(ftype));
        }
    });
}

const ggml_type_traits* ggml_get_type_traits(ggml_type type) {
    return guard([&] { return &traits_of(type).general; });
}

const ggml_type_traits_cpu* ggml_get_type_traits_cpu(ggml_type type) {
    return guard([&] { return &traits_of(type).cpu; });
}
