"""What a kernel may take for granted about the CPU that runs it."""

from typing import NamedTuple


class Machine(NamedTuple):
    triple: str
    alone: bool = False  # one thread does all, with no atomics, and `shared` is not used
    avoids_division: bool = False  # its fused multiply-add is the quicker way to a quotient
    vector_bytes: int = 16
    streams_from: int = 1  # threads; fewer do better with ordinary stores

    @property
    def is_wasm(self) -> bool:
        return self.triple.startswith("wasm")

    @property
    def has_few_registers(self) -> bool:
        """Whether it is known to spill from 16 of them, as AVX2 and WebAssembly do."""
        return self.is_wasm or self.vector_bytes == 32
