/** Kernels as fragment shaders. All data is 32-bit words, in integer textures of one width. */

import { ARRAYS, outputCount, WORD } from "../arrays.js";

/** @import { Data } from "../index.js" */
/** @import { DrawPlan, Engine, GpuKernel, Launch, Texture } from "../types.js" */

export const WIDTH = 2048;
const TEXEL_WORDS = 4;
const VERTEX = `#version 300 es
void main() { gl_Position = vec4((gl_VertexID & 1) * 4 - 1, (gl_VertexID & 2) * 2 - 1, 0, 1); }`;

/** @param {number} words */
const rowsFor = (words) => Math.ceil(words / WIDTH);

/**
 * The width and height that so many texels take up.
 * @type {(texels: number) => [number, number]}
 */
export const extent = (texels) => [Math.min(texels, WIDTH), rowsFor(texels)];

/** Runs launches in one context. Every draw sets all the state that it depends on. */
export class Runner {
  /** @type {Map<string, { program: WebGLProgram, parameters: WebGLUniformLocation | null }>} */
  #programs = new Map();
  /** @type {WebGLTexture[]} */
  #temporaries = [];
  #gl;
  #framebuffer;
  #vertices;
  #mostRows;

  /** @param {WebGL2RenderingContext} gl */
  constructor(gl) {
    this.#gl = gl;
    this.requireContext();
    this.#framebuffer = gl.createFramebuffer();
    this.#vertices = gl.createVertexArray();
    // A viewport past its own limit is cut short, with no error.
    const [, viewportRows] = gl.getParameter(gl.MAX_VIEWPORT_DIMS);
    this.#mostRows = Math.min(gl.getParameter(gl.MAX_TEXTURE_SIZE), viewportRows);
  }

