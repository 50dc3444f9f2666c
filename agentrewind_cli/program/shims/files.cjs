// Shows the paths of Node's file functions to files-writes.cjs and files-mirror.cjs, before the functions run.
"use strict";

// Node's permission model may let it read this file and no other.
if (process.permission?.has("fs.read", `${__dirname}/stand-ins.cjs`) === false) return;

const fs = require("fs");
const { fileURLToPath, pathToFileURL } = require("url");
const { isSystem, resolved } = require("./files-paths.cjs");
const { replace, standIn } = require("./stand-ins.cjs");

// What each function does to its first arguments. "read" and "look" change nothing, and "look" stops at a link.
const ACTIONS = {
  "access exists stat statfs readFile readdir opendir realpath watch openAsBlob": ["read"],
  "lstat readlink": ["look"],
  open: ["open"],
  "writeFile appendFile": ["write"],
  "truncate chmod chown utimes": ["alter"],
  mkdir: ["create"],
  "mkdtemp mkdtempDisposable": ["temporary"],
  "unlink rmdir rm": ["remove"],
  rename: ["leave", "arrive"],
  copyFile: ["read", "write"],
  cp: ["read", "arrive"],
  link: ["look", "create"],
  symlink: [null, "create"],
};
const FOLLOWING = new Set(["read", "write", "alter"]);
const WRITING = fs.constants.O_WRONLY | fs.constants.O_RDWR | fs.constants.O_CREAT | fs.constants.O_TRUNC;

let isBusy = false;
const { AGENTREWIND_WRITES, AGENTREWIND_MIRROR } = process.env;
const keeper = AGENTREWIND_WRITES && quietly(() => new (require("./files-writes.cjs"))(AGENTREWIND_WRITES));
const mirror = AGENTREWIND_MIRROR && quietly(() => new (require("./files-mirror.cjs"))(AGENTREWIND_MIRROR));

// Runs our own work. Its file operations are not the program's, and neither are its errors.
function quietly(work) {
  isBusy = true;
  try {
    return work();
  } catch {
    return undefined;
  } finally {
    isBusy = false;
  }
}

function nameOf(path) {
  if (typeof path === "string") return path;
  if (path instanceof Uint8Array) return Buffer.from(path).toString();
  return path?.protocol === "file:" ? fileURLToPath(path) : "";
}

function actionOf(listed, option) {
  if (listed === "remove" && option?.recursive) return "leave";
  if (listed !== "open") return listed;
  const writes = typeof option === "number" ? option & WRITING : typeof option === "string" && /[wa+]/.test(option);
  return writes ? "write" : "read";
}

// Moves the paths among the arguments, and keeps what is about to change. Returns an error if the call is refused.
function prepare(actions, args) {
  for (const [at, listed] of actions.entries()) {
    const action = actionOf(listed, args[1]);
    const changes = action !== "read" && action !== "look";
    let name = action && (changes || mirror) && nameOf(args[at]);
    if (!name || isSystem(name)) continue;
    // The argument of mkdtemp is only the start of a name.
    const ending = action === "temporary" ? "X" : "";
    const twin = mirror && mirror.twinOf(name + ending, FOLLOWING.has(action));
    if (twin) args[at] = name = twin.slice(0, twin.length - ending.length);
    if (!changes) continue;
    const path = resolved(name + ending, FOLLOWING.has(action));
    const refusal = mirror && mirror.refusal(action, path);
    if (refusal) return refusal;
    if (keeper && !ending) keeper.see(action, path, action === "arrive" && nameOf(args[0]));
  }
}

// What must be done with the result of a call, if anything.
function finisher(name, [path, options]) {
  if (keeper && name.startsWith("mkdtemp")) {
    return (made) => void keeper.see("temporary", resolved(nameOf(made.path ?? made), false));
  }
  if (mirror && name === "readdir") return (entries) => mirror.listing(nameOf(path), options, entries);
}

function intercept(holder, key, call) {
  replace(holder, key, (original, self, args) => {
    const run = (all) => Reflect.apply(original, self, all);
    return isBusy ? run(args) : call(run, args);
  });
}

