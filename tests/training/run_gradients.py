"""Takes every case's gradients on one device: python -m training.run_gradients OUTPUT DEVICE THREADS."""

import pickle
import sys
from pathlib import Path

from differential.ggml_api import Library
from differential.graph import Graph, elements, padded
from paths import LIB
from training.gradient_cases import CASES


class TrainedGraph(Graph):
    def gradients(self, case, backend):
        parameters = [self.tensor(values) for values in case.parameters()]
        for parameter in parameters:
            self.set_param(parameter)
        result = case.ours(self, *parameters)
        weights = case.weights(self.library.nelements(result)).reshape(padded(result.contents.ne[:])[::-1])
        loss = self.sum(self.mul(self.tensor(weights), result))
        self.set_loss(loss)
        graph = self.new_graph_custom(256, True)
        self.build_forward_expand(graph, loss)
        self.build_backward_expand(graph, None)

        buffer = self.backend_alloc_ctx_tensors(backend)
        self.backend_buffer_clear(buffer, 0xFF)
        for tensor, data in self._inputs:
            self.backend_tensor_set(tensor, data, 0, len(data))
        self.graph_reset(graph)
        assert self.backend_graph_compute(backend, graph) == 0
        gradients = [elements(self.graph_get_grad(graph, parameter)).copy() for parameter in parameters]
        self.backend_buffer_free(buffer)
        return gradients


def main(output, device, threads):
    library = Library(LIB, "1.0")
    backend = library.backend_init_by_name(device.encode(), None)
    if device == "CPU":
        library.backend_cpu_set_n_threads(backend, int(threads))
    results = {}
    for name, case in CASES.items():
        print(name, file=sys.stderr, flush=True)
        results[name] = TrainedGraph(library, name, {}, is_stock=False).gradients(case, backend)
    Path(output).write_bytes(pickle.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
