// Reports, for program/observed_variables.py, the .env files that are read and the files that touch the environment.
"use strict";

const fs = require("fs");
const callSites = require("./call-sites.cjs");
const { replace } = require("./stand-ins.cjs");

const ENV_FILE = /(^|[\\/])\.env[^\\/]*$|\.env$/;
const MOST_LOOKS = 20000;
const { appendFileSync } = fs;

module.exports = function watchEnvironment(folder) {
  const report = (kind, path) => {
    try {
      const name = String(path).startsWith("file:") ? require("url").fileURLToPath(path) : String(path);
      appendFileSync(`${folder}/variables`, `${kind}\0${require("path").resolve(name)}\0\0`);
    } catch {
      // Such as after the run.
    }
  };
  let { env } = process;
  let left = MOST_LOOKS;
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
  // A proxy in place of `process.env` would see the names themselves, but could not be cloned.
  Object.defineProperty(process, "env", { get, set: (value) => (env = value), enumerable: true, configurable: true });

  replace(fs, "readFileSync", (read, self, args) => {
    if (typeof args[0] !== "number" && ENV_FILE.test(String(args[0]))) report("opened", args[0]);
    return Reflect.apply(read, self, args);
  });
  replace(process, "loadEnvFile", (load, self, args) => {
    report("opened", args[0] ?? ".env");
    return Reflect.apply(load, self, args);
  });
  // Of several, the last one counts.
  for (const [, path] of [...process.execArgv.join("\0").matchAll(/--env-file[\w-]*[=\0]([^\0]+)/g)].reverse()) {
    report("opened", path);
  }
};
