/** Typed arrays and shapes. */

/** @import { Data, Tensor } from "./index.js" */
/** @import { DType, Launch } from "./types.js" */

export const ARRAYS = { float32: Float32Array, float64: Float64Array, int32: Int32Array };

/** The bytes in a scalar on a GPU. */
export const WORD = 4;

/** @param {readonly number[]} sizes */
export const product = (sizes) => sizes.reduce((total, size) => total * size, 1);

/** @param {Launch} launch */
export const outputCount = ({ outer, length, inner, window }) =>
  outer * (window?.outputs ?? length) * inner;

/**
 * A typed array's dtype, by its tag, as one from another frame has other classes.
 * @param {any} data
 */
export function dtypeOf(data) {
  const dtypes = /** @type {DType[]} */ (Object.keys(ARRAYS));
  return dtypes.find((dtype) => ARRAYS[dtype].name === data?.[Symbol.toStringTag]);
}

/**
 * @param {Data} data
 * @param {DType} dtype
 * @returns {Data}
 */
export const converted = (data, dtype) =>
  dtypeOf(data) === dtype ? data : new ARRAYS[dtype](data);

/**
 * @param {readonly number[]} shape
 * @param {number} axis
 */
export const along = (shape, axis) => ({
  outer: product(shape.slice(0, axis)),
  length: shape[axis],
  inner: product(shape.slice(axis + 1)),
});

/**
 * The shape that all of these broadcast to, by NumPy's rules.
 * @param {number[][]} shapes
 */
export function commonShape(shapes) {
  const rank = Math.max(...shapes.map((shape) => shape.length));
  return Array.from({ length: rank }, (_, axis) => {
    const sizes = new Set(shapes.map((shape) => shape.at(axis - rank) ?? 1));
    sizes.delete(1);
    if (sizes.size > 1) {
      throw new RangeError(`the shapes ${JSON.stringify(shapes)} do not broadcast together`);
    }
    return [...sizes][0] ?? 1;
  });
}

/**
 * @param {Tensor} tensor
 * @param {number[]} shape
 * @param {DType} dtype
 */
export function broadcast(tensor, shape, dtype) {
  let data = converted(tensor.data, dtype);
  for (let axis = shape.length - 1, block = 1; axis >= 0; block *= shape[axis--]) {
    if ((tensor.shape.at(axis - shape.length) ?? 1) === shape[axis]) continue;
    const repeated = new ARRAYS[dtype](data.length * shape[axis]);
    for (let from = 0, to = 0; to < repeated.length; from += block) {
      for (let copy = 0; copy < shape[axis]; copy++) {
        for (let i = 0; i < block; i++) repeated[to++] = data[from + i];
      }
    }
    data = repeated;
  }
  return data;
}
