import type { Functions } from "./kernels/functions.js";

export type Backend = "wasm" | "webgl" | "webgpu";

/** Float64Array is for wasm only. */
export type Data = Float32Array | Float64Array | Int32Array;

/** The items are in row-major order. */
export interface Tensor {
  data: Data;
  shape: number[];
}

/** A bare typed array has one axis. */
export type Input = Data | { data: Data; shape: readonly number[] };

export interface Options {
  /** It may be left out if there is only one. Otherwise cumsum and cumprod then flatten. */
  axis?: number;
  /** Leave item i out of output i. */
  exclusive?: boolean;
  /** Run from the last item to the first. A window then starts at its item and looks ahead. */
  reverse?: boolean;
  /** The state before the first item. */
  initial?: number | readonly number[];
  /** A variance divides by the count less this. The default is 1. */
  ddof?: number;
  /** Fewer values give NaN, or the position -1. The default is the window's size, if any. */
  minPeriods?: number;
  /** Centre each window on its item. */
  center?: boolean;
  /** Return only the whole windows. */
  valid?: boolean;
  /** Fill at most so many in a row. */
  limit?: number;
  /** Each item leaves those before it `1 - alpha` of their weight. Or pass one of the next three. */
  alpha?: number;
  /** `alpha` is `2 / (span + 1)`. */
  span?: number;
  /** A weight halves over so many items. */
  halflife?: number;
  /** `alpha` is `1 / (com + 1)`. */
  com?: number;
  /** Give every value the same weight at first. The default is true. */
  adjust?: boolean;
  /** Nothing fades at a gap. */
  ignoreNa?: boolean;
  /** Leave out the correction that makes a weighted variance unbiased. */
  bias?: boolean;
}

export interface Upsweep extends Functions {
  readonly backend: Backend;
  /** Give back its memory or its device. */
  dispose(): void;
}

/** Start a back end, by default wasm. It rejects if that one cannot run: no other is used. */
export function load(options?: { backend?: Backend }): Promise<Upsweep>;
