"""A Python program that calls the C API itself, and outlives its mistakes."""

import ctypes
from ctypes import c_bool, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p

from paths import LIB

F32 = 0


class InitParams(ctypes.Structure):
    _fields_ = [("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool)]


def test_a_product_of_wrong_shapes_is_caught_and_the_context_then_computes():
    library = ctypes.CDLL(str(LIB / "libggml-base.so"))

    def call(name, result, *arguments):
        function = library[name]
        function.restype = result
        value = function(*arguments)
        return c_void_p(value) if result is c_void_p else value

    def matrix(rows, columns, value):
        tensor = call("ggml_new_tensor_2d", c_void_p, context, F32, c_int64(columns), c_int64(rows))
        return call("ggml_set_f32", c_void_p, tensor, c_float(value))

    errors = []
    handler = ctypes.CFUNCTYPE(None, c_char_p, c_void_p)(lambda message, _: errors.append(message.decode()))
    call("tenon_set_error_handler", None, handler, None)
    context = call("ggml_init", c_void_p, InitParams(1 << 20, None, False))
    try:
        assert not call("ggml_mul_mat", c_void_p, context, matrix(3, 4, 2), matrix(5, 2, 3))
        product = call("ggml_mul_mat", c_void_p, context, matrix(3, 4, 2), matrix(5, 4, 3))
        graph = call("ggml_new_graph", c_void_p, context)
        call("ggml_build_forward_expand", None, graph, product)
        assert call("ggml_graph_compute_with_ctx", c_int, context, graph, 1) == 0
        assert [call("ggml_get_f32_1d", c_float, product, i) for i in range(15)] == [24] * 15
    finally:
        call("tenon_set_error_handler", None, None, None)
        call("ggml_free", None, context)
    [error] = errors
    assert all(words in error for words in ["mul_mat", "f32[4, 3]", "f32[2, 5]"])
