"""Importing this defines PyTorch's operation `upsweep::run`, which `torch.export.load` needs."""

from upsweep._containers.adapters import ADAPTERS

__all__: list[str] = []

ADAPTERS["torch"].load()
