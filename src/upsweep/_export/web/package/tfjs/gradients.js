/** Gradients as scans. Nothing is divided, and each is made of operations that have gradients. */

import { asAxis } from "../arguments.js";
import { along } from "../arrays.js";

/** @import * as tfjs from "@tensorflow/tfjs-core" */

/** The kernel of `h[t] = a[t] * h[t - 1] + b[t]`. */
export const RECURRENCE = "UpsweepLinearRecurrence";

/**
 * @param {typeof tfjs} tf
 * @returns {tfjs.GradConfig[]}
 */
export function gradients(tf) {
  /**
   * Each item's successor in a scan along axis 1, and zero for the last.
   * @param {tfjs.Tensor} x
   * @param {boolean} reverse
   */
  function following(x, reverse) {
    const [outer, length, inner] = x.shape;
    const end = tf.zeros([outer, 1, inner]);
    if (length === 1) return tf.zerosLike(x);
    const rest = tf.slice(x, [0, reverse ? 0 : 1, 0], [outer, length - 1, inner]);
    return tf.concat(reverse ? [end, rest] : [rest, end], 1);
  }

  /**
   * For each item, the sum of `dy` from there on, each times the `gains` on the way to it.
   * @param {tfjs.Tensor} gains
   * @param {tfjs.Tensor} dy
   * @param {boolean} reverse
   * @returns {tfjs.Tensor}
   */
  const carriedBack = (gains, dy, reverse) =>
    tf
      .engine()
      .runKernel(
        RECURRENCE,
        { a: following(gains, reverse), b: dy },
        { axis: 1, reverse: !reverse },
      );

  /**
   * `x`, with zero for an overflow that a zero `factor` meets. The mask is kept off the tape.
   * @param {tfjs.Tensor} x
   * @param {tfjs.Tensor} factor
   */
  const withoutOverflows = (x, factor) =>
    tf.customGrad(() => ({
      value: tf.where(tf.logicalOr(tf.notEqual(factor, 0), tf.isFinite(x)), x, tf.zerosLike(x)),
      gradFunc: (/** @type {tfjs.Tensor} */ dy) => dy,
    }))(x);

  /**
   * @param {tfjs.Tensor} dy
   * @param {tfjs.Tensor} x
   * @param {any} attrs
   */
  function ofProduct(dy, x, { axis, exclusive, reverse }) {
    if (!x.size) return tf.zerosLike(dy);
    // Its own slice, concat and where stop at rank 4 or 6 on some back ends.
    const shape = Object.values(along(x.rank ? x.shape : [1], asAxis(axis, x.rank || 1)));
    const [items, given] = [x, dy].map((each) => tf.reshape(tf.cast(each, "float32"), shape));
    const before = tf.cumprod(items, 1, true, reverse);
    const after = carriedBack(items, exclusive ? following(given, reverse) : given, reverse);
    const slopes = tf.mul(withoutOverflows(before, after), withoutOverflows(after, before));
    return tf.reshape(slopes, x.shape);
  }

  /** @typedef {(dy: any, saved: tfjs.Tensor[], attrs: any) => Record<string, () => tfjs.Tensor>} Rule */

  /** @type {Rule} */
  const sum = (dy, _, { axis, exclusive, reverse }) => ({
    x: () => tf.cumsum(dy, axis, exclusive, !reverse),
  });
  /** @type {Rule} */
  const product = (dy, [x], attrs) => ({ x: () => ofProduct(dy, x, attrs) });
  /** @type {Rule} */
  const recurrence = (dh, [a, h], { reverse }) => ({
    a: () => tf.mul(carriedBack(a, dh, reverse), following(h, !reverse)),
    b: () => carriedBack(a, dh, reverse),
  });
  return [
    { kernelName: "Cumsum", gradFunc: sum },
    { kernelName: "Cumprod", inputsToSave: ["x"], gradFunc: product },
    { kernelName: RECURRENCE, inputsToSave: ["a"], outputsToSave: [true], gradFunc: recurrence },
  ];
}
