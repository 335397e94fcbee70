"""One call of a kernel, and the record in which it is handed to other threads."""

from typing import NamedTuple

from upsweep._codegen.llvm.builder import INT, POINTER, VOID, Index, Val

FLOAT_ENVIRONMENT = "[96 x i8]"  # room for any C library's fenv_t


class Task(NamedTuple):
    kernel: Val
    plan: Val
    operands: Val
    shared: Val
    scratch: Val  # the caller's, after which each worker's is `stride` bytes further on
    stride: Val
    workers: Val

    def run(self, thread: Index) -> None:
        """Call the kernel with one thread's scratch memory. The caller is thread 0."""
        scratch = self.scratch + thread * self.stride
        self.kernel.fn.call(VOID, self.kernel, self.plan, self.operands, self.shared, scratch)

    def recorded(self) -> Val:
        """The task in memory, with the caller's floating-point flags, so that all round alike."""
        fn = self.kernel.fn
        record = fn.allocate(f"{{[{len(self)} x i64], {FLOAT_ENVIRONMENT}}}")
        for i, word in enumerate(self):
            (record + 8 * i).store(word)
        fn.call(INT, "fegetenv", record + 8 * len(self))
        return record


def taken_up(record: Val) -> Task:
    """The task that was recorded. This thread now has its caller's floating-point environment."""
    *pointers, stride, workers, environment = (record + 8 * i for i in range(len(Task._fields) + 1))
    record.fn.call(INT, "fesetenv", environment)
    return Task._make([*(x.load(POINTER) for x in pointers), stride.load(), workers.load()])
