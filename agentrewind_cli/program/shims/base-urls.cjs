// Keeps a program at the gateway when it loads a .env file over its environment. run/base_urls.py is the other side.
"use strict";

const { AGENTREWIND_BASE_URLS, AGENTREWIND_URL = "-" } = process.env;
const LOADER = /[\\/]node_modules[\\/]@?dotenv/;
const entries = AGENTREWIND_BASE_URLS.split(" ").map((word) => /^([^,]*),([^,]*),(.*)$/.exec(word).slice(1));
const names = new Set(entries.map(([name]) => name));
const digests = new Map();

function digestOf(url) {
  if (!digests.has(url)) {
    digests.set(url, ""); // Loading `crypto` may read the environment, which leads here again.
    digests.set(url, require("crypto").createHash("sha256").update(url).digest("hex").slice(0, 12));
  }
  return digests.get(url);
}

function redirect(env, name) {
  const value = env?.[name];
  if (typeof value !== "string" || value.startsWith(AGENTREWIND_URL)) return;
  const entry = entries.find(([each, digest]) => each === name && digest === digestOf(value));
  if (entry) Reflect.set(env, name, entry[2]);
}

function set(env, name, value) {
  const isSet = Reflect.set(env, name, value);
  if (names.has(name)) redirect(env, name);
  return isSet;
}

// A write cannot be seen, so it is corrected at the next use. But the program may hold `env` from before, so a
// loader, which never clones it, gets a proxy that corrects it at once.
const proxies = new WeakMap();
require("./env-access.cjs")((env, [caller]) => {
  for (const name of names) redirect(env, name);
  if (!LOADER.test(caller) || Object(env) !== env) return undefined;
  if (!proxies.has(env)) proxies.set(env, new Proxy(env, { set }));
  return proxies.get(env);
});

// A shell script may have loaded the file before this process started.
for (const name of names) redirect(process.env, name);
