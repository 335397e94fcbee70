"""Gated linear attention, whose 64 by 64 states are never stored. Needs PyTorch."""

import numpy as np
import torch

import upsweep as us


def remember(memory, item):
    gate, key, value, _ = item
    return gate * memory + key[:, None] * value


def recall(memory, item):
    return item[3] @ memory


def attend(gate, k, v, q):
    shapes = {"item_ndim": (0, 1, 1, 1), "state_ndim": 2, "initial": np.zeros((64, 64), "f4")}
    return us.reductions(remember, (gate, k, v, q), 1, output=recall, **shapes)


def quadratic(gate, k, v, q):
    decay = gate.log().cumsum(1)
    return (q @ k.mT * (decay[:, :, None] - decay[:, None]).tril().exp().tril()) @ v


torch.manual_seed(0)
inputs = [
    x.requires_grad_() for x in (1 - torch.rand(8, 100) / 10, *torch.randn(3, 8, 100, 64) / 8)
]
ours, theirs = attend(*inputs), quadratic(*inputs)
torch.testing.assert_close(ours, theirs)
gradients = (torch.autograd.grad(y.square().sum(), inputs) for y in (ours, theirs))
torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)
print("Values and gradients are those of the quadratic form")
