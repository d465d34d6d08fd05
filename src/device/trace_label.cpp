#include "device/trace_label.h"

#include "ir/ops.h"

namespace tenon::device {

TraceLabel trace_label(const ir::Program& program, ir::Step step) {
    TraceLabel label;
    for (const ir::Op& op : step) {
        if (!label.name.empty()) label.name += '+';
        label.name += ir::info(op.operation.id()).name;
        for (const ir::TensorId input : op.inputs) {
            if (input == ir::none || program.buffers[program.tensors[input].buffer].storage == ir::Storage::elided)
                continue;
            label.detail += (label.detail.empty() ? "" : " ") + describe(program.tensors[input]);
        }
    }
    return label;
}

}  // namespace tenon::device
