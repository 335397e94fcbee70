"""Volume rendering over rays of different lengths, packed into one array. Needs PyTorch."""

import torch

import upsweep as us

torch.manual_seed(0)
samples = torch.randint(1, 64, (500,))
ray = torch.repeat_interleave(samples)
opacity, colour = torch.rand(len(ray)) / 4, torch.rand(len(ray), 3)
opacity[::50] = 1  # solid surfaces, where a gradient found by division would be NaN
opacity.requires_grad_()

transmittance = us.cumprod(1 - opacity, exclusive=True, segments=ray)
pixels = torch.zeros(len(samples), 3).index_add(0, ray, (transmittance * opacity)[:, None] * colour)
(gradient,) = torch.autograd.grad(pixels.sum(), opacity)

ray_by_ray = [
    torch.cat([torch.ones(1), 1 - a[:-1]]).cumprod(0) for a in opacity.split(list(samples))
]
(expected,) = torch.autograd.grad((torch.cat(ray_by_ray) * opacity * colour.sum(1)).sum(), opacity)
torch.testing.assert_close(gradient, expected)
print(f"Rendered {len(samples)} rays from {len(ray)} samples; every gradient is finite")
