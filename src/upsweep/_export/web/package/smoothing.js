/** The options of exponential means and spreads, as their kernels take them. */

import { asCount } from "./arguments.js";

/** @import { Options } from "./index.js" */

/** @type {Record<string, { range: string, fits(x: number): boolean, alpha(x: number): number }>} */
const RATES = {
  alpha: { range: "more than 0 and at most 1", fits: (x) => x > 0 && x <= 1, alpha: (x) => x },
  span: { range: "at least 1", fits: (x) => x >= 1, alpha: (x) => 2 / (x + 1) },
  halflife: { range: "more than 0", fits: (x) => x > 0, alpha: (x) => -Math.expm1(-Math.LN2 / x) },
  com: { range: "at least 0", fits: (x) => x >= 0, alpha: (x) => 1 / (x + 1) },
};

/** @param {Record<string, any>} options */
function alphaOf(options) {
  const [name, ...others] = Object.keys(RATES).filter((key) => key in options);
  if (!name || others.length) {
    throw new TypeError("pass exactly one of alpha, span, halflife and com");
  }
  const [{ range, fits, alpha }, value] = [RATES[name], options[name]];
  if (!fits(value)) throw new RangeError(`${name} must be ${range}, not ${value}`);
  return alpha(value);
}

/**
 * The checked options. `adjust` chooses a variant, and the others are its numbers.
 * @param {Options} options
 */
export function smoothing(options) {
  const { adjust = true, minPeriods = 0, ignoreNa = false, bias = false } = options;
  const alpha = alphaOf(options);
  return {
    adjust,
    alpha,
    decay: 1 - alpha,
    minPeriods: asCount(minPeriods, "minPeriods"),
    ignoreNa: Number(ignoreNa),
    bias: Number(bias),
  };
}
