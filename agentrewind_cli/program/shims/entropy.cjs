// Records and replays the clock, UUID and random draws of a program's own code. docs/guide/record-replay.md says what and how.
// Every Node process pays for this file alone; entropy-tape.cjs is loaded at the first draw.
"use strict";

const folder = process.env.AGENTREWIND_ENTROPY;
const CLIENT = Symbol.for("agentrewind.client");
const LIBRARY = /^node:|[\\/]node_modules[\\/]|[\\/]\.yarn[\\/]|[\\/]agentrewind\.cjs$/;
// These draw only on behalf of their caller.
const GO_BETWEEN = /[\\/]node_modules[\\/](uuid|dayjs|moment|luxon|date-fns|lodash|lodash-es)[\\/]/;
const ENV_FILE = /(^|[\\/])\.env[^\\/]*$|\.env$/;
const DEEP_STACK = 16;
// Of one function without a pause. Looking at the stack is slow, so a busier loop is left alone until it ends.
const MOST_CALLS = 200000;

const { captureStackTrace } = Error;
const { apply, construct } = Reflect;
const soon = (action) => Promise.resolve().then(action);
let tape;
let isDrawing = false;

function callSites(below, limit) {
  const { prepareStackTrace, stackTraceLimit } = Error;
  try {
    Error.prepareStackTrace = (_, sites) => sites;
    Error.stackTraceLimit = limit;
    const holder = {};
    captureStackTrace(holder, below);
    return holder.stack;
  } finally {
    Error.prepareStackTrace = prepareStackTrace;
    Error.stackTraceLimit = stackTraceLimit;
  }
}

function isOwn(site) {
  const file = site.getFileName();
  return Boolean(file) && !site.isAsync() && !LIBRARY.test(file);
}

// The stack from the program's own frame outwards, or nothing if a library draws for itself.
function ownStack(below, limit) {
  const drawsForCaller = (site) => !site.getFileName() || GO_BETWEEN.test(site.getFileName());
  let sites = callSites(below, limit);
  if (sites.length && drawsForCaller(sites[0])) {
    sites = callSites(below, DEEP_STACK);
    while (sites.length && drawsForCaller(sites[0])) sites.shift();
  }
  return sites.length && isOwn(sites[0]) ? sites : undefined;
}

// Returns a function from a live value to the one to use. `below` is the function that the program called.
function drawer(source, name) {
  let calls = 0;
  return (live, below) => {
    if (isDrawing) return live;
    if (++calls === 1000) soon(() => (calls = 0));
    if (calls > MOST_CALLS + 1) return live;
    isDrawing = true;
    try {
      // A replay does not run a wrapped tool, so its draws would be left over for others to take.
      const sites = globalThis[CLIENT]?.isInsideTool() ? undefined : ownStack(below, 2);
      if (!sites) return live;
      tape ??= require("./entropy-tape.cjs").open(folder, isOwn);
      if (calls > MOST_CALLS) return tape.spent(source, name, sites, live);
      return tape.draw(source, name, sites, live, () => ownStack(below, DEEP_STACK));
    } catch {
      return live; // Such as with frozen intrinsics, or after the run.
    } finally {
      isDrawing = false;
    }
  };
}

function hook(owner, name, source) {
  const original = owner[name];
  const draw = drawer(source, name);
  const standIn = {
    [name](...args) {
      return draw(apply(original, this, args), standIn);
    },
  }[name];
  owner[name] = standIn;
}

// A proxy keeps the prototype and the static methods, so `instanceof` and subclasses work as before.
function hookDate() {
  const RealDate = Date;
  const { now } = RealDate;
  const draw = drawer("clock", "Date");
  const traps = {
    construct: (_, args, target) =>
      construct(RealDate, args.length ? args : [draw(now(), traps.construct)], target === proxy ? RealDate : target),
    apply: () => new RealDate(draw(now(), traps.apply)).toString(),
  };
  const proxy = new Proxy(RealDate, traps);
  hook(RealDate, "now", "clock");
  RealDate.prototype.constructor = proxy;
  globalThis.Date = proxy;
}

function hookUuids() {
  // Now and not on demand: an ES module's `import { randomUUID }` passes no hook.
  const crypto = require("crypto");
  hook(crypto, "randomUUID", "uuid");
  hook(Object.getPrototypeOf(crypto.webcrypto), "randomUUID", "uuid");
}

// Reports, for program/observed_variables.py, the .env files that are read and the files that touch the environment.
// A proxy in place of `process.env` would see the names themselves, but could not be cloned.
function watchEnvironment() {
  const fs = require("fs");
  const { appendFileSync, readFileSync } = fs;
  const report = (kind, path) => {
    try {
      const name = String(path).startsWith("file:") ? require("url").fileURLToPath(path) : String(path);
      appendFileSync(`${folder}/variables`, `${kind}\0${require("path").resolve(name)}\0\0`);
    } catch {
      // Such as after the run.
    }
  };
  let { env, loadEnvFile } = process;
  let left = MOST_CALLS / 10;
  const seen = new Set();
  const get = () => {
    let files = [];
    try {
      if (left-- > 0) files = callSites(get, 3).map((site) => site.getFileName());
    } catch {
      // Such as with frozen intrinsics.
    }
    for (const file of files) {
      if (!file || file.startsWith("node:") || file.startsWith(__dirname) || seen.has(file)) continue;
      seen.add(file);
      report("source", file);
    }
    return env;
  };
  Object.defineProperty(process, "env", { get, set: (value) => (env = value), enumerable: true, configurable: true });

  fs.readFileSync = Object.assign(function (path, ...rest) {
    if (typeof path !== "number" && ENV_FILE.test(String(path))) report("opened", path);
    return apply(readFileSync, this, [path, ...rest]);
  }, readFileSync);
  if (loadEnvFile) process.loadEnvFile = (path) => (report("opened", path ?? ".env"), loadEnvFile(path));
  // Of several, the last one counts.
  for (const [, path] of [...process.execArgv.join("\0").matchAll(/--env-file[\w-]*[=\0]([^\0]+)/g)].reverse()) {
    report("opened", path);
  }
}

if (folder && process.env.AGENTREWIND_VARIABLES) watchEnvironment();

const wasStartedByTool = process.env.AGENTREWIND_URL?.includes("~");
if (folder && !wasStartedByTool) {
  for (const install of [() => hook(Math, "random", "random"), hookDate, hookUuids]) {
    try {
      install();
    } catch {
      // This Node lacks it or has frozen it, and the program runs as it always does.
    }
  }
}
