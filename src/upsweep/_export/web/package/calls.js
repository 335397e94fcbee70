/** One call of a function, from the caller's arguments to its result. */

import { asAxis, asCount, asInteger, asOptions, asTensor, windowOver } from "./arguments.js";
import { ARRAYS, along, broadcast, commonShape, dtypeOf, outputCount, product } from "./arrays.js";
import { launchOf, loadKernel } from "./launches.js";
import { smoothing } from "./smoothing.js";

/** @import { Backend, Options, Tensor } from "./index.js" */
/** @import { Description, DType, Engine } from "./types.js" */

/**
 * A number as a tensor. It has no say in the dtype, unless it is a fraction among integers.
 * @param {number} number
 * @param {Tensor} other
 * @param {Engine} engine
 * @returns {Tensor}
 */
function beside(number, other, engine) {
  const dtype = /** @type {DType} */ (dtypeOf(other.data));
  const fits = dtype !== "int32" || number === (number | 0);
  return { data: ARRAYS[fits ? dtype : engine.widestFloat].of(number), shape: [] };
}

/**
 * @param {Description} description
 * @param {any[]} given
 * @param {Engine} engine
 * @returns {{ tensors: Tensor[], size?: number, options: unknown }}
 */
function parsed({ name, family, members }, given, engine) {
  if (family === "recurrence") {
    const b = asTensor(given[1], "b");
    const a = typeof given[0] === "number" ? beside(given[0], b, engine) : asTensor(given[0], "a");
    return { tensors: [a, b], options: given[2] };
  }
  if (family === "window") {
    const names = members === null ? ["x"] : ["x", "y"];
    const [window, options] = given.slice(names.length);
    const size = asInteger(window, "window", 1, 2 ** 31 - 1);
    return { tensors: names.map((each, i) => asTensor(given[i], each)), size, options };
  }
  if (members !== null && !(Array.isArray(given[0]) && given[0].length === members)) {
    throw new TypeError(`${name} takes an array of ${members} inputs, one for each member`);
  }
  const inputs = members === null ? [given[0]] : /** @type {unknown[]} */ (given[0]);
  return { tensors: inputs.map((x) => asTensor(x, "x")), options: given[1] };
}

/**
 * The call's dtype. Integers become floats beside floats, or where a result may be no integer.
 * @param {Description} description
 * @param {Tensor[]} tensors
 * @param {Options} options
 * @param {Engine} engine
 * @returns {DType}
 */
function computedAs({ dtypes, shortGivesNaN }, tensors, { valid, minPeriods = 1 }, engine) {
  const given = new Set(tensors.map(({ data }) => /** @type {DType} */ (dtypeOf(data))));
  if (given.size > 1) return given.has("float64") ? "float64" : engine.widestFloat;
  if (!given.has("int32")) return [...given][0];
  const mayGiveNaN = shortGivesNaN && !valid && minPeriods > 1;
  return dtypes.includes("int32") && !mayGiveNaN ? "int32" : engine.widestFloat;
}

/**
 * @param {Backend} backend
 * @param {Engine} engine
 * @param {Description} description
 * @param {unknown[]} given
 */
export async function call(backend, engine, description, given) {
  const { tensors, size, options: unchecked = {} } = parsed(description, given, engine);
  const options = asOptions(unchecked, description);
  options.ddof ??= 1;
  if (size) {
    const least = asInteger(options.minPeriods ?? size, "minPeriods", 0, size);
    options.minPeriods = Math.max(least, description.fewestValues);
  }
  if (description.family === "smoothing") Object.assign(options, smoothing(options));
  // To fill within a limit is to take the last value of a window.
  const reach = options.limit === undefined ? size : asCount(options.limit, "limit") + 1;
  const parts = description.family === "scan" ? (description.members ?? 1) : 1;
  if (options.initial !== undefined && [options.initial].flat().length !== parts) {
    throw new TypeError(
      `initial must be ${parts > 1 ? `${parts} numbers` : "a number"}, as the state is`,
    );
  }

  const common = commonShape(tensors.map(({ shape }) => shape));
  const isFlat = !common.length || (description.flattens && options.axis === undefined);
  const shape = isFlat ? [product(common)] : common;
  const axis = asAxis(options.axis, shape.length);
  const window = reach ? windowOver(reach, shape[axis], options) : undefined;
  const dtype = computedAs(description, tensors, options, engine);
  let inputs = tensors.map((tensor) => broadcast(tensor, common, dtype));

  let kernel = loadKernel(backend, description.name, dtype);
  if (kernel instanceof Promise) {
    inputs = inputs.map((data) => data.slice()); // the caller may reuse its arrays meanwhile
    kernel = await kernel;
  }
  const launch = launchOf(kernel, { ...along(shape, axis), window }, options);
  const outputs = outputCount(launch)
    ? await engine.compute(launch, inputs)
    : launch.results.map((result) => new ARRAYS[result](0));
  const written = shape.with(axis, window?.outputs ?? shape[axis]);
  const results = outputs.map((data) => ({ data, shape: [...written] }));
  return description.givesTuple ? results : results[0];
}
