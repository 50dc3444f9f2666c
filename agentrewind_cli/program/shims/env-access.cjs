// Calls its watchers before each use of `process.env`. A proxy in its place would see more, but could not be cloned.
"use strict";

const callSites = require("./call-sites.cjs");

const MOST_LOOKS = 20000;
const watchers = [];
let { env } = process;
let left = MOST_LOOKS;

function get() {
  let files = [];
  try {
    if (left-- > 0) files = callSites(get, 3).map((site) => site.getFileName());
  } catch {
    // Such as with frozen intrinsics.
  }
  return watchers.reduce((given, watch) => watch(env, files) ?? given, env);
}

Object.defineProperty(process, "env", { get, set: (value) => (env = value), enumerable: true, configurable: true });

// A watcher gets the variables and the files of the callers. It may return an object to give the caller instead.
module.exports = (watch) => void watchers.push(watch);
