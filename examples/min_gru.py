"""A minGRU layer learns to remember the last marked value of a sequence. Needs PyTorch."""

import torch

import upsweep as us

torch.manual_seed(0)


class MinGRU(torch.nn.Module):
    """Its gates see only the input, so the whole sequence is one linear recurrence."""

    def __init__(self, inputs, hidden):
        super().__init__()
        self.gate, self.candidate = (torch.nn.Linear(inputs, hidden) for _ in range(2))

    def forward(self, x):
        update = self.gate(x).sigmoid()
        return us.linear_recurrence(1 - update, update * self.candidate(x), axis=1)


def batch(size=32, length=100):
    values, marked = torch.randn(size, length), torch.rand(size, length) < 0.1
    marked[:, 0] = True
    remembered = us.ffill(torch.where(marked, values, torch.nan), axis=1)
    return torch.stack([values, marked.float()], -1), remembered[..., None]


model = torch.nn.Sequential(MinGRU(2, 8), torch.nn.Linear(8, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
losses = []
for _ in range(300):
    x, target = batch()
    loss = torch.nn.functional.mse_loss(model(x), target)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())

assert losses[-1] < losses[0] / 50
print(f"The loss fell from {losses[0]:.3f} to {losses[-1]:.5f}")
