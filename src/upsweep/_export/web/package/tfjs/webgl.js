/** The webgl back end keeps even integers as floats, in layouts of its own. A draw converts each way. */

import { product } from "../arrays.js";
import { extent, Runner, WIDTH } from "../engines/webgl.js";

const PREAMBLE = `#version 300 es
precision highp float;
precision highp int;
uniform int p[5];
ivec2 place(int index, int width) { return ivec2(index % width, index / width); }`;

// A packed texel holds a square of two by two items of the last two axes.
const TO_WORDS = `${PREAMBLE}
uniform highp sampler2D texture0;
out uvec4 word;
void main() {
  bool isInteger = p[0] != 0, isPacked = p[1] != 0;
  int width = textureSize(texture0, 0).x, rows = p[2], columns = p[3];
  int index = int(gl_FragCoord.y) * ${WIDTH} + int(gl_FragCoord.x) + p[4], component = 0;
  if (isPacked) {
    ivec2 at = place(index, columns), row = place(at.y, rows);
    index = (row.y * ((rows + 1) >> 1) + (row.x >> 1)) * ((columns + 1) >> 1) + (at.x >> 1);
    component = (row.x & 1) * 2 + (at.x & 1);
  }
  float x = texelFetch(texture0, place(index, width), 0)[component];
  word = uvec4(isInteger ? uint(int(x)) : floatBitsToUint(x));
}`;

const FROM_WORDS = `${PREAMBLE}
uniform highp usampler2D texture0;
out vec4 value;
void main() {
  int index = int(gl_FragCoord.y) * p[1] + int(gl_FragCoord.x);
  uint word = texelFetch(texture0, ivec2(index & ${WIDTH - 1}, index >> ${Math.log2(WIDTH)}), 0).x;
  value = vec4(p[0] != 0 ? float(int(word)) : uintBitsToFloat(word));
}`;

/** @type {import("./adapter.js").Adapter["attach"]} */
export function attach(backend) {
  const { gl } = backend.gpgpu;
  if (!gl.texStorage2D) throw new Error("upsweep needs WebGL 2, but TensorFlow.js is on WebGL 1");
  const runner = new Runner(gl);

  /** @param {{ dataId: object }} tensor */
  function onGpu({ dataId }) {
    backend.uploadToGPU(dataId);
    return backend.texData.get(dataId);
  }

  return (launch, inputs) => {
    const { shape, dtype } = inputs[0];
    const [size, isInteger, held] = [product(shape), Number(dtype === "int32"), inputs.map(onGpu)];
    try {
      runner.requireContext();
      const source = runner.source(held.map(() => size));
      runner.target([source.texture]);
      for (const [i, { texture, isPacked, shape: stored, slice }] of held.entries()) {
        const [rows, columns] = [1, 1, ...stored].slice(-2);
        const offset = (slice?.flatOffset ?? 0) - source.rows[i] * WIDTH;
        const parameters = [isInteger, Number(Boolean(isPacked)), rows, columns, offset];
        runner.paint(TO_WORDS, parameters, [texture.texture], [0, source.rows[i], ...extent(size)]);
      }
      const words = runner.run(launch, source).map((result) => result.texture);
      const output = backend.makeTensorInfo(shape, dtype);
      const { texture, texShape } = onGpu(output);
      runner.target([texture.texture]);
      runner.paint(FROM_WORDS, [isInteger, texShape[1]], words, [0, 0, texShape[1], texShape[0]]);
      return output;
    } finally {
      runner.release();
    }
  };
}
