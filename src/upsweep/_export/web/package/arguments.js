/** Checking a call's arguments. Each error names one, and says what it must be. */

import { dtypeOf, product } from "./arrays.js";

/** @import { Options, Tensor } from "./index.js" */
/** @import { Description, Window } from "./types.js" */

const FLAGS = ["exclusive", "reverse", "center", "valid", "adjust", "ignoreNa", "bias"];
const REALS = ["ddof", "alpha", "span", "halflife", "com"];

/**
 * @param {any} input
 * @param {string} name
 * @returns {Tensor}
 */
export function asTensor(input, name) {
  const { data, shape } = ArrayBuffer.isView(input)
    ? { data: input, shape: [/** @type {any} */ (input).length] }
    : (input ?? {});
  if (!dtypeOf(data)) {
    throw new TypeError(
      `${name} must be a Float32Array, Float64Array or Int32Array, or { data, shape } with one`,
    );
  }
  if (!Array.isArray(shape) || !shape.every((size) => Number.isInteger(size) && size >= 0)) {
    throw new TypeError(`the shape of ${name} must be an array of whole numbers`);
  }
  if (product(shape) !== data.length) {
    throw new RangeError(
      `${name} has shape [${shape}], which is ${product(shape)} items, but its data has ${data.length}`,
    );
  }
  return { data, shape: [...shape] };
}

/**
 * @param {any} value
 * @param {string} name
 * @param {number} least
 * @param {number} most
 * @returns {number}
 */
export function asInteger(value, name, least, most) {
  if (!Number.isInteger(value)) throw new TypeError(`${name} must be an integer, not ${value}`);
  if (value < least || value > most) {
    throw new RangeError(`${name} must be from ${least} to ${most}, not ${value}`);
  }
  return value;
}

/**
 * @param {any} value
 * @param {string} name
 */
export const asCount = (value, name) => asInteger(value, name, 0, Number.MAX_SAFE_INTEGER);

/**
 * @param {any} options
 * @param {Description} description
 * @returns {Options}
 */
export function asOptions(options, { name, options: others }) {
  const known = ["axis", ...others];
  if (typeof options !== "object" || options === null) {
    throw new TypeError(`the options of ${name} must be an object, such as { axis: 0 }`);
  }
  const given = Object.entries(options).filter(
    ([, value]) => value !== undefined && value !== null,
  );
  for (const [key, value] of given) {
    if (!known.includes(key)) {
      throw new TypeError(`${name} has no option ${key}; it has ${known.join(", ")}`);
    }
    if (FLAGS.includes(key) && typeof value !== "boolean") {
      throw new TypeError(`${key} must be true or false, not ${value}`);
    }
    if (REALS.includes(key) && !Number.isFinite(value)) {
      throw new TypeError(`${key} must be a finite number, not ${value}`);
    }
  }
  return Object.fromEntries(given);
}

/**
 * @param {number | undefined} axis
 * @param {number} rank
 */
export function asAxis(axis, rank) {
  if (axis === undefined && rank > 1) {
    throw new TypeError(`the input has ${rank} axes; pass the axis to run along`);
  }
  return (asInteger(axis ?? 0, "axis", -rank, rank - 1) + rank) % rank;
}

/**
 * The window that rows of `length` come to, which reaches no further than they do.
 * @param {number} size
 * @param {number} length
 * @param {Options} options
 * @returns {Window}
 */
export function windowOver(size, length, { center, valid, reverse }) {
  if (valid) return { size, lead: size - 1, outputs: Math.max(length - size + 1, 0) };
  const near = center ? Math.floor((size - 1) / 2) : 0;
  const ahead = reverse ? size - 1 - near : near;
  const [back, lead] = [size - 1 - ahead, ahead].map((reach) => Math.min(reach, length - 1));
  return { size: back + 1 + lead, lead, outputs: length };
}
