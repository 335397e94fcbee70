"""Hugging Face's Mamba, with its loop replaced. Needs transformers, and downloads nothing."""

from unittest import mock

import torch
from torch.nn import functional
from transformers.models.mamba import modeling_mamba

import upsweep as us


def scan(x, dt, A, B, C, D, z, delta_bias, return_last_state, **others):
    """The model has its channels before its length, and a transposed view costs nothing."""
    delta = functional.softplus(dt + delta_bias[:, None])
    y, last = us.selective_scan(x.mT, delta.mT, A, B.mT, C.mT, D=D, return_state=True)
    y = y.mT * functional.silu(z)
    return (y, last) if return_last_state else y


def trained(model, tokens):
    hidden = model(tokens, use_cache=False).last_hidden_state
    return hidden, torch.autograd.grad(hidden[..., 0].sum(), list(model.parameters()))


torch.manual_seed(0)
config = modeling_mamba.MambaConfig(vocab_size=100, hidden_size=64, num_hidden_layers=2)
model, tokens = modeling_mamba.MambaModel(config), torch.randint(100, (2, 40))

theirs = trained(model, tokens)
with mock.patch.object(modeling_mamba, "mamba_selective_scan", side_effect=scan) as replaced:
    ours = trained(model, tokens)

assert replaced.call_count == config.num_hidden_layers
torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)
print("The hidden states and every gradient are those of the model's own loop")
