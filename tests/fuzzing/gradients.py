"""PyTorch's gradients, against the slopes of the definitions along random directions.

The imaginary part of `f(x + ihv)` is `h` times the slope along `v`, and nothing cancels in it.
"""

import numpy as np

from fuzzing import named, steps

_TINY = 1e-100


def _tensors(arrays, rng):
    """With their axes in any order in memory."""
    import torch

    orders = {name: rng.permutation(x.ndim) for name, x in arrays.items()}
    laid = {name: x.transpose(orders[name]).copy() for name, x in arrays.items()}
    return {
        name: torch.from_numpy(x.transpose(np.argsort(orders[name]))).requires_grad_()
        for name, x in laid.items()
    }


def _compare(loss, tensors, rng, what):
    """`loss` is the definition of what the tensors have the gradients of."""
    arrays = {name: x.detach().numpy() for name, x in tensors.items()}
    for name, x in arrays.items():
        direction = rng.normal(size=x.shape)
        slope = np.imag(loss(arrays | {name: x + 1j * _TINY * direction})) / _TINY
        terms = direction * (0 if tensors[name].grad is None else tensors[name].grad.numpy())
        error = 1e-8 * (1 + np.abs(terms).sum())
        assert abs(terms.sum() - slope) <= error, f"{terms.sum()}, not {slope}, in {name} of {what}"


def _smooth_inputs(call, rng):
    """Floats with no ties, whose products stay in range, and with the call's gaps."""
    name, arrays = call.function.__name__, {}
    for key, x in zip("xy", call.arrays, strict=False):
        arrays[key] = np.exp(rng.normal(0, 0.02, x.shape)) * rng.choice([-1, 1], x.shape)
        arrays[key] *= 1 if name in ("cumprod", "linear_recurrence") else rng.normal(size=x.shape)
        if call.options.get("skipna") or name.startswith(("rolling", "ewm", "ffill")):
            arrays[key][np.isnan(x)] = np.nan
    if "initial" in call.options:
        arrays["initial"] = np.array(rng.normal(size=np.shape(call.options["initial"])))
    return arrays


def check_named(seed, backend):
    import torch

    rng = (drawing := named.Named(seed)).rng
    while "arg" in (call := drawing.call()).function.__name__:
        pass

    def with_inputs(arrays):
        initial = {"initial": arrays["initial"]} if "initial" in arrays else {}
        inputs = [arrays[name] for name in "xy" if name in arrays]
        return call._replace(arrays=inputs, options=call.options | initial)

    arrays = _smooth_inputs(call, rng)
    tensors = _tensors(arrays, rng)
    tracked = with_inputs(tensors)
    result = call.function(*tracked.arrays, **tracked.options, backend=backend)
    weights, indices = np.zeros(result.shape), []
    for index in named.sampled(rng, result.shape, call.options["axis"])[:16]:
        value = named.defined(with_inputs(arrays), index)
        if np.isfinite(value) and abs(value) > 1e-4:  # a root has no slope at zero
            weights[index] = rng.normal()
            indices.append(index)
    result.backward(torch.from_numpy(weights))

    def loss(arrays):
        return sum(weights[index] * named.defined(with_inputs(arrays), index) for index in indices)

    _compare(loss, tensors, rng, f"seed {seed} on {backend}: {with_inputs(arrays)}")


def check_steps(seed, backend):
    import torch

    rng = np.random.default_rng(seed)
    model = steps.random_model(rng)
    tensors, rows = _tensors(model.arrays, rng), steps.some_rows(rng, model)
    results = model.call(**tensors, **model.options, backend=backend)
    results = results if model.options["return_state"] else (results,)
    weights = [np.zeros(result.shape) for result in results]

    def of_row(row, channel):
        return [weights[0][row, :, channel], *(last[row, channel] for last in weights[1:])]

    for row in rows:
        for own in of_row(*row):
            own[...] = rng.normal(size=own.shape)
    torch.autograd.backward(results, list(map(torch.from_numpy, weights)))

    def loss(arrays):
        arrays = arrays | {"initial": arrays["initial"] + 0j}
        pairs = (zip(of_row(*row), model.looped(arrays, *row), strict=False) for row in rows)
        return sum((weight * value).sum() for pair in pairs for weight, value in pair)

    _compare(loss, tensors, rng, f"seed {seed} on {backend}: {model}")
