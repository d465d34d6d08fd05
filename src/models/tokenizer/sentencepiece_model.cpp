// Reads SentencePiece's ModelProto. Field numbers and defaults are those of sentencepiece_model.proto.

#include <bit>

#include "base/error.h"
#include "models/tokenizer/import_formats.h"

namespace tenon::models {
namespace {

constexpr const char* damaged = "the file is cut short, or is not a SentencePiece model";

struct Field {
    uint64_t number = 0;
    uint64_t value = 0;      ///< of a scalar
    std::string_view bytes;  ///< of a string or a message
};

std::string_view take(std::string_view& bytes, uint64_t size) {
    require(size <= bytes.size(), damaged);
    const std::string_view taken = bytes.substr(0, size);
    bytes.remove_prefix(size);
    return taken;
}

uint64_t take_varint(std::string_view& bytes) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        const auto byte = static_cast<uint8_t>(take(bytes, 1)[0]);
        value |= static_cast<uint64_t>(byte & 0x7F) << shift;
        if (byte < 0x80) return value;
    }
    fail(damaged);
}

uint64_t take_fixed(std::string_view& bytes, int size) {
    uint64_t value = 0;
    for (int i = 0; i < size; ++i) value |= static_cast<uint64_t>(static_cast<uint8_t>(take(bytes, 1)[0])) << 8 * i;
    return value;
}

std::vector<Field> fields_of(std::string_view message) {
    std::vector<Field> fields;
    while (!message.empty()) {
        const uint64_t tag = take_varint(message);
        Field& field = fields.emplace_back();
        field.number = tag >> 3;
        switch (tag & 7) {
            case 0: field.value = take_varint(message); break;
            case 1: field.value = take_fixed(message, 8); break;
            case 2: field.bytes = take(message, take_varint(message)); break;
            case 5: field.value = take_fixed(message, 4); break;
            default: fail(damaged);
        }
    }
    return fields;
}

Field find(const std::vector<Field>& fields, uint64_t number, uint64_t otherwise = 0) {
    Field found{0, otherwise, {}};
    for (const Field& field : fields) {
        if (field.number == number) found = field;
    }
    return found;
}

namespace model {
constexpr int piece = 1, trainer = 2, normalizer = 3;
}
namespace piece {
constexpr int name = 1, score = 2, kind = 3;
}
namespace trainer {
constexpr int algorithm = 3, space_as_suffix = 24, unknown = 40, bos = 41, eos = 42, padding = 43;
constexpr int unigram = 1, bpe = 2;
}  // namespace trainer
namespace normalizer {
constexpr int character_map = 2, add_prefix = 3, collapse_spaces = 4, mark_spaces = 5;
}

void add_piece(const std::vector<Field>& fields, Vocabulary& vocabulary) {
    const uint64_t code = find(fields, piece::kind, 1).value;
    require(code >= 1 && code <= static_cast<uint64_t>(TokenKind::byte), damaged);
    const auto kind = static_cast<TokenKind>(code);
    if (kind == TokenKind::user_defined) {
        vocabulary.matching[static_cast<Token>(vocabulary.tokens.size())] = matching::late;
    }
    vocabulary.tokens.emplace_back(find(fields, piece::name).bytes);
    vocabulary.scores.push_back(std::bit_cast<float>(static_cast<uint32_t>(find(fields, piece::score).value)));
    vocabulary.kinds.push_back(kind);
}

}  // namespace

Vocabulary parse_sentencepiece_model(std::string_view bytes) {
    const std::vector<Field> fields = fields_of(bytes);
    require(find(fields, model::trainer).number != 0 && find(fields, model::normalizer).number != 0, damaged);
    const std::vector<Field> training = fields_of(find(fields, model::trainer).bytes);
    const std::vector<Field> normalizing = fields_of(find(fields, model::normalizer).bytes);

    require(find(training, trainer::algorithm, trainer::unigram).value == trainer::bpe,
            "only SentencePiece's BPE is supported, not its unigram, word or character models");
    require(find(normalizing, normalizer::character_map).bytes.empty(),
            "SentencePiece normalisation rules other than 'identity' are not supported");
    require(!find(normalizing, normalizer::collapse_spaces, 1).value, "remove_extra_whitespaces is not supported");
    require(find(normalizing, normalizer::mark_spaces, 1).value, "escape_whitespaces=false is not supported");
    require(!find(training, trainer::space_as_suffix).value, "treat_whitespace_as_suffix is not supported");

    Vocabulary vocabulary;
    vocabulary.model = TokenizerModel::sentencepiece;
    for (const Field& field : fields) {
        if (field.number == model::piece) add_piece(fields_of(field.bytes), vocabulary);
    }
    if (find(normalizing, normalizer::add_prefix, 1).value) vocabulary.space_prefix = SpacePrefix::always;
    vocabulary.unspellable = Unspellable::unknown_per_run;
    vocabulary.unknown = static_cast<Token>(find(training, trainer::unknown, 0).value);
    vocabulary.bos = static_cast<Token>(find(training, trainer::bos, 1).value);
    vocabulary.eos = static_cast<Token>(find(training, trainer::eos, 2).value);
    vocabulary.padding = static_cast<Token>(find(training, trainer::padding, no_token).value);
    vocabulary.add_bos = vocabulary.bos != no_token;
    check_vocabulary(vocabulary);
    return vocabulary;
}

}  // namespace tenon::models
