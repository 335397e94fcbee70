/** `node bench.js PACKAGE [BACKEND...] [--floors]` races the plug-in and TensorFlow.js's cumsum. */

import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { HOSTS } from "./hosts.js";

const WORKLOADS = [
  { backend: "wasm", shape: [2 ** 20], axis: 0, floor: 2, goal: 5 },
  { backend: "wasm", shape: [1024, 1024], axis: 0, floor: 8, goal: 30 },
  { backend: "webgl", shape: [2 ** 20], axis: 0, floor: 1.5, goal: 5 },
  { backend: "webgpu", shape: [2 ** 20], axis: 0, floor: 1.5, goal: 10 },
];

const options = { floors: { type: "boolean" } };
const { values, positionals } = parseArgs({ options, allowPositionals: true });
const [directory, ...only] = positionals;
const race = fileURLToPath(new URL("race.js", import.meta.url));
const rows = [];
for (const [name, Host] of Object.entries(HOSTS)) {
  const workloads = WORKLOADS.filter(
    ({ backend }) =>
      (name !== "node" || backend === "wasm") && (!only.length || only.includes(backend)),
  );
  const host = new Host(directory);
  const outcomes = await host.run(race, { tfjs: true, workloads }).finally(() => host.close());
  for (const [i, { backend, shape, floor, goal }] of workloads.entries()) {
    const { peer, own, device } = outcomes[i];
    const ratio = peer.best / own.best;
    rows.push({
      "cumsum, axis 0": `${backend} (${shape.join(", ")})`,
      on: `${name}, ${device}`,
      "its ms": Number(peer.best.toPrecision(3)),
      "our ms": Number(own.best.toPrecision(3)),
      ratio: Number(ratio.toPrecision(3)),
      passes: backend === "wasm" ? "" : `${own.passes} against ${peer.passes}`,
      ...(values.floors && {
        verdict: ratio >= goal ? "goal" : ratio >= floor ? "floor" : `MISSED ${floor}`,
      }),
    });
  }
}
console.table(rows);
