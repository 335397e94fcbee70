"""`upsweep info`."""

import tempfile

import typer

import upsweep as us
from upsweep._backends import cache, registry
from upsweep._cli import errors


def _cache() -> str:
    if (folder := cache.folder()) is None:
        return "off, as UPSWEEP_CACHE_DIR is empty"
    try:
        sizes = [size for _, size, _ in cache.entries(cache.opened(folder))]
        with tempfile.TemporaryFile(dir=folder) as trial:
            trial.write(bytes(2**12))  # a full disk still makes empty files
    except OSError as error:
        return f"{folder} cannot be used ({error.strerror or error}); set UPSWEEP_CACHE_DIR"
    used, most = sum(sizes) / 2**20, cache.MOST_BYTES // 2**20
    return f"{folder} (entries: {len(sizes)}, {used:.1f} of {most} MiB)"


def info() -> None:
    """Show where upsweep can compute on this machine, and how to get what is missing.

    Each such place, like the CPU or CUDA, is a back end. This also shows the number of threads, and
    the folder where compiled code is kept.
    """
    with errors.reported():
        typer.echo(f"upsweep {us.__version__}\nthreads: {us.get_num_threads()}\ncache: {_cache()}")
        for name, status in us.backends().items():
            detail = registry.load(name).describe() if status.available else status.reason
            typer.echo(f"{name}: {'available' if status.available else 'unavailable'} ({detail})")
