// Prints the names that a model's module exports, and those of its objects.
import { pathToFileURL } from "node:url";

const module = await import(pathToFileURL(process.argv[2]));
const model = await module.load();
const objects = { module, model, stream: model.stream(), description: module.description };
for (const [label, object] of Object.entries(objects)) {
  const type = Object.getPrototypeOf(object);
  const methods = type && type !== Object.prototype ? Object.getOwnPropertyNames(type) : [];
  for (const name of [...Object.keys(object), ...methods])
    if (name !== "constructor") console.log(`${label}.${name}`);
}
