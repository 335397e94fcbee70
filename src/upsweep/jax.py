"""Importing this registers XLA's custom call, which a saved function or executable needs.

`jax.export.export` takes the call if its `disabled_checks` has
`jax.export.DisabledSafetyCheck.custom_call(TARGET)`.
"""

from upsweep._containers.adapters import ADAPTERS

__all__ = ["TARGET"]

TARGET: str = ADAPTERS["jax"].load().lowering.native_call().TARGET
