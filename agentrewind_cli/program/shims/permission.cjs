// Starts a child through permitted/node if it turns on Node's permission model, as program/node_permission.py does.
"use strict";

const children = require("child_process");
const { replace } = require("./stand-ins.cjs");

const FOLDER = `${__dirname}/permitted`;
const FLAG = /(^|\s)--(experimental-)?permission(\s|$)/;
const IS_NODE = /\/node(js)?$/;

// The file and the variables to start the child with, or nothing if it can start as it is.
function permitted(file, words, env) {
  if (!FLAG.test([file, ...words, env.NODE_OPTIONS].join(" ")) || !env.NODE_OPTIONS?.includes("guard.cjs")) return;
  if (IS_NODE.test(file)) return [`${FOLDER}/node`, { ...env, AGENTREWIND_NODE: file }];
  if (env.PATH) return [file, { ...env, PATH: `${FOLDER}:${env.PATH}` }];
}

function spawn(original, child, args) {
  const { file, args: words, envPairs } = args[0] ?? {};
  if (!Array.isArray(words) || !Array.isArray(envPairs)) return Reflect.apply(original, child, args);
  const [start, env] = permitted(file, words, Object.fromEntries(envPairs.map((pair) => pair.split(/=(.*)/s)))) ?? [];
  const changes = start && { file: start, envPairs: Object.entries(env).map((pair) => pair.join("=")) };
  return Reflect.apply(original, child, changes ? [{ ...args[0], ...changes }] : args);
}

function spawnSync(original, self, args) {
  const [file, ...rest] = args;
  const words = rest.find(Array.isArray);
  const options = rest.find((each) => each && typeof each === "object" && each !== words);
  const [start, env] = permitted(file, words ?? [], options?.env ?? process.env) ?? [];
  return Reflect.apply(original, self, start ? [start, ...(words ? [words] : []), { ...options, env }] : args);
}

replace(children.ChildProcess.prototype, "spawn", spawn);
for (const name of ["spawnSync", "execSync", "execFileSync"]) replace(children, name, spawnSync);