// `form` says how the function gives its result: "sync", "callback" or "promise".
function watch(holder, key, name, actions, form) {
  intercept(holder, key, (run, args) => {
    const finish = finisher(name, args);
    const finished = (result) => quietly(() => finish(result)) ?? result;
    const refusal = quietly(() => prepare(actions, args));
    const callback = form === "callback" && typeof args[args.length - 1] === "function" && args[args.length - 1];
    if (refusal) {
      if (form === "promise") return Promise.reject(refusal);
      if (callback) return process.nextTick(callback, refusal);
      throw refusal;
    }
    if (!finish) return run(args);
    if (form === "sync") return finished(run(args));
    if (form === "promise") return run(args).then(finished);
    if (callback) args[args.length - 1] = (error, got) => (error ? callback(error) : callback(error, finished(got)));
    return run(args);
  });
}

function prepareDatabase(args) {
  const given = nameOf(args[0]);
  const uri = given.startsWith("file:") && /^file:(?:\/\/[^/]*)?([^?#]*)(\?[^#]*)?/.exec(given);
  const [name, query = ""] = uri ? [decodeURIComponent(uri[1]), uri[2]] : [given];
  if (!name || name === ":memory:" || query.includes("mode=memory")) return;
  const action = args[1]?.readOnly || /[?&]mode=ro\b/.test(query) ? "read" : "write";
  const file = [name];
  const refusal = prepare([action], file);
  if (file[0] !== name) args[0] = uri ? pathToFileURL(file[0]).href + query : file[0];
  for (const ending of ["-wal", "-shm", "-journal"]) prepare([action], [resolved(file[0], true) + ending]);
  return refusal;
}

function watchDatabases() {
  // An import of a built-in module cannot be seen, so it is loaded now. Node warns only on the first load, so
  // that warning is kept until the program opens a database.
  const { emitWarning } = process;
  const warnings = [];
  process.emitWarning = (...warning) => void warnings.push(warning);
  const sqlite = quietly(() => process.getBuiltinModule?.("node:sqlite"));
  process.emitWarning = emitWarning;
  if (!sqlite) return;
  sqlite.DatabaseSync = standIn(sqlite.DatabaseSync, {
    construct(target, args, newTarget) {
      for (const warning of warnings.splice(0)) process.emitWarning(...warning);
      const refusal = quietly(() => prepareDatabase(args));
      if (refusal) throw refusal;
      return Reflect.construct(target, args, newTarget);
    },
  });
  sqlite.DatabaseSync.prototype.constructor = sqlite.DatabaseSync;
}

// Moves a child's command, arguments and folder.
function movedForChild(value) {
  if (typeof value === "string") return mirror.movedWords(value);
  if (Array.isArray(value)) return value.map(movedForChild);
  if (!value || typeof value !== "object") return value;
  const cwd = value.cwd && mirror.twinOf(nameOf(value.cwd), true);
  return { ...value, ...(cwd && { cwd }), ...(value.args && { args: movedForChild(value.args) }) };
}

function watchChildren() {
  const children = require("child_process");
  const move = (run, args) => run(quietly(() => args.map(movedForChild)) ?? args);
  intercept(children.ChildProcess.prototype, "spawn", move);
  for (const name of ["spawnSync", "execSync", "execFileSync"]) intercept(children, name, move);
}

function install() {
  for (const [names, actions] of Object.entries(ACTIONS)) {
    if (!mirror && actions.length === 1 && ["read", "look"].includes(actions[0])) continue;
    for (const name of names.split(" ")) {
      watch(fs, name, name, actions, "callback");
      watch(fs, `${name}Sync`, name, actions, "sync");
      watch(fs.promises, name, name, actions, "promise");
    }
  }
  if (mirror) {
    watch(fs.realpath, "native", "realpath", ["read"], "callback");
    watch(fs.realpathSync, "native", "realpath", ["read"], "sync");
    watch(process, "chdir", "chdir", ["read"], "sync");
    watchChildren();
  }
  watchDatabases();
  require("module").syncBuiltinESMExports();
}

if (keeper || mirror) install();
