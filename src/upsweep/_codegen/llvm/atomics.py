"""Words that threads share, and waiting on them."""

from collections.abc import Callable

from upsweep._codegen.llvm.builder import BIT, INT, VOID, WORD, Cell, Function, Index, Type, Val

LINE = 128  # bytes between words that different threads write: no machine's cache line is longer
_SPINS_BEFORE_YIELDING = 400


def load(address: Val) -> Val:
    return address.fn.emit(WORD, f"load atomic i64, {address} acquire, align 8")


def store(address: Val, value: Index) -> None:
    address.fn.do(f"store atomic {address.fn.word(value)}, {address} release, align 8")


def update(how: str, address: Val, value: Index) -> Val:
    """Apply `add` or `xchg`, and return the value before."""
    return address.fn.emit(WORD, f"atomicrmw {how} {address}, {address.fn.word(value)} acq_rel")


def replace(address: Val, expected: int, value: int) -> Val:
    """Store `value` if the word is `expected`, and return whether it was."""
    instruction = f"cmpxchg {address}, i64 {expected}, i64 {value} acq_rel acquire"
    return address.fn.emit(
        BIT, f"extractvalue {address.fn.emit(Type('{i64, i1}'), instruction)}, 1"
    )


def pause(fn: Function, triple: str) -> None:
    """Tell the core that this is a spin loop, where it has a way to hear that."""
    if triple.startswith("x86"):
        fn.call(VOID, "llvm.x86.sse2.pause")
    elif triple.startswith(("aarch64", "arm64")):
        fn.call(VOID, "llvm.aarch64.hint", fn.constant(1, INT))


def wait_until(address: Val, done: Callable[[Val], Val], triple: str) -> None:
    """Spin briefly, and then give way, as the awaited thread may need this very core."""
    fn = address.fn
    spins = Cell(fn, 0)
    with fn.repeat() as leave_if:
        leave_if(done(load(address)))
        pause(fn, triple)
        spins.set(spins.get() + 1)
        with fn.when(spins.get() > _SPINS_BEFORE_YIELDING):
            fn.call(INT, "sched_yield")
