/** Finding the kernel for a function, and the variant of it for some options. */

import { asInteger } from "./arguments.js";
import { ARRAYS } from "./arrays.js";
import { kernels } from "./kernels/catalog.js";

/** @import { Backend, Options } from "./index.js" */
/** @import { DType, Kernel, Launch, Window } from "./types.js" */

const SUFFIXES = { float32: "f32", float64: "f64", int32: "i32" };

/** @type {Map<string, Kernel>} */
const loaded = new Map();

/**
 * A function's kernel, or a promise of it until it has been fetched.
 * @param {Backend} backend
 * @param {string} name
 * @param {DType} dtype
 * @returns {Kernel | Promise<Kernel>}
 */
export function loadKernel(backend, name, dtype) {
  const wanted = `${name}_${SUFFIXES[dtype]}`;
  const path = `${backend}/${wanted}`;
  const kernel =
    loaded.get(path) ??
    kernels[path]?.().then((module) => {
      loaded.set(path, module.default);
      return module.default;
    });
  if (kernel) return kernel;
  const others = Object.keys(kernels).filter((key) => key.endsWith(`/${wanted}`));
  throw new TypeError(
    others.length
      ? `${backend} has no ${name} for ${dtype}; use ${others.map((key) => key.split("/")[0]).join(" or ")}`
      : `this export has no ${name} for ${dtype}`,
  );
}

/**
 * @param {{ option: string, dtype: DType | "int64" }} number Such as "ddof", or "initial1" for a member.
 * @param {Record<string, any>} options
 */
function numberFrom({ option, dtype }, options) {
  const [name, member = 0] = option.split(/(?=\d)/);
  const value = [options[name]].flat()[Number(member)];
  if (typeof value !== "number") throw new TypeError(`${name} must be a number, not ${value}`);
  if (dtype === "float32" || dtype === "float64") return ARRAYS[dtype].of(value);
  asInteger(value, name, -(2 ** 31), 2 ** 31 - 1);
  return dtype === "int64" ? Int32Array.of(value, value >> 31) : Int32Array.of(value);
}

/**
 * The name of the options' variant. A flag may have none, as where `reverse` only moves a window.
 * @param {Kernel} kernel
 * @param {Options} options
 */
function variantOf({ variants }, { exclusive, reverse, initial, limit, adjust }) {
  const [hasInitial, hasLimit] = [initial !== undefined, limit !== undefined];
  return Object.entries({ exclusive, reverse, initial: hasInitial, limit: hasLimit, adjust })
    .flatMap(([flag, isSet]) => (isSet && flag in variants ? [flag] : []))
    .join(" ");
}

/**
 * @template {Kernel} K
 * @param {K} kernel
 * @param {{ outer: number, length: number, inner: number, window?: Window }} geometry
 * @param {Options} options
 * @returns {Launch<K>}
 */
export function launchOf(kernel, geometry, options) {
  const variant = variantOf(kernel, options);
  const { numbers, results } = kernel.variants[variant];
  return {
    kernel,
    variant,
    ...geometry,
    numbers: numbers.map((x) => numberFrom(x, options)),
    results,
  };
}
