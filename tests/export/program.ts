// The package as a TypeScript program uses it.
import { load, type Tensor } from "upsweep";
import { register } from "upsweep/tfjs";

const us = await load();
const x = Int32Array.of(1, 2, 3);
const sums: Tensor = await us.cumsum(x, { exclusive: false });
const [, ends] = await us.intervals([x, x]);
const floats = Float32Array.from(x);
await us.ewmstd(floats, { span: 3, bias: true });
await us.rollingCov(floats, floats, 2, { ddof: 0 });
console.log(`${sums.data} ${ends.shape} ${typeof register}`);

export function mistakes() {
  // @ts-expect-error
  us.cumsum([1, 2, 3]);
  // @ts-expect-error
  us.rollingMean(x, 2, { exclusive: true });
  // @ts-expect-error
  us.ewma(x);
  // @ts-expect-error
  us.rollingCov(x, 2);
  // @ts-expect-error
  load({ backend: "cuda" });
}
