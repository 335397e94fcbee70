import llvmlite.binding as llvm
import pytest
from support import python
from typer.testing import CliRunner

from upsweep._cli.main import app


def run(*arguments):
    return CliRunner().invoke(app, list(arguments))


def test_info():
    lines = run("info").stdout.splitlines()
    assert "threads: 3" in lines
    assert any(line.startswith("cpu: available") for line in lines)


@pytest.mark.parametrize("function", ["cumsum", "rolling_std", "linear_recurrence", "ewma"])
def test_show_prints_a_kernel_and_nothing_else(function):
    source = run("show", function, "--dtype", "float64").stdout
    llvm.parse_assembly(source).verify()
    assert "<8 x double>" in source


def test_show_knows_bfloat16_in_a_new_process():
    code = "from upsweep._cli.main import app; app(['show', 'cumsum', '--dtype', 'bfloat16'])"
    assert "i16" in python(code)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["show", "cumsun"], "must be one of"),
        (["show", "cumsum", "--dtype", "text"], "text"),
        (["show", "cumsum", "--backend", "reference"], "no kernels"),
        (["bench", "--only", "nothing"], "no row"),
        (["bench", "--plot", "chart.docx"], "must end in"),
        (["bench", "--plot", "missing/chart.png"], "not a directory"),
    ],
)
def test_bad_arguments(arguments, message):
    result = run(*arguments)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr
