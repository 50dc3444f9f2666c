// Reports, for program/observed_variables.py, the .env files that are read and the files that touch the environment.
"use strict";

const fs = require("fs");
const watchAccess = require("./env-access.cjs");
const { replace } = require("./stand-ins.cjs");

const ENV_FILE = /(^|[\\/])\.env[^\\/]*$|\.env$/;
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
  const seen = new Set();
  watchAccess((_, files) => {
    for (const file of files) {
      if (!file || file.startsWith("node:") || file.startsWith(__dirname) || seen.has(file)) continue;
      seen.add(file);
      report("source", file);
    }
  });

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