  requireContext() {
    if (this.#gl.isContextLost()) throw new Error("the WebGL context was lost; call load again");
  }

  /**
   * A texture that lasts until `release`, and is left bound.
   * @param {number} texels
   * @param {number} words In each.
   */
  #texture(texels, words) {
    const gl = this.#gl;
    if (rowsFor(texels) > this.#mostRows) {
      const limit = this.#mostRows * WIDTH;
      throw new RangeError(
        `this call needs a texture of ${texels} items, and the GPU's limit is ${limit}`,
      );
    }
    const [texture, format] = [gl.createTexture(), [gl.R32UI, gl.RG32UI][words - 1] ?? gl.RGBA32UI];
    this.#temporaries.push(texture);
    gl.bindTexture(gl.TEXTURE_2D, texture);
    gl.texStorage2D(gl.TEXTURE_2D, 1, format, ...extent(texels));
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, gl.NEAREST);
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MAG_FILTER, gl.NEAREST);
    return texture;
  }

  release() {
    this.target([]);
    for (const texture of this.#temporaries.splice(0)) this.#gl.deleteTexture(texture);
  }

  /**
   * A texture for parts of so many words each, and the row at which each begins.
   * @param {number[]} sizes
   */
  source(sizes) {
    const rows = [0];
    for (const [i, size] of sizes.entries()) rows.push(rows[i] + rowsFor(size));
    return { texture: this.#texture(rows[sizes.length] * WIDTH, 1), rows: rows.slice(0, -1) };
  }

  /** @param {string} fragment */
  #linked(fragment) {
    const gl = this.#gl;
    const program = gl.createProgram();
    for (const [i, text] of [VERTEX, fragment].entries()) {
      const shader = gl.createShader(i ? gl.FRAGMENT_SHADER : gl.VERTEX_SHADER);
      if (!shader) break;
      gl.shaderSource(shader, text);
      gl.compileShader(shader);
      gl.attachShader(program, shader);
    }
    gl.linkProgram(program);
    if (!gl.getProgramParameter(program, gl.LINK_STATUS)) {
      this.requireContext();
      const logs = gl.getAttachedShaders(program)?.map((shader) => gl.getShaderInfoLog(shader));
      throw new Error(`WebGL refused a shader: ${logs?.join("")}${gl.getProgramInfoLog(program)}`);
    }
    gl.useProgram(program);
    for (const [name, unit] of fragment.matchAll(/\btexture(\d+)(?=;)/g)) {
      gl.uniform1i(gl.getUniformLocation(program, name), Number(unit));
    }
    return { program, parameters: gl.getUniformLocation(program, "p") };
  }

  /** @param {WebGLTexture[]} textures At most four. */
  target(textures) {
    const gl = this.#gl;
    gl.bindFramebuffer(gl.FRAMEBUFFER, this.#framebuffer);
    for (let i = 0; i < 4; i++) {
      const attachment = gl.COLOR_ATTACHMENT0 + i;
      gl.framebufferTexture2D(gl.FRAMEBUFFER, attachment, gl.TEXTURE_2D, textures[i] ?? null, 0);
    }
    gl.drawBuffers(textures.map((_, i) => gl.COLOR_ATTACHMENT0 + i));
  }

  /**
   * Paint the target with a shader whose uniforms are `int p[]`, `texture0`, `texture1` and so on.
   * @param {string} fragment
   * @param {number[]} parameters
   * @param {WebGLTexture[]} textures
   * @param {[number, number, number, number]} area
   */
  paint(fragment, parameters, textures, area) {
    const gl = this.#gl;
    const linked = this.#programs.get(fragment) ?? this.#linked(fragment);
    this.#programs.set(fragment, linked);
    gl.useProgram(linked.program);
    gl.uniform1iv(linked.parameters, Int32Array.from(parameters));
    for (const [unit, texture] of textures.entries()) {
      gl.activeTexture(gl.TEXTURE0 + unit);
      gl.bindTexture(gl.TEXTURE_2D, texture);
    }
    gl.viewport(...area);
    gl.scissor(...area);
    gl.bindVertexArray(this.#vertices);
    gl.drawArrays(gl.TRIANGLES, 0, 3);
  }

  /**
   * Returns the texture of each result, and the component of its texels.
   * @param {Launch} launch
   * @param {ReturnType<Runner["source"]>} source
   */
  run(launch, { texture, rows }) {
    const { plan, shaders } = /** @type {GpuKernel<DrawPlan>} */ (launch.kernel);
    const starts = rows.map((row) => row * WIDTH * WORD);
    const { draws, results } = plan(launch, starts);
    const layers = [[texture]];
    // A shader never uses what it reads from a layer that was left out.
    const found = (/** @type {Texture} */ [layer, i]) => layers[layer][i] ?? texture;
    for (const { shader, texels, words, parameters, textures } of draws) {
      const length = texels ? Math.ceil(words / TEXEL_WORDS) : 0;
      const targets = Array.from({ length }, () => this.#texture(texels, words));
      layers.push(targets);
      if (!texels) continue;
      this.target(targets);
      this.paint(shaders[shader], parameters, textures.map(found), [0, 0, ...extent(texels)]);
    }
    return results.map(([place, component]) => ({ texture: found(place), component }));
  }
}

/**
 * Copy data into the bound texture from that row on: the whole rows, and then the rest.
 * @type {(gl: WebGL2RenderingContext, data: Data, row: number) => void}
 */
function upload(gl, data, row) {
  const words = new Uint32Array(data.buffer, data.byteOffset, data.byteLength / WORD);
  const whole = Math.floor(words.length / WIDTH);
  for (const [y, width, height] of [
    [0, WIDTH, whole],
    [whole, words.length % WIDTH, 1],
  ]) {
    if (!width || !height) continue;
    gl.texSubImage2D(
      gl.TEXTURE_2D,
      0,
      0,
      row + y,
      width,
      height,
      gl.RED_INTEGER,
      gl.UNSIGNED_INT,
      words,
      y * WIDTH,
    );
  }
}

/**
 * One component of the first `count` texels of the target.
 * @type {(gl: WebGL2RenderingContext, count: number, component: number) => ArrayBuffer}
 */
function download(gl, count, component) {
  const [width, height] = extent(count);
  const texels = new Uint32Array(width * height * TEXEL_WORDS);
  gl.readPixels(0, 0, width, height, gl.RGBA_INTEGER, gl.UNSIGNED_INT, texels);
  const words = new Uint32Array(count);
  for (let i = 0; i < count; i++) words[i] = texels[i * TEXEL_WORDS + component];
  return words.buffer;
}

/**
 * All the context's errors, which are cleared, as any that were left would fail the next call.
 * @param {WebGL2RenderingContext} gl
 */
function takenErrors(gl) {
  const errors = [];
  for (let error = gl.getError(); error; error = gl.getError()) errors.push(error);
  return errors;
}

function newContext() {
  const canvas =
    globalThis.document?.createElement("canvas") ??
    (globalThis.OffscreenCanvas && new OffscreenCanvas(1, 1));
  const gl = canvas?.getContext("webgl2", { antialias: false, depth: false });
  if (!gl) throw new Error("the webgl back end is unavailable: it needs a browser with WebGL 2");
  return gl;
}

/** @returns {Promise<Engine>} */
export async function start() {
  const gl = newContext();
  const runner = new Runner(gl);

  /** @type {Engine["compute"]} */
  async function compute(launch, inputs) {
    try {
      const parts = [...inputs, ...launch.numbers];
      const source = runner.source(parts.map((part) => part.byteLength / WORD));
      for (const [i, part] of parts.entries()) upload(gl, part, source.rows[i]);
      const results = runner.run(launch, source).map(({ texture, component }, i) => {
        runner.target([texture]);
        return new ARRAYS[launch.results[i]](download(gl, outputCount(launch), component));
      });
      const faults = takenErrors(gl);
      runner.requireContext();
      if (faults.includes(gl.OUT_OF_MEMORY)) throw new Error("WebGL failed: out of memory");
      if (faults.length) throw new Error(`WebGL failed: error ${faults.join(", ")}`);
      return results;
    } finally {
      runner.release();
    }
  }

  const dispose = () => gl.getExtension("WEBGL_lose_context")?.loseContext();
  return { widestFloat: "float32", compute, dispose };
}
