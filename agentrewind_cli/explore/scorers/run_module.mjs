// Calls the function that a module exports with the JSON on stdin, and prints what it returns.
import { json } from "node:stream/consumers";
import { pathToFileURL } from "node:url";

const [path, name] = process.argv.slice(2);
const rollout = await json(process.stdin);
const exported = await import(pathToFileURL(path));
const score = [exported[name], exported.default, exported.default?.[name]].find((f) => typeof f === "function");
if (!score) throw new Error(`The module exports neither ${name} nor a default function.`);
const answer = JSON.stringify((await score(rollout)) ?? null);
process.stdout.write(`\n${answer}\n`, () => process.exit(0));
