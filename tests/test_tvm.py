"""A Relax model with the pass, beside the same model without it."""

import numpy as np
import pytest
import tvm
import tvm_ffi
from support import python, same
from tvm import relax

import upsweep as us
from upsweep._bench import frameworks
from upsweep._bench import relax as bench

pytestmark = pytest.mark.needs("g++")  # TVM links with it
VDevice = getattr(relax, "VDevice", None) or tvm.ir.VDevice  # it moved in 0.27
SCANS = [
    (relax.op.cumsum, {"axis": 0}),
    (relax.op.cumsum, {"axis": -2}),
    (relax.op.cumsum, {"axis": 2}),
    (relax.op.cumsum, {}),
    (relax.op.cumsum, {"axis": 1, "dtype": "int32", "exclusive": True}),
    (relax.op.cumprod, {"axis": -1, "dtype": "float64", "exclusive": True}),
]


def model(scans=SCANS[:1], device=None, shape=None):
    """Of three sizes, symbolic by default, with other operators on either side of the scans."""
    builder, sizes = relax.BlockBuilder(), shape or [tvm.tirx.Var(name, "int64") for name in "lmn"]
    x = relax.Var("x", relax.TensorType(sizes, "float32", vdevice=device))
    with builder.function("main", [x]):
        with builder.dataflow():
            items = builder.emit(relax.op.negative(x))
            scanned = [builder.emit(scan(items, **options)) for scan, options in scans]
            results = builder.emit_output(relax.Tuple([relax.op.add(y, y) for y in scanned]))
        builder.emit_func_output(results)
    return builder.get()


def runner(executable):
    main = relax.VirtualMachine(executable, tvm.cpu())["main"]
    return lambda x: [y.numpy() for y in main(tvm.runtime.tensor(x))]


@pytest.fixture(scope="module")
def built():
    replaced = us.tvm.ReplaceScans()(model(SCANS))
    assert "R.cum" not in replaced.script()
    return tvm.compile(replaced, "llvm")


def test_the_results_are_tvms_own(built, rng):
    ours = runner(built)
    for shape in [(1500, 1, 2), (2, 1, 1500), (20, 30, 40)]:
        # With symbolic sizes, TVM takes seconds to compile each of its own scans.
        theirs = runner(tvm.compile(model(SCANS, shape=shape), "llvm"))
        x = rng.choice(np.float32([-2, -1, 0.5, 1]), shape)
        for actual, expected in zip(ours(x), theirs(x), strict=True):
            same(actual, expected)
    assert [y.size for y in ours(np.ones((2, 0, 3), "f4"))] == [0] * len(SCANS)


@pytest.mark.parametrize("axis", [3, -4])
def test_an_axis_out_of_range_is_refused(axis):
    with pytest.raises(ValueError, match=f"axis {axis} is out of bounds"):
        us.tvm.ReplaceScans()(model([(relax.op.cumsum, {"axis": axis})]))


def test_a_strided_tensor_is_refused():
    builder, x = relax.BlockBuilder(), relax.Var("x", relax.TensorType((4,), "float32"))
    with builder.function("main", [x]):
        builder.emit_func_output(relax.op.cumsum(x, 0))
    executable = tvm.compile(us.tvm.ReplaceScans()(builder.get()), "llvm")
    with pytest.raises(ValueError, match="contiguous"):
        relax.VirtualMachine(executable, tvm.cpu())["main"](
            tvm_ffi.from_dlpack(np.ones(8, "f4")[::2])
        )


@pytest.mark.slow
def test_an_export_runs_without_upsweep(built, tmp_path):
    built.export_library(str(tmp_path / "model.so"))
    code = f"""
        import sys
        sys.modules.update(upsweep=None, llvmlite=None, torch=None)
        import numpy as np, tvm.relax
        library = tvm.runtime.load_module("{tmp_path}/model.so")
        main = tvm.relax.VirtualMachine(library, tvm.cpu())["main"]
        print(main(tvm.runtime.tensor(-np.float32([[[2**24, 1, 1]]])))[2].numpy().ravel() - 2**25)
    """
    assert python(code) == "[0. 0. 4.]"


def test_other_targets_are_left_alone():
    with tvm.target.Target({"kind": "cuda", "arch": "sm_80"}):
        assert "R.cumsum" in us.tvm.ReplaceScans()(model()).script()
    on_gpu = model(device=VDevice({"kind": "cuda", "arch": "sm_80"}))
    tvm.ir.assert_structural_equal(us.tvm.ReplaceScans()(on_gpu), on_gpu)


def test_the_target_chooses_the_instructions(tmp_path):
    with tvm.target.Target({"kind": "llvm", "mtriple": "aarch64-linux-gnu"}):
        (library,) = us.tvm.ReplaceScans()(model()).attrs["external_mods"]
    library.write_to_file(str(tmp_path / "scans.o"))
    assert (tmp_path / "scans.o").read_bytes()[18] == 183  # the ELF header's number for it
    with (
        tvm.target.Target({"kind": "llvm", "mtriple": "wasm32-unknown-unknown"}),
        pytest.raises(ValueError, match="64-bit"),
    ):
        us.tvm.ReplaceScans()(model())


def test_the_benchmark_races_equal_models():
    duel = bench.DUELS[-1]._replace(shape=(64, 2))
    assert frameworks.run(duel, rounds=1).rival == "TVM"
