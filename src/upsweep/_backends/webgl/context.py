"""An OpenGL context with no window, which compiles shaders and runs plans."""

import functools
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import moderngl
import numpy as np

from upsweep import _system
from upsweep._backends.protocol import BackendUnavailable
from upsweep._backends.webgl import draws
from upsweep._backends.webgl.draws import Draw, Plan, Texture
from upsweep._codegen.glsl.shader import TEXEL_WORDS, VERTEX, WIDTH_LOG, Shader, render
from upsweep._core.counts import ceil_div
from upsweep._core.program import CACHE_SIZE

_BLANK = "#version 300 es\nvoid main() {}"
_WIDTH = 1 << WIDTH_LOG


def _size(texels: int) -> tuple[int, int]:
    return min(texels, _WIDTH), ceil_div(texels, _WIDTH)


class Context:
    """OpenGL as a `from_host.Device`."""

    word_bytes, plan, longest = 4, staticmethod(draws.plan), staticmethod(draws.longest)

    def __init__(self) -> None:
        # A thread has one current context, and the caller's may be in use.
        self._thread, self._process = ThreadPoolExecutor(1, "upsweep-webgl"), os.getpid()
        self._triangles: dict[Shader, Any] = {}
        self._thread.submit(self._start).result()

    def _start(self) -> None:
        try:
            self._gl: Any = moderngl.create_context(standalone=True, **_system.OPENGL_OPTIONS)
            self._gl.program(vertex_shader=VERTEX, fragment_shader=_BLANK).release()
        except Exception as error:  # moderngl raises nothing more particular
            raise BackendUnavailable(
                f"no OpenGL driver for GLSL ES 3.00 would start ({error}); install your GPU's, or "
                "on Debian with no GPU, apt install libegl1 libegl-mesa0 libgl1 libgl1-mesa-dri"
            ) from None
        self.name: str = "{GL_RENDERER}, OpenGL {GL_VERSION}".format_map(self._gl.info)
        self._idle = self._gl.simple_framebuffer((1, 1))
        # A viewport past its own limit is cut short, with no error.
        rows = min(self._gl.info["GL_MAX_TEXTURE_SIZE"], self._gl.info["GL_MAX_VIEWPORT_DIMS"][1])
        self.buffer_bytes: int = self.word_bytes * _WIDTH * rows

    def _check(self) -> None:
        """Raise if the driver has errors. All are taken, or the rest would fail the next call."""
        errors = set(iter(lambda: self._gl.error, "GL_NO_ERROR"))
        if "GL_OUT_OF_MEMORY" in errors:
            raise MemoryError(f"{self.name} is out of memory; scan less at once")
        if errors:
            raise RuntimeError(f"{self.name} failed with {', '.join(sorted(errors))}")

    def _compiled(self, shader: Shader) -> Any:
        program = self._gl.program(vertex_shader=VERTEX, fragment_shader=render(shader))
        for unit in range(shader.samplers):
            if uniform := program.get(f"texture{unit}", None):
                uniform.value = unit
        return self._gl.vertex_array(program, [])

    def _triangle(self, shader: Shader) -> Any:
        """A triangle that covers the target, and is painted by `shader`."""
        if shader not in self._triangles:
            if len(self._triangles) >= CACHE_SIZE:
                oldest = self._triangles.pop(next(iter(self._triangles)))
                oldest.program.release()
                oldest.release()
            self._triangles[shader] = self._compiled(shader)
        return self._triangles[shader]

    def _draw(self, draw: Draw, textures: dict[Texture, Any], targets: list[Any]) -> None:
        triangle = self._triangle(draw.shader)
        if uniform := triangle.program.get("p", None):  # the compiler drops what is not read
            uniform.write(np.array(draw.parameters[: uniform.array_length]).astype(np.int32))
        for unit, texture in enumerate(draw.textures):
            textures.get(texture, textures[0, 0]).use(unit)
        framebuffer = self._gl.framebuffer(targets)
        try:
            framebuffer.use()
            triangle.render(vertices=3)
        finally:
            self._idle.use()  # moderngl binds the last one used again, even if that was released
            framebuffer.release()

    def _filled(self, plan: Plan, source: np.ndarray, made: ExitStack) -> dict[Texture, Any]:
        def texture(texels: int, words: int, data: np.ndarray | None = None) -> Any:
            new = self._gl.texture(_size(texels), words, data, dtype="u4")
            made.callback(new.release)
            self._check()
            return new

        words = source.view(np.uint32)
        padded = np.resize(words, _size(max(words.size, 1)))
        textures = {(0, 0): texture(padded.size, 1, padded)}
        for layer, draw in enumerate(plan.draws, 1):
            if not draw.texels:
                continue
            targets = [texture(draw.texels, TEXEL_WORDS) for _ in range(draw.shader.targets)]
            self._draw(draw, textures, targets)
            textures |= {(layer, i): target for i, target in enumerate(targets)}
        return textures

    def run(self, plan: Plan, source: np.ndarray, result_bytes: int) -> np.ndarray:
        if os.getpid() != self._process:
            raise BackendUnavailable("an OpenGL context does not survive a fork; use spawn")
        return self._thread.submit(self._run, plan, source, result_bytes).result()

    def _run(self, plan: Plan, source: np.ndarray, result_bytes: int) -> np.ndarray:
        result = np.empty(result_bytes // self.word_bytes, np.uint32)
        with ExitStack() as made:
            textures = self._filled(plan, source, made)

            @functools.cache
            def texels(texture: Texture) -> np.ndarray:
                return np.frombuffer(textures[texture].read(), np.uint32).reshape(-1, TEXEL_WORDS)

            for (layer, target), component, offset in plan.results:
                plane = result[offset // self.word_bytes :][: plan.draws[layer - 1].texels]
                plane[:] = texels((layer, target))[: plane.size, component]
            self._check()  # a driver may allocate a texture only when it is drawn to
        return result.view(np.uint8)


default = functools.cache(Context)
