#include "backends/hexagon/dsp/view.h"

#include "backends/hexagon/dsp/unpack.h"

namespace tenon::hexagon::dsp {
namespace {

template <class Block>
void decode(const Block* row, const Piece& part, float* values) {
    using Format = BlockFormat<Block>;
    for (uint32_t done = 0; done < part.count; done += unpacked_elements) {
        const Block* blocks = row + (part.first + done) / Block::elements;
        const Unpacked unpacked = Format::unpack(blocks);
        const auto* codes = reinterpret_cast<const int8_t*>(&unpacked);
        for (uint32_t group = 0; group < min(unpacked_elements, part.count - done) / Format::group; ++group) {
            const float scale = Format::scale(blocks, group);
            for (uint32_t i = 0; i < Format::group; ++i) *values++ = scale * static_cast<float>(*codes++);
        }
    }
}

template <class Stored, class Convert>
void gather(const View& view, const Piece& part, float* values, Convert convert) {
    const auto from = view.row<Stored>(part.row).from(part.first);
    for (uint32_t i = 0; i < part.count; ++i) values[i] = convert(from[i]);
}

template <class Stored, class Convert>
void scatter(const View& view, const Piece& part, const float* values, Convert convert) {
    const auto to = view.row<Stored>(part.row).from(part.first);
    for (uint32_t i = 0; i < part.count; ++i) to[i] = convert(values[i]);
}

}  // namespace

void View::load(const Piece& part, float* values) const {
    switch (element) {
        case wire::Element::f32: return gather<float>(*this, part, values, [](float x) { return x; });
        case wire::Element::f16: return gather<uint16_t>(*this, part, values, [](uint16_t x) { return from_f16(x); });
        case wire::Element::bf16: return gather<uint16_t>(*this, part, values, [](uint16_t x) { return from_bf16(x); });
        default: return with_blocks(element, address(part.row), [&](const auto* row) { decode(row, part, values); });
    }
}

void View::store(const Piece& part, const float* values) const {
    switch (element) {
        case wire::Element::f16: return scatter<uint16_t>(*this, part, values, [](float x) { return to_f16(x); });
        case wire::Element::bf16: return scatter<uint16_t>(*this, part, values, [](float x) { return to_bf16(x); });
        default: return scatter<float>(*this, part, values, [](float x) { return x; });
    }
}

}  // namespace tenon::hexagon::dsp
