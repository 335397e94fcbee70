"""A saved minGRU runs in a new process and in ONNX Runtime. Needs the torch and onnx extras."""

import subprocess
import sys
import warnings

import onnxruntime
import torch

import upsweep as us

ELSEWHERE = """
import torch, upsweep.torch
x, expected = torch.load("example.pt")
torch.testing.assert_close(torch.export.load("min_gru.pt2").module()(x), expected)
"""


class MinGRU(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.candidate = (torch.nn.Linear(2, 8) for _ in range(2))

    def forward(self, x):
        update = self.gate(x).sigmoid()
        return us.linear_recurrence(1 - update, update * self.candidate(x), axis=1)


model, sample, x = MinGRU().eval(), (torch.randn(3, 5, 2),), torch.randn(3, 40, 2)
any_length, expected = ({1: torch.export.Dim.DYNAMIC},), model(x).detach()

torch.export.save(torch.export.export(model, sample, dynamic_shapes=any_length), "min_gru.pt2")
torch.save((x, expected), "example.pt")
subprocess.run([sys.executable, "-c", ELSEWHERE], check=True)

with warnings.catch_warnings(action="ignore", category=FutureWarning):  # from within the exporter
    torch.onnx.export(model, sample, "min_gru.onnx", dynamic_shapes=any_length, verbose=False)
(found,) = onnxruntime.InferenceSession("min_gru.onnx").run(None, {"x": x.numpy()})
torch.testing.assert_close(torch.from_numpy(found), expected)
print("min_gru.pt2 and min_gru.onnx give the model's own outputs")
