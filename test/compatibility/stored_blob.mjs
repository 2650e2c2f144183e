// A script for the first release. It prints y for a blob and an input.
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const [path, blob, x] = process.argv.slice(2);
const { load } = await import(pathToFileURL(path));
const model = await load({ weights: readFileSync(blob) });
console.log(JSON.stringify(Array.from(model.stream().step({ x: JSON.parse(x) }).y)));
