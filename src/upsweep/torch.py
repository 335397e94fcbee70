"""Importing this defines PyTorch's operation `upsweep::run`, which `torch.export.load` needs."""

import upsweep._containers.torch  # noqa: F401

__all__: list[str] = []
