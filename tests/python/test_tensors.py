"""The Python package's tensors, ops and graphs, against NumPy and PyTorch."""

import gc
import signal
import threading
import time
import weakref

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import tenon as tn
from tenon import ops


def random(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def assert_close(actual, expected, tolerance=1e-4):
    assert actual.shape == tuple(expected.shape)
    np.testing.assert_allclose(actual.numpy(), np.asarray(expected), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "int16", "int32", "int64"])
@pytest.mark.parametrize("view", [lambda a: a, lambda a: a.T, lambda a: a[1:, ::2, 3], lambda a: a[1, 2, 3, ...]])
def test_arrays_go_in_and_out_without_a_copy(dtype, view):
    array = view(np.arange(60, dtype=dtype).reshape(3, 4, 5))
    back = np.from_dlpack(tn.from_dlpack(array))
    assert (back.ctypes.data, back.strides, back.shape, back.dtype) == (
        array.ctypes.data,
        array.strides,
        array.shape,
        dtype,
    )
    assert back.flags.writeable


def test_memory_lives_as_long_as_anything_shows_it():
    array = random(4, 4)
    alive = weakref.ref(array)
    view = tn.tensor(array).T[1].numpy()
    del array
    gc.collect()
    np.testing.assert_array_equal(view, random(4, 4)[:, 1])
    del view
    assert alive() is None


def test_a_read_only_array_stays_so_and_no_op_writes_to_an_operand():
    array = random(3, 8)
    array.flags.writeable = False
    assert not tn.from_dlpack(array).numpy().flags.writeable
    assert_close(ops.clamp(array, -0.5, 0.5), array.clip(-0.5, 0.5))
    np.testing.assert_array_equal(array, random(3, 8))


def test_pytorch_shares_bf16():
    original = torch.tensor(random(3, 8)).bfloat16()
    shared = tn.from_dlpack(original)
    assert (shared.type, torch.from_dlpack(shared).data_ptr()) == ("bf16", original.data_ptr())
    assert_close(shared, original.float())


def test_tensor_copies_what_from_dlpack_refuses():
    for array in random(4)[::-1], np.broadcast_to(random(4), (2, 4)), np.arange(4, dtype=np.uint8):
        with pytest.raises(tn.Error):
            tn.from_dlpack(array)
        assert_close(tn.tensor(array), array)


def eager_and_compiled(function, *arrays):
    inputs = [tn.placeholder(array.shape) for array in arrays]
    return function(*map(tn.tensor, arrays)), tn.Graph(inputs, function(*inputs))(*arrays)


AS_IN_NUMPY = [
    (lambda a, b: a + b, (3, 1, 5), (4, 1)),
    (lambda a, b: a - b.T * 2, (5,), (5, 3)),
    (lambda a, b: 1 / (abs(a) + 1) / (3 - -b * b), (), (2, 3)),
    (lambda a: a + 1, (0, 3)),
    (lambda a, b: a @ b, (3, 7), (7, 5)),
    (lambda a, b: a @ b, (7,), (2, 7, 5)),
    (lambda a, b: a @ b, (2, 3, 7), (7,)),
    (lambda a, b: a @ b, (7,), (7,)),
    (lambda a, b: a @ b, (2, 1, 3, 7), (4, 7, 5)),
    (lambda a, b: a.T @ b.mT, (7, 3), (5, 7)),
    (lambda a, b: a @ b, (3, 1), (1, 1)),
    (lambda a: a.transpose(2, 0, 3, 1), (2, 3, 4, 5)),
    (lambda a: a.T.reshape(-1, 4), (2, 3, 4)),
    (lambda a: a[1:, None, ..., ::2], (3, 4, 5)),
    (lambda a: a[-1, :, 2] * 2, (3, 4, 5)),
    (lambda a: a.T[1:3][:, 1], (3, 4)),
    (lambda a: a[5:], (3, 4)),
    (lambda a: a, (3, 4)),
]


@pytest.mark.parametrize("case", AS_IN_NUMPY)
def test_operators_mean_what_they_do_in_numpy(case):
    function, *shapes = case
    arrays = [random(*shape) for shape in shapes]
    for result in eager_and_compiled(function, *arrays):
        assert_close(result, function(*arrays))


def test_an_array_on_the_left_gives_a_tensor():
    assert_close(random(3, 4) @ tn.tensor(random(4, 2)) + 0, random(3, 4) @ random(4, 2))
    assert_close(random(3) - tn.tensor([1, 2, 3]), random(3) - [1, 2, 3])


def rotated(x):
    angles = torch.arange(len(x))[:, None, None] * 10000 ** (-torch.arange(0, 8, 2) / 8)
    turned = torch.view_as_complex(x.reshape(*x.shape[:2], 4, 2)) * torch.polar(torch.ones_like(angles), angles)
    return torch.view_as_real(turned).flatten(-2)


