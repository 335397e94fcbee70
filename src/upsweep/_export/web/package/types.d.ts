// What the modules of this package pass to each other.
import type { Data } from "./index.js";

export type DType = "float32" | "float64" | "int32";

/** A function, as the catalog describes it. */
export interface Description {
  name: string;
  family: "scan" | "recurrence" | "smoothing" | "window";
  options: string[];
  dtypes: DType[];
  /** Of an item that is a tuple. */
  members: number | null;
  givesTuple: boolean;
  flattens: boolean;
  /** That a window needs, whatever `minPeriods` is. */
  fewestValues: number;
  /** So its integers become floats where a window can be short of values. */
  shortGivesNaN: boolean;
}

/** The code of one function, for one dtype and back end. Each engine knows its other fields. */
export interface Kernel {
  /** By the flags that are set, such as "exclusive reverse". */
  variants: Record<
    string,
    { numbers: { option: string; dtype: DType | "int64" }[]; results: DType[] }
  >;
}

/** Output `i` covers the `size` items that end at `i + lead`, or those that exist. */
export interface Window {
  size: number;
  lead: number;
  outputs: number;
}

/** A call, less its arrays. They are contiguous and not empty, of shape (outer, length, inner). */
export interface Launch<K extends Kernel = Kernel> {
  kernel: K;
  variant: string;
  outer: number;
  length: number;
  inner: number;
  window?: Window;
  /** One value each. */
  numbers: Data[];
  results: DType[];
}

/** A kernel's shaders, and its planner, which the export writes by running Python's on formulas. */
export interface GpuKernel<Plan> extends Kernel {
  /** `starts` are the bytes of the source at which the arrays and then the numbers begin. */
  plan(launch: Launch, starts: number[], isSoftware?: boolean): Plan;
  shaders: string[];
}

/** WebGPU's passes. One of no workgroups is left out. */
export interface ComputePlan {
  passes: { shader: number; workgroups: number; parameters: number[] }[];
  scratchBytes: number;
}

/** A layer, and which of its textures. Layer 0 is the source, and draw `n` fills layer `n + 1`. */
export type Texture = [number, number];

/** WebGL's draws, whose fragments write so many `words` each. One of no texels is left out. */
export interface DrawPlan {
  draws: {
    shader: number;
    texels: number;
    words: number;
    parameters: number[];
    textures: Texture[];
  }[];
  /** For each result, its texture and the component of its texels. */
  results: [Texture, number][];
}

/** A back end. A module in `engines` exports `start(): Promise<Engine>`. */
export interface Engine {
  widestFloat: DType;
  compute(launch: Launch, inputs: Data[]): Promise<Data[]>;
  dispose(): void;
}
