/** On the webgpu back end, kernels join its queue of commands and work on its buffers. */

import { Runner } from "../engines/webgpu.js";

/** @import { TensorInfo } from "@tensorflow/tfjs-core" */

/** @type {import("./adapter.js").Adapter["attach"]} */
export function attach(backend, tf) {
  const runner = new Runner(backend.device);

  /**
   * The tensor with a buffer of its own dtype. A cast to float32 only relabels one of integers.
   * @param {TensorInfo} x
   */
  function asLabelled(x) {
    if (x.dtype !== "float32" || backend.tensorMap.get(x.dataId).dtype === x.dtype) return x;
    const one = backend.makeTensorInfo([], x.dtype, Float32Array.of(1));
    const { kernelFunc } = tf.getKernel("Multiply", "webgpu");
    const floats = kernelFunc({ inputs: { a: x, b: one }, backend });
    backend.disposeData(one.dataId);
    return /** @type {TensorInfo} */ (floats);
  }

  return (launch, given) => {
    const inputs = given.map(asLabelled);
    const output = backend.makeTensorInfo(inputs[0].shape, inputs[0].dtype);
    const [result, ...sources] = [output, ...inputs].map(({ dataId }) => {
      backend.uploadToGPU(dataId);
      return backend.tensorMap.get(dataId).resource;
    });
    backend.ensureCommandEncoderReady();
    backend.endComputePassEncoder();
    try {
      runner.record(backend.commandEncoder, launch, sources, result);
    } catch (error) {
      backend.disposeData(output.dataId);
      throw error;
    } finally {
      backend.submitQueue();
      runner.release();
      for (const x of inputs) if (!given.includes(x)) backend.disposeData(x.dataId);
    }
    return output;
  };
}
