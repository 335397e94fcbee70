"""A linear-chain CRF: its loss and gradients, and Viterbi decoding. Needs pytorch-crf."""

import numpy as np
import torch
import torchcrf

import upsweep as us

VECTORS = {"axis": 1, "item_ndim": 1, "state_ndim": 1}


def log_partition(emissions, transitions):
    def step(scores, emitted, transitions):
        return np.logaddexp.reduce(scores[:, None] + transitions, 0) + emitted

    first, later = emissions[:, 0], emissions[:, 1:]
    _, last = us.reductions(
        step, later, initial=first, params=transitions, return_state=True, **VECTORS
    )
    return last.logsumexp(1)


def loss(emissions, transitions, tags):
    path = emissions.gather(2, tags[..., None]).sum() + transitions[tags[:, :-1], tags[:, 1:]].sum()
    return log_partition(emissions, transitions).sum() - path


def decode(emissions, transitions):
    def step(state, emitted, transitions):
        paths = state[0][:, None] + transitions
        return paths.max(0) + emitted, paths.argmax(0)

    def follow(tag, pointers):
        return np.where(np.arange(len(pointers)) == tag, pointers, 0).sum()

    first = emissions[:, 0], np.zeros(len(transitions), int)
    scores, pointers = us.reductions(
        step, emissions[:, 1:], initial=first, params=transitions, **VECTORS
    )
    last = scores[:, -1].argmax(1)
    return us.reductions(
        follow, pointers, 1, item_ndim=1, initial=last, include_initial=True, reverse=True
    )


torch.manual_seed(0)
layer = torchcrf.CRF(12, batch_first=True)
layer.start_transitions.data[:] = layer.end_transitions.data[:] = 0
emissions, tags = torch.randn(4, 50, 12, requires_grad=True), torch.randint(12, (4, 50))
everywhere = torch.ones_like(tags, dtype=torch.bool)

ours, theirs = loss(emissions, layer.transitions, tags), -layer(emissions, tags, everywhere)
inputs = emissions, layer.transitions
torch.testing.assert_close(ours, theirs)
gradients = (torch.autograd.grad(each, inputs) for each in (ours, theirs))
torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)
assert decode(*inputs).tolist() == layer.decode(emissions, everywhere)
print(f"The loss is {ours:.2f}; its gradients and the best paths are those of pytorch-crf")
