"""Takes cases' gradients on one device: python -m training.run_gradients OUTPUT DEVICE THREADS CASE..."""

import pickle
import sys
from ctypes import c_void_p
from pathlib import Path

import numpy as np

from differential.ggml_api import Library
from differential.graph import Graph, padded
from paths import LIB
from training.gradient_cases import CASES


class TrainedGraph(Graph):
    def gradients(self, case, backends):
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

        buffer = self.backend_alloc_ctx_tensors(backends[0])
        self.backend_buffer_clear(buffer, 0xFF)
        for tensor, data in self._inputs:
            self.backend_tensor_set(tensor, data, 0, len(data))
        self.graph_reset(graph)
        scheduler = self.backend_sched_new(
            (c_void_p * len(backends))(*backends), None, len(backends), 256, False, False
        )
        assert self.backend_sched_graph_compute(scheduler, graph) == 0
        for node in (self.graph_node(graph, i) for i in range(self.graph_n_nodes(graph))):
            if self.op_desc(node) in (b"OUT_PROD", b"MUL_MAT"):
                assert self.backend_sched_get_tensor_backend(scheduler, node) == backends[0]

        gradients = [np.empty_like(values) for values in case.parameters()]
        for parameter, values in zip(parameters, gradients, strict=True):
            self.backend_tensor_get(self.graph_get_grad(graph, parameter), values.ctypes.data, 0, values.nbytes)
        self.backend_sched_free(scheduler)
        self.backend_buffer_free(buffer)
        return gradients


def main(output, device, threads, *names):
    library = Library(LIB, "1.0")
    cpu = library.backend_cpu_init()
    library.backend_cpu_set_n_threads(cpu, int(threads))
    backends = [cpu] if device == "CPU" else [library.backend_init_by_name(device.encode(), None), cpu]
    results = {}
    for name in names:
        print(name, file=sys.stderr, flush=True)
        results[name] = TrainedGraph(library, name, {}, is_stock=False).gradients(CASES[name], backends)
    Path(output).write_bytes(pickle.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
