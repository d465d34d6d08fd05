"""Gradients and training in the Python package, against PyTorch."""

import numpy as np
import pytest

import tenon
from tenon import ops

rng = np.random.default_rng(0)
POINTS = rng.normal(size=(50, 6)).astype("f4")
CLASSES = (POINTS[:, 0] * POINTS[:, 1] > 0).astype("i4")


def new_parameters():
    return [np.random.default_rng(1).normal(0, 0.5, shape).astype("f4") for shape in [(6, 16), (16,), (2, 16)]]


def network(first, bias, second, x, classes):
    return ops.cross_entropy_loss(ops.tanh(x @ first + bias) @ second.T, classes)


def test_gradients_pass_through_slices_and_broadcasts():
    import torch

    x, y, unused = (tenon.placeholder(shape) for shape in [(4, 6), (3,), (2,)])
    loss = ops.sum(ops.sin(x[1:, ::2] * y) * x[0, 3:] + x.T[2, 1:].reshape(3, 1))
    values = [rng.normal(size=each.shape).astype("f4") for each in (x, y, unused)]
    ours = tenon.Graph([x, y, unused], tenon.gradients(loss, [x, y, unused]))(*values)

    a, b = (torch.tensor(each, requires_grad=True) for each in values[:2])
    ((a[1:, ::2] * b).sin() * a[0, 3:] + a.T[2, 1:].reshape(3, 1)).sum().backward()
    for actual, expected in zip(ours, [a.grad, b.grad, np.zeros(2)], strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("name", ["AdamW", "SGD"])
def test_steps_are_pytorchs(name):
    import torch

    ours = new_parameters()
    trainer = tenon.Trainer(network, ours, getattr(tenon, name)(rate=0.05, weight_decay=0.1))
    theirs = [torch.tensor(each, requires_grad=True) for each in new_parameters()]
    optimizer = getattr(torch.optim, name)(theirs, lr=0.05, weight_decay=0.1)
    for x, classes in [*tenon.Dataset(POINTS, CLASSES).batches(16, seed=3)] * 3:
        optimizer.zero_grad()
        logits = (torch.tensor(x) @ theirs[0] + theirs[1]).tanh() @ theirs[2].T
        loss = torch.nn.functional.cross_entropy(logits, torch.tensor(classes).long())
        loss.backward()
        optimizer.step()
        assert trainer.step(x, classes) == pytest.approx(loss.item(), rel=1e-4)
    for actual, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(actual, expected.detach(), atol=1e-4)


def test_fitting_learns_and_measures_what_is_held_out():
    data, held_out = tenon.Dataset(POINTS, CLASSES).split(0.2)
    assert sorted(np.concatenate([data.arrays[0], held_out.arrays[0]])[:, 0]) == sorted(POINTS[:, 0])
    trainer = tenon.Trainer(network, new_parameters(), tenon.AdamW(0.03))
    epochs = trainer.fit(data, epochs=60, batch_size=16, held_out=held_out)
    assert epochs[-1].loss < epochs[0].loss / 10
    assert epochs[-1].held_out_loss == pytest.approx(trainer.evaluate(*held_out.arrays))


def test_a_loss_that_is_not_finite_changes_nothing():
    parameters = new_parameters()
    with pytest.raises(tenon.Error, match="loss at step 1 is nan"):
        tenon.Trainer(network, parameters).step(POINTS * np.nan, CLASSES)
    np.testing.assert_array_equal(parameters[0], new_parameters()[0])


@pytest.mark.parametrize("parameter", [np.zeros(3), np.zeros((3, 3), "f4").T, np.frombuffer(bytes(8), "f4"), [1.0]])
def test_a_parameter_that_cannot_be_changed_in_place_is_refused(parameter):
    with pytest.raises(tenon.Error, match="contiguous, writable float32"):
        tenon.Trainer(ops.sum, [parameter])


def test_an_op_without_a_rule_is_named():
    x = tenon.placeholder((1, 1, 2, 2))
    with pytest.raises(tenon.Error, match="UPSCALE: there is no rule"):
        tenon.gradients(ops.sum(ops.interpolate(x, (4, 4))), [x])
