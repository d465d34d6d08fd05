#include <algorithm>
#include <map>
#include <utility>

#include "base/error.h"
#include "compile/compile.h"
#include "ir/fusion.h"

namespace tenon::compile {
namespace {

/// Follows a run, and knows which buffers' contents are in one arena.
class Validator {
public:
    Validator(const ir::Program& program, int64_t arena_size, const TensorLabel& label, int arena)
        : program_(program), arena_(arena), arena_size_(arena_size), label_(label), fates_(program.buffers.size()) {
        for (auto id = static_cast<ir::TensorId>(program.tensors.size()); id-- > 0;)
            fates_[program.tensors[id].buffer].tensor = id;
    }

    void run() {
        each_buffer(&ir::Buffer::filled_by_client, &Validator::write);
        // Clients fill their inputs in any order.
        each_buffer(&ir::Buffer::filled_by_client, &Validator::require_intact);
        for (size_t index = 0; index < program_.ops.size(); index += program_.ops[index].step_size) {
            run_step(program_.step_at(index));
        }
        each_buffer(&ir::Buffer::read_by_client, &Validator::require_intact);
    }

private:
    struct Fate {
        /// The first that lies in the buffer, to name it by.
        ir::TensorId tensor = ir::none;
        bool written = false;
        ir::BufferId overwritten_by = ir::none;
    };

    void each_buffer(bool (ir::Buffer::*chosen)() const, void (Validator::*visit)(ir::BufferId)) {
        for (ir::BufferId id = 0; id < std::ssize(fates_); ++id) {
            if ((program_.buffers[id].*chosen)()) (this->*visit)(id);
        }
    }

    ir::BufferId buffer_of(ir::TensorId id) const { return id != ir::none ? program_.tensors[id].buffer : ir::none; }

    /// A kernel reads and writes in any order, so all that its step touches must be intact at once.
    void run_step(ir::Step step) {
        for (const ir::Op& op : step) {
            for (const ir::TensorId input : op.inputs) require_intact(buffer_of(input));
        }
        for (const ir::Op& op : step) {
            write(buffer_of(op.output));
            write(buffer_of(op.scratch));
        }
        for (const ir::Op& op : step) {
            require_intact(buffer_of(op.output));
            require_intact(buffer_of(op.scratch));
            for (const ir::TensorId input : op.inputs) {
                if (input == ir::none || is_overwritten_in_place(step, input)) continue;
                require_intact(buffer_of(input));
            }
        }
    }

    bool is_overwritten_in_place(ir::Step step, ir::TensorId input) const {
        if (!ir::can_overwrite(program_, step, input)) return false;
        const ir::Tensor& from = program_.tensors[input];
        const ir::Tensor& to = program_.tensors[ir::read_in_place(step).result];
        return program_.buffers[from.buffer].arena == program_.buffers[to.buffer].arena &&
               program_.buffers[from.buffer].offset + from.offset == program_.buffers[to.buffer].offset + to.offset;
    }

    bool has_bytes(ir::BufferId id) const {
        return id != ir::none && program_.buffers[id].planned() && program_.buffers[id].size > 0 &&
               program_.buffers[id].arena == arena_;
    }

    void write(ir::BufferId id) {
        if (!has_bytes(id)) return;
        // A later write may be to a part only, so it does not mend what was lost.
        if (std::exchange(fates_[id].written, true)) return require_intact(id);
        const ir::Buffer& buffer = program_.buffers[id];
        const int64_t end = buffer.offset + buffer.size;
        if (buffer.offset < 0 || end > arena_size_) {
            fail("invalid memory plan: {} takes bytes {} to {} of {}", label_(fates_[id].tensor), buffer.offset, end,
                 arena_size_);
        }
        auto other = intact_by_end_.upper_bound(buffer.offset);
        for (; other != intact_by_end_.end() && program_.buffers[other->second].offset < end;
             other = intact_by_end_.erase(other)) {
            fates_[other->second].overwritten_by = id;
        }
        intact_by_end_[end] = id;
    }

    void require_intact(ir::BufferId id) {
        if (!has_bytes(id) || fates_[id].overwritten_by == ir::none) return;
        fail("invalid memory plan: {} overwrites {}, which is still needed",
             label_(fates_[fates_[id].overwritten_by].tensor), label_(fates_[id].tensor));
    }

    const ir::Program& program_;
    int arena_;
    int64_t arena_size_;
    const TensorLabel& label_;
    std::vector<Fate> fates_;
    /// These never overlap, so they are in order of their starts too.
    std::map<int64_t, ir::BufferId> intact_by_end_;
};

}  // namespace

void validate_plan(const ir::Program& program, int64_t arena_size, const TensorLabel& label, int arena) {
    Validator(program, arena_size, label, arena).run();
}

}  // namespace tenon::compile
