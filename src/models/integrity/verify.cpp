#include "models/integrity/verify.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/file_clues.h"
#include "base/format.h"
#include "base/quoted.h"
#include "models/integrity/weight_files.h"

namespace tenon::models {
namespace {

/// Whether zeros throughout would make the tensor useless. Biases and the second half of a new adapter start so.
bool should_not_be_zero(const Extent& tensor, ggml_type type) {
    const bool holds_weights = type == GGML_TYPE_F32 || ggml_get_type_traits(type)->to_float != nullptr;
    return holds_weights && tensor.bytes > tensor.row_bytes && !tensor.name.ends_with(".lora_b") &&
           !tensor.name.ends_with(".bias");
}

class FileVerifier {
public:
    FileVerifier(const WeightFile& file, std::vector<Fault>& faults, std::function<void(uint64_t)> advance)
        : file_(file), faults_(faults), advance_(std::move(advance)) {}

    void run() {
        const size_t earlier_faults = faults_.size();
        size_t whole = 0;
        while (whole < file_.extents.size() && file_.extents[whole].end() <= file_.bytes.size()) ++whole;
        present_ = {file_.bytes, std::span(file_.extents).first(whole)};

        if (const auto cut = file_.explain_cut()) add(file_.extents[whole].name, *cut);
        if (const auto excess = file_.explain_excess()) add({}, excess->explanation);
        if (whole > 0) scanned_ = zeros_from_ = file_.extents[0].offset;
        for (size_t i = 0; i < whole; ++i) check_tensor(file_.extents[i], file_.types[i]);
        if (whole > 0) close_zeros(scanned_);
        if (faults_.size() > earlier_faults) faults_.back().message = with_clues(faults_.back().message, file_.path);
    }

private:
    void add(std::string_view tensor, const std::string& explanation) {
        faults_.push_back({file_.path, std::string(tensor), file_.path + " " + explanation});
    }

    void check_tensor(const Extent& tensor, ggml_type type) {
        const uint64_t block = ggml_type_size(type);
        const uint64_t step = (uint64_t{1} << 20) / block * block;
        std::optional<uint64_t> bad_byte;
        for (uint64_t done = 0; done < tensor.bytes; done += step) {
            const std::string_view piece =
                file_.bytes.substr(tensor.offset + done, std::min(step, tensor.bytes - done));
            if (const auto at = bad_byte ? std::nullopt : find_non_finite(piece, type)) bad_byte = done + *at;
            follow_zeros(tensor.offset + done + piece.size());
            release_pages();
            advance_(piece.size());
        }
        if (!bad_byte) return;
        add(tensor.name,
            tenon::format("has a {} that is NaN or infinite in tensor {} ({}), row {}. Download or convert "
                          "it again.",
                          ggml_is_quantized(type) ? "scale" : "weight", Quoted{tensor.name}, ggml_type_name(type),
                          Grouped{*bad_byte / tensor.row_bytes}));
    }

    /// The offset of the first block with such a value.
    std::optional<uint64_t> find_non_finite(std::string_view piece, ggml_type type) {
        // Copied, because tensors need not be aligned.
        copy_.resize(piece.size());
        std::memcpy(copy_.data(), piece.data(), piece.size());
        if (ggml_validate_row_data(type, copy_.data(), copy_.size())) return std::nullopt;
        const uint64_t block = ggml_type_size(type);
        uint64_t at = 0;
        while (at + block < copy_.size() && ggml_validate_row_data(type, &copy_[at], block)) at += block;
        return at;
    }

    /// Runs of zeros that fit within a step are too short to matter, so only each step's ends are searched.
    void follow_zeros(uint64_t end) {
        while (scanned_ < end) {
            const std::string_view step = file_.bytes.substr(scanned_, std::min(end - scanned_, shortest_gap));
            if (const size_t first = step.find_first_not_of('\0'); first != std::string_view::npos) {
                close_zeros(scanned_ + first);
                zeros_from_ = scanned_ + step.find_last_not_of('\0') + 1;
            }
            scanned_ += step.size();
        }
    }

    void close_zeros(uint64_t end) {
        if (end == zeros_from_) return;
        const auto is_before = [&](const Extent& tensor) { return tensor.end() <= zeros_from_; };
        auto tensor = std::ranges::partition_point(present_.tensors, is_before);
        if (const auto gap = explain_gap(present_, zeros_from_, end)) return add(tensor->name, gap->explanation);
        for (; tensor != present_.tensors.end() && tensor->end() <= end; ++tensor) {
            const ggml_type type = file_.types[tensor - present_.tensors.begin()];
            if (tensor->offset < zeros_from_ || !should_not_be_zero(*tensor, type)) continue;
            add(tensor->name,
                tenon::format("has only zeros in tensor {}. Unless the model was made so, download it again.",
                              Quoted{tensor->name}));
        }
    }

    /// The pages stay in the system's cache, but stop counting as this process's memory.
    void release_pages() {
        const uint64_t page = sysconf(_SC_PAGESIZE);
        const uint64_t end = scanned_ / page * page;
        if (end > released_) madvise(const_cast<char*>(file_.bytes.data()) + released_, end - released_, MADV_DONTNEED);
        released_ = end;
    }

    const WeightFile& file_;
    std::vector<Fault>& faults_;
    std::function<void(uint64_t)> advance_;
    TensorFile present_;
    std::vector<char> copy_;
    uint64_t scanned_ = 0;
    uint64_t zeros_from_ = 0;  ///< every byte from here to `scanned_` is zero
    uint64_t released_ = 0;
};

}  // namespace

std::vector<Fault> verify(Checkpoint& checkpoint, const VerifyProgress& progress) {
    const std::vector<WeightFile> files = weight_files(checkpoint);
    uint64_t total = 0;
    for (const WeightFile& file : files) {
        for (const Extent& tensor : file.extents) total += tensor.end() <= file.bytes.size() ? tensor.bytes : 0;
    }
    uint64_t done = 0;
    const auto advance = [&](uint64_t bytes) {
        done += bytes;
        if (progress) progress(done, total);
    };
    std::vector<Fault> faults;
    for (const WeightFile& file : files) FileVerifier(file, faults, advance).run();
    return faults;
}

}  // namespace tenon::models
