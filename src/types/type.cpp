#include "types/type.h"

#include "types/codec.h"

namespace tenon {
namespace {

template <class Element>
constexpr TypeInfo plain(Type type, const char* name) {
    using Codec = PlainCodec<Element>;
    return {type, name, 1, sizeof(Element), false, Codec::decode, Codec::encode, nullptr, false};
}

template <class Block>
constexpr TypeInfo quantized(Type type, const char* name) {
    using Codec = BlockCodec<Block>;
    return {type,          name,          Block::elements, sizeof(Block),     true,
            Codec::decode, Codec::encode, Codec::unpack,   has_offsets<Block>};
}

constexpr std::array rows = {
    plain<float>(Type::f32, "f32"),
    plain<F16>(Type::f16, "f16"),
    quantized<BlockQ4_0>(Type::q4_0, "q4_0"),
    quantized<BlockQ4_1>(Type::q4_1, "q4_1"),
    quantized<BlockQ5_0>(Type::q5_0, "q5_0"),
    quantized<BlockQ5_1>(Type::q5_1, "q5_1"),
    quantized<BlockQ8_0>(Type::q8_0, "q8_0"),
    quantized<BlockQ8_1>(Type::q8_1, "q8_1"),
    quantized<BlockQ2K>(Type::q2_k, "q2_K"),
    quantized<BlockQ3K>(Type::q3_k, "q3_K"),
    quantized<BlockQ4K>(Type::q4_k, "q4_K"),
    quantized<BlockQ5K>(Type::q5_k, "q5_K"),
    quantized<BlockQ6K>(Type::q6_k, "q6_K"),
    quantized<BlockQ8K>(Type::q8_k, "q8_K"),
    quantized<BlockIq2Xxs>(Type::iq2_xxs, "iq2_xxs"),
    quantized<BlockIq2Xs>(Type::iq2_xs, "iq2_xs"),
    quantized<BlockIq3Xxs>(Type::iq3_xxs, "iq3_xxs"),
    quantized<BlockIq1S>(Type::iq1_s, "iq1_s"),
    quantized<BlockIq4Nl>(Type::iq4_nl, "iq4_nl"),
    quantized<BlockIq3S>(Type::iq3_s, "iq3_s"),
    quantized<BlockIq2S>(Type::iq2_s, "iq2_s"),
    quantized<BlockIq4Xs>(Type::iq4_xs, "iq4_xs"),
    plain<int8_t>(Type::i8, "i8"),
    plain<int16_t>(Type::i16, "i16"),
    plain<int32_t>(Type::i32, "i32"),
    plain<int64_t>(Type::i64, "i64"),
    plain<double>(Type::f64, "f64"),
    quantized<BlockIq1M>(Type::iq1_m, "iq1_m"),
    plain<Bf16>(Type::bf16, "bf16"),
    quantized<BlockTq1_0>(Type::tq1_0, "tq1_0"),
    quantized<BlockTq2_0>(Type::tq2_0, "tq2_0"),
    quantized<BlockMxfp4>(Type::mxfp4, "mxfp4"),
    quantized<BlockNvfp4>(Type::nvfp4, "nvfp4"),
    quantized<BlockQ1_0>(Type::q1_0, "q1_0"),
    quantized<BlockQ2_0>(Type::q2_0, "q2_0"),
    plain<F8E4M3>(Type::f8_e4m3, "f8_e4m3"),
};

}  // namespace

constinit const std::array<TypeInfo, type_id_limit> detail::type_table = [] {
    std::array<TypeInfo, type_id_limit> table{};
    for (const TypeInfo& row : rows) table.at(static_cast<size_t>(row.type)) = row;
    return table;
}();

std::span<const TypeInfo> all_types() {
    return rows;
}

std::optional<Type> type_from_id(int64_t id) {
    if (id < 0 || id >= type_id_limit || detail::type_table[id].name == nullptr) return std::nullopt;
    return static_cast<Type>(id);
}

const char* retired_type_name(int64_t id) {
    switch (id) {
        case 4: return "q4_2";
        case 5: return "q4_3";
        case 31: return "q4_0_4_4";
        case 32: return "q4_0_4_8";
        case 33: return "q4_0_8_8";
        case 36: return "iq4_nl_4_4";
        case 37: return "iq4_nl_4_8";
        case 38: return "iq4_nl_8_8";
        default: return nullptr;
    }
}

}  // namespace tenon
