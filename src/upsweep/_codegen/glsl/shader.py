"""The one fragment shader: it folds the items of a block up to its own, after the block's prefixes.

A fragment can write only its own texel, of four words in each of four textures. So every output
has a fragment, and blocks are short.
"""

import functools
import operator
from typing import NamedTuple

from upsweep._codegen.glsl.language import CHOICE, DIVISION, GLSL
from upsweep._codegen.gpu.body import Body, named, recast
from upsweep._codegen.gpu.states import State, States
from upsweep._core.counts import ceil_div
from upsweep._core.expr import I32, U32, DType, Expr, Exprs, apply, const, substitute
from upsweep._core.program import Program

WIDTH_LOG = 11  # every texture is as wide as WebGL 2 guarantees
TEXEL_WORDS, DRAW_BUFFERS, SAMPLERS = 4, 4, 16

VERTEX = """\
#version 300 es
void main() { gl_Position = vec4((gl_VertexID & 1) * 4 - 1, (gl_VertexID & 2) * 2 - 1, 0, 1); }
"""


class Read(NamedTuple):
    """How a shader reaches a field. With no `sampler` it is a position: its own address."""

    sampler: int | None
    component: int
    walk: int  # shared by the fields that have the same strides
    steady: bool


class Shader(NamedTuple):
    """What one shader's text depends on.

    `reads` are those of the inputs, and then of the parts of each level's prefix.
    """

    program: Program
    axes: int  # of the batch
    reads: tuple[Read | None, ...]
    levels: int
    nested: bool  # each level's prefix is joined to the output by itself, innermost first

    @property
    def walks(self) -> int:
        return len({read.walk for read in self.reads if read})

    @property
    def samplers(self) -> int:
        return len({read.sampler for read in self.reads if read and read.sampler is not None})

    @property
    def targets(self) -> int:
        return ceil_div(len(self.program.project), TEXEL_WORDS)

    @property
    def parameters(self) -> list[str]:
        """The names of `p`'s items. Fragment `j` of axis 0 ends at item `first + j * scale`."""
        axes = range(self.axes + 1)
        return [
            *("zero", "first", "scale"),
            *(f"radix_log{level}" for level in range(self.levels + 1)),
            *(f"{each}{axis}" for axis in axes for each in ("pitch", "size")),
            *(f"walk{walk}_stride{axis}" for walk in range(self.walks) for axis in axes),
            *(f"field{i}" for i, read in enumerate(self.reads) if read),
        ]


def _parameter(name: str) -> Expr:
    return named(name, I32)


class _Fragment:
    def __init__(self, shader: Shader) -> None:
        self._shader, self._program, self.body = shader, shader.program, Body(GLSL)
        along, *self._indices = map(self._index, range(shader.axes + 1))
        self._end = self.body.let("end", _parameter("first") + along * _parameter("scale"))
        self._origins = self.body.lets("origin", tuple(map(self._origin, range(shader.walks))))
        blanks = tuple(const(0, dtype) for dtype in self._program.inputs)
        self._steady = self._fields("steady", 0, blanks, None)
        self._states = States(self._program, self.body, self._steady)

    def _index(self, axis: int) -> Expr:
        pitch, size = (_parameter(f"{each}{axis}").cast(U32) for each in ("pitch", "size"))
        texel = named("texel", U32)
        index = apply("rem", apply("quot", texel, pitch), size) if self._shader.axes else texel
        return self.body.let(f"index{axis}", index.cast(I32))

    def _origin(self, walk: int) -> Expr:
        terms = (x * _parameter(f"walk{walk}_stride{a}") for a, x in enumerate(self._indices, 1))
        return functools.reduce(operator.add, terms, const(0, I32))

    def _value(self, field: int, read: Read, dtype: DType, position: Expr | None) -> Expr:
        """A field's value. A fetch from outside a texture is harmless, and is never used."""
        address = _parameter(f"field{field}") + self._origins[read.walk]
        if position is not None:
            address += position * _parameter(f"walk{read.walk}_stride0")
        if read.sampler is None:
            return address
        return recast(Expr("fetch", U32, (address >> 2,), (read.sampler, read.component)), dtype)

    def _fields(self, name: str, first: int, others: Exprs, position: Expr | None) -> Exprs:
        """`others`, with the fields that vary read at `position`, or with none the steady ones."""
        values = list(others)
        for i, read in enumerate(self._shader.reads[first : first + len(others)]):
            if read and read.steady == (position is None):
                value = self._value(first + i, read, others[i].dtype, position)
                values[i] = self.body.let(f"{name}{i}", value)
        return tuple(values)

    def _prefixes(self) -> list[State]:
        """Each level's prefix, innermost first. A level holds the running states of its blocks."""
        prefixes, entry, blanks = [], self._end, self._states.absent.parts
        for level in range(self._shader.levels):
            entry = self.body.let("entry", entry >> _parameter(f"radix_log{level}"))
            first = len(self._program.inputs) + level * len(blanks)
            place = entry & (const(1, I32) << _parameter(f"radix_log{level + 1}")) - 1
            prefixes.append(State(self._fields("prefix", first, blanks, entry - 1), place.ne(0)))
        return prefixes

    def shown(self) -> Exprs:
        program, states, body = self._program, self._states, self.body
        shift = _parameter("radix_log0")
        begin = body.let("begin", self._end >> shift << shift)
        start = State(states.opening(), begin.eq(0)) if program.seeded else states.absent
        prefixes = self._prefixes()
        if prefixes and not self._shader.nested:
            start, prefixes = states.after(prefixes[1:], prefixes[0]).or_else(start), []
        state, stop = states.variable("state", start), self._end + int(not program.exclusive)
        with body.counting("at", begin, stop, const(1, I32)) as at:
            states.assign(state, states.stepped(state, self._fields("x", 0, self._steady, at)))
        if program.exclusive:
            left = states.after(prefixes, state).otherwise(states.opening())
        else:
            left = states.after(prefixes, State(state.parts)).parts
        own = self._fields("own", 0, self._steady, self._end)
        shown = substitute(program.project, {"left": left, "item": own})
        return body.lets("word", tuple(recast(x, U32) for x in shown))


def _sampler(number: int) -> str:
    place = f"ivec2(i & {2**WIDTH_LOG - 1}, i >> {WIDTH_LOG})"
    return (
        f"uniform highp usampler2D texture{number};\n"
        f"uvec4 fetch{number}(int i) {{ return texelFetch(texture{number}, {place}, 0); }}"
    )


def render(shader: Shader) -> str:
    fragment = _Fragment(shader)
    words = [word.detail for word in fragment.shown()] + ["0u"] * TEXEL_WORDS
    targets = range(shader.targets)
    text = [
        "#version 300 es\nprecision highp float;\nprecision highp int;\n",
        f"uniform int p[{len(shader.parameters)}];",
        *(f"layout(location = {i}) out uvec4 target{i};" for i in targets),
        *map(_sampler, range(shader.samplers)),
        DIVISION,
        CHOICE,
        "void main() {",
        *(f"    int {name} = p[{i}];" for i, name in enumerate(shader.parameters)),
        f"    uint texel = (uint(gl_FragCoord.y) << {WIDTH_LOG}) + uint(gl_FragCoord.x);",
        *fragment.body.lines,
        *(
            f"    target{i} = uvec4({', '.join(words[i * TEXEL_WORDS :][:TEXEL_WORDS])});"
            for i in targets
        ),
        "}\n",
    ]
    return "\n".join(text)
