"""CUDA's compiler, which needs neither a GPU nor the simulator."""

from cuda_simulator import NVRTC, compiler
from support import python
from typer.testing import CliRunner

from upsweep._cli.main import app


def test_show_prints_ptx():
    result = CliRunner().invoke(app, ["show", "rolling_std", "--backend", "cuda", "--assembly"])
    assert ".entry pass0" in result.stdout


def test_compiling_leaves_the_encoding_of_files_alone():
    code = """
        import locale
        from upsweep._backends.cuda import compiler
        print(locale.getencoding())
        compiler.ptx("__global__ void pass0() {}", 75)
        print(locale.getencoding())
    """
    before, after = python(code, LC_ALL="C.UTF-8").split()
    assert after == before


def test_code_is_kept_for_each_architecture(tmp_path, monkeypatch):
    monkeypatch.setenv("UPSWEEP_CACHE_DIR", str(tmp_path))
    text = 'extern "C" __global__ void pass0(int* x) { *x = 1; }'
    images = [NVRTC(text, architecture) for architecture in (75, 90)]
    monkeypatch.delattr(compiler, "_compiled")
    assert [NVRTC(text, architecture) for architecture in (75, 90)] == images
    assert images[0] != images[1]
