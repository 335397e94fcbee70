/** Kernels as WGSL. Each reads one source buffer, and writes one result and one scratch buffer. */

import { ARRAYS, outputCount, WORD } from "../arrays.js";

/** @import { Data } from "../index.js" */
/** @import { ComputePlan, Engine, GpuKernel, Launch } from "../types.js" */

const ADDRESSABLE = 2 ** 31;
/** @type {GPUBufferBindingType[]} */
const BINDINGS = ["uniform", "read-only-storage", "storage", "storage"];
/** The last are reported first, as they cause errors of validation. @type {GPUErrorFilter[]} */
const FAULTS = ["validation", "internal", "out-of-memory"];

/** Records launches for one device. */
export class Runner {
  /** @type {Map<string, GPUComputePipeline>} */
  #pipelines = new Map();
  /** @type {GPUBuffer[]} */
  #temporaries = [];
  #device;
  #bindings;
  #isSoftware;

  /** @param {GPUDevice} device */
  constructor(device) {
    const visibility = GPUShaderStage.COMPUTE;
    const entries = BINDINGS.map((type, binding) => ({ binding, visibility, buffer: { type } }));
    this.#device = device;
    this.#bindings = device.createBindGroupLayout({ entries });
    this.#isSoftware = Boolean(device.adapterInfo?.isFallbackAdapter);
  }

  /**
   * A buffer that lasts until `release`.
   * @param {number} size
   * @param {number} usage
   */
  temporary(size, usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC) {
    const limit = Math.min(this.#device.limits.maxStorageBufferBindingSize, ADDRESSABLE);
    if (size > limit) {
      throw new RangeError(
        `this call needs a buffer of ${size} bytes, and the GPU's limit is ${limit}`,
      );
    }
    const buffer = this.#device.createBuffer({
      size: size || WORD,
      usage: usage | GPUBufferUsage.COPY_DST,
    });
    this.#temporaries.push(buffer);
    return buffer;
  }

  /** Destroy the temporary buffers, once the commands have been submitted. */
  release() {
    for (const buffer of this.#temporaries.splice(0)) buffer.destroy();
  }

  /** @param {string} code */
  #pipeline(code) {
    const device = this.#device;
    const pipeline =
      this.#pipelines.get(code) ??
      device.createComputePipeline({
        layout: device.createPipelineLayout({ bindGroupLayouts: [this.#bindings] }),
        compute: { module: device.createShaderModule({ code }) },
      });
    this.#pipelines.set(code, pipeline);
    return pipeline;
  }

  /**
   * One buffer that holds all the parts, and where each begins.
   * @param {GPUCommandEncoder} commands
   * @param {(GPUBuffer | Data)[]} parts
   */
  #gathered(commands, parts) {
    if (parts.length === 1 && parts[0] instanceof GPUBuffer)
      return { source: parts[0], offsets: [0] };
    const offsets = [0];
    for (const [i, x] of parts.entries())
      offsets.push(offsets[i] + (x instanceof GPUBuffer ? x.size : x.byteLength));
    const source = this.temporary(offsets[parts.length]);
    for (const [i, part] of parts.entries()) {
      if (part instanceof GPUBuffer)
        commands.copyBufferToBuffer(part, 0, source, offsets[i], part.size);
      else this.#device.queue.writeBuffer(source, offsets[i], part);
    }
    return { source, offsets: offsets.slice(0, -1) };
  }

  /**
   * Add a launch's passes to the commands.
   * @param {GPUCommandEncoder} commands
   * @param {Launch} launch
   * @param {(GPUBuffer | Data)[]} inputs
   * @param {GPUBuffer} result For the outputs, one after the other.
   */
  record(commands, launch, inputs, result) {
    const device = this.#device;
    const { source, offsets } = this.#gathered(commands, [...inputs, ...launch.numbers]);
    const { plan, shaders } = /** @type {GpuKernel<ComputePlan>} */ (launch.kernel);
    const { passes, scratchBytes } = plan(launch, offsets, this.#isSoftware);
    const scratch = this.temporary(scratchBytes);
    const encoder = commands.beginComputePass();
    for (const { shader, workgroups, parameters } of passes) {
      if (!workgroups) continue;
      const uniforms = this.temporary(
        16 * Math.ceil(parameters.length / 4),
        GPUBufferUsage.UNIFORM,
      );
      device.queue.writeBuffer(uniforms, 0, Int32Array.from(parameters));
      const entries = [uniforms, source, result, scratch].map((buffer, binding) => ({
        binding,
        resource: { buffer },
      }));
      const rows = Math.ceil(workgroups / device.limits.maxComputeWorkgroupsPerDimension);
      encoder.setPipeline(this.#pipeline(shaders[shader]));
      encoder.setBindGroup(0, device.createBindGroup({ layout: this.#bindings, entries }));
      encoder.dispatchWorkgroups(Math.ceil(workgroups / rows), rows);
    }
    encoder.end();
  }
}

async function requestedDevice() {
  const adapter = await globalThis.navigator?.gpu?.requestAdapter({
    powerPreference: "high-performance",
  });
  if (!adapter) {
    throw new Error(
      "the webgpu back end is unavailable: it needs a browser with WebGPU, and HTTPS or localhost",
    );
  }
  const { maxBufferSize, maxStorageBufferBindingSize } = adapter.limits;
  return adapter.requestDevice({ requiredLimits: { maxBufferSize, maxStorageBufferBindingSize } });
}

/** @returns {Promise<Engine>} */
export async function start() {
  const device = await requestedDevice();
  const runner = new Runner(device);

  /**
   * Returns the buffer that the outputs will be copied to. It is the caller's to destroy.
   * @type {(launch: Launch, inputs: Data[]) => GPUBuffer}
   */
  function submit(launch, inputs) {
    const size = WORD * outputCount(launch) * launch.results.length;
    const [commands, result] = [device.createCommandEncoder(), runner.temporary(size)];
    runner.record(commands, launch, inputs, result);
    const readable = device.createBuffer({
      size,
      usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST,
    });
    commands.copyBufferToBuffer(result, 0, readable, 0, size);
    device.queue.submit([commands.finish()]);
    return readable;
  }

  /** @type {Engine["compute"]} */
  async function compute(launch, inputs) {
    let readable;
    let faults;
    for (const filter of FAULTS) device.pushErrorScope(filter);
    try {
      readable = submit(launch, inputs);
    } finally {
      runner.release();
      faults = Promise.all(FAULTS.map(() => device.popErrorScope()));
    }
    try {
      const [errors] = await Promise.all([
        faults,
        readable.mapAsync(GPUMapMode.READ).catch(() => {}),
      ]);
      const fault = errors.find(Boolean);
      if (fault) throw new Error(`WebGPU failed: ${fault.message}`);
      if (readable.mapState !== "mapped")
        throw new Error("the WebGPU device was lost; call load again");
      const [bytes, count] = [readable.getMappedRange(), outputCount(launch)];
      return launch.results.map((dtype, i) =>
        new ARRAYS[dtype](bytes, i * WORD * count, count).slice(),
      );
    } finally {
      readable.destroy();
    }
  }

  return { widestFloat: "float32", compute, dispose: () => device.destroy() };
}