IMAGE = (2, 4, 6, 7)
IDS = [[2, 0], [1, 1]]
SAME_NAME = ["exp", "sin", "cos", "tanh", "sigmoid", "floor", "ceil", "sgn", "sum"]
AS_IN_PYTORCH = {
    **{name: (getattr(ops, name), getattr(torch, name), IMAGE) for name in SAME_NAME},
    **{
        name: (getattr(ops, name), getattr(F, name), IMAGE)
        for name in ["relu", "elu", "silu", "hardswish", "hardsigmoid", "softplus"]
    },
    "sqr, log": (lambda x: ops.log(ops.sqrt(ops.sqr(x))), lambda x: x.abs().log(), IMAGE),
    "step": (ops.step, lambda x: (x > 0).float(), IMAGE),
    "gelu": (ops.gelu, lambda x: F.gelu(x, approximate="tanh"), IMAGE),
    "gelu_erf": (ops.gelu_erf, F.gelu, IMAGE),
    "gelu_quick": (ops.gelu_quick, lambda x: x * torch.sigmoid(1.702 * x), IMAGE),
    "leaky_relu": (lambda x: ops.leaky_relu(x, 0.1), lambda x: F.leaky_relu(x, 0.1), IMAGE),
    "swiglu": (ops.swiglu, lambda a, b: F.silu(a) * b, IMAGE, IMAGE),
    "geglu": (ops.geglu, lambda a, b: F.gelu(a, approximate="tanh") * b, IMAGE, IMAGE),
    "cumsum": (ops.cumsum, lambda x: x.cumsum(-1), IMAGE),
    "sum_rows": (ops.sum_rows, lambda x: x.sum(-1, keepdim=True), IMAGE),
    "mean": (ops.mean, lambda x: x.mean(-1, keepdim=True), IMAGE),
    "argmax": (ops.argmax, lambda x: x.argmax(-1), IMAGE),
    "argsort": (lambda x: ops.argsort(x, descending=True), lambda x: x.argsort(descending=True), IMAGE),
    "top_k": (lambda x: ops.sum_rows(ops.top_k(x, 3)), lambda x: x.topk(3).indices.sum(-1, keepdim=True), IMAGE),
    "norm": (ops.norm, lambda x: F.layer_norm(x, [7]), IMAGE),
    "rms_norm": (ops.rms_norm, lambda x: F.rms_norm(x, [7], eps=1e-5), IMAGE),
    "l2_norm": (ops.l2_norm, lambda x: F.normalize(x, dim=-1), IMAGE),
    "group_norm": (lambda x: ops.group_norm(x, 2), lambda x: F.group_norm(x, 2), IMAGE),
    "soft_max": (lambda x, m: ops.soft_max(x, m, 0.5), lambda x, m: (x / 2 + m).softmax(-1), IMAGE, (6, 7)),
    "diag_mask_inf": (ops.diag_mask_inf, lambda x: x + torch.full((6, 7), -np.inf).triu(1), IMAGE),
    "concat": (lambda *x: ops.concat(x, 1), lambda *x: torch.cat(x, 1), (2, 3, 4), (2, 1, 4), (2, 2, 4)),
    "repeat": (lambda x: ops.repeat(x, (2, 6, 4)), lambda x: x.repeat(2, 2, 1), (3, 4)),
    "pad": (lambda x: ops.pad(x, (1, 2)), lambda x: F.pad(x, (0, 2, 0, 1)), IMAGE),
    "get_rows": (lambda x: ops.get_rows(x, IDS), lambda x: x[torch.tensor(IDS)], (3, 4)),
    "mul_mat": (ops.mul_mat, lambda w, x: F.linear(x, w), (5, 7), IMAGE),
    "mul_mat_id": (
        lambda w, x: ops.mul_mat_id(w, x, IDS),
        lambda w, x: (w[torch.tensor(IDS)] @ x[..., None])[..., 0],
        (3, 5, 7),
        (2, 1, 7),
    ),
    "rope": (lambda x: ops.rope(x, range(3)), rotated, (3, 2, 8)),
    "flash_attn": (
        ops.flash_attn,
        lambda *x: F.scaled_dot_product_attention(*x, enable_gqa=True),
        (4, 3, 32),
        (2, 5, 32),
        (2, 5, 32),
    ),
    "conv_1d": (lambda x, w: ops.conv_1d(x, w, 2, 1), lambda x, w: F.conv1d(x, w, None, 2, 1), (2, 4, 9), (5, 4, 3)),
    "conv_2d": (
        lambda x, w: ops.conv_2d(x, w, (2, 1), (0, 1)),
        lambda x, w: F.conv2d(x, w, None, (2, 1), (0, 1)),
        IMAGE,
        (5, 4, 2, 3),
    ),
    "conv_2d_dw": (ops.conv_2d_dw, lambda x, w: F.conv2d(x, w, groups=4), IMAGE, (4, 1, 2, 3)),
    "conv_transpose_2d": (
        lambda x, w: ops.conv_transpose_2d(x, w, 2),
        lambda x, w: F.conv_transpose2d(x, w, stride=2),
        IMAGE,
        (4, 5, 2, 3),
    ),
    "pool_2d": (lambda x: ops.pool_2d(x, "avg", (2, 3)), lambda x: F.avg_pool2d(x, (2, 3)), IMAGE),
    "interpolate": (
        lambda x: ops.interpolate(x, (9, 14), "bilinear"),
        lambda x: F.interpolate(x, (9, 14), mode="bilinear"),
        IMAGE,
    ),
}


@pytest.mark.parametrize("name", AS_IN_PYTORCH)
def test_an_op_agrees_with_pytorch(name):
    ours, theirs, *shapes = AS_IN_PYTORCH[name]
    arrays = [random(*shape) * (1 + i) for i, shape in enumerate(shapes)]
    for result in eager_and_compiled(ours, *arrays):
        assert_close(result, theirs(*map(torch.tensor, arrays)), 2e-3)


@pytest.mark.parametrize("type", ["f16", "bf16", "q8_0", "q4_K"])
def test_weights_of_any_type_multiply_from_either_side(type):
    weights, x = tn.tensor(random(6, 256) / 16, type), random(3, 256)
    assert weights.type == type
    assert_close(weights, random(6, 256) / 16, 0.02)
    assert_close(x @ weights.T, x @ weights.numpy().T, 0.03)
    assert_close(weights[2:] @ x.T, weights.numpy()[2:] @ x.T, 0.03)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: tn.tensor(random(2, 3)) @ random(2, 3), "do not match"),
        (lambda: tn.tensor(random(4)) + random(2), "do not broadcast"),
        (lambda: tn.tensor(random(2, 3)).reshape(4), "reshape"),
        (lambda: tn.tensor(random(2, 3), "q8_0"), "q8_0"),
        (lambda: tn.tensor(random(2), "f33"), "no type 'f33'"),
        (lambda: tn.tensor(random(1, 1, 1, 1, 1)), "at most 4 axes"),
        (lambda: tn.tensor([2**40]), "cannot hold"),
        (lambda: tn.tensor(["a"]), "real numbers"),
        (lambda: tn.placeholder((-1,)), "-1"),
        (lambda: tn.tensor(random(2, 32), "q8_0")[:, 1:], "cannot be cut"),
        (lambda: ops.conv_2d(random(1, 3, 4, 4), random(1, 2, 1, 1)), "conv_2d"),
        (lambda: tn.Graph([], tn.placeholder((2,)) + 1)(), "not among the graph's inputs"),
        (lambda: tn.Graph(x := tn.placeholder((2,), name="x"), x + 1)(random(3)), "'x' has the shape"),
        (lambda: tn.Graph(x := tn.placeholder((1,), "i32"), ops.get_rows(random(2, 2), x))([7]), "7"),
        (lambda: tn.Graph(x := tn.tensor([1.0]), x), "must be placeholders"),
        (lambda: tn.Graph([], [], device="none"), "no device 'none'"),
    ],
)
def test_a_mistake_is_an_exception(mistake, message):
    with pytest.raises(tn.Error, match=message):
        mistake()
    assert float(tn.tensor(2.0) * 3) == 6


def test_too_large_a_result_is_a_memory_error():
    with pytest.raises(MemoryError):
        ops.repeat([1.0], (2**25, 2**25))


def test_a_graph_reads_its_weights_at_each_call_and_keeps_earlier_results():
    weights, x = random(5, 8), tn.placeholder((3, 8))
    hidden = x @ tn.from_dlpack(weights).T
    graph = tn.Graph(x, [hidden, hidden, ops.relu(hidden)[0]], threads=1)
    first = graph(random(3, 8))
    weights *= 2
    assert_close(graph(random(3, 8))[1], 2 * first[0].numpy())
    assert_close(first[2], np.maximum(random(3, 8) @ random(5, 8).T, 0)[0])
    assert_close(tn.Graph(x, hidden, device="Reference")(random(3, 8)), 2 * first[0].numpy())


def test_a_long_chain_is_computed_and_freed():
    y = x = tn.placeholder((1,))
    for _ in range(100_001):
        y = -y
    assert float(tn.Graph(x, y)([2.0])) == -2
    del y


def test_other_threads_run_and_ctrl_c_stops_a_computation():
    y = x = tn.placeholder((2048, 2048))
    weights = tn.tensor(np.eye(2048)).T
    for _ in range(3000):
        y = y @ weights
    graph, values = tn.Graph(x, y), random(2048, 2048)
    # The timer's thread needs the GIL. Left alone, the graph would outlast any test.
    threading.Timer(0.5, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        graph(values)
    assert time.monotonic() - start < 30
    assert float(tn.tensor(2.0) * 3) == 6
