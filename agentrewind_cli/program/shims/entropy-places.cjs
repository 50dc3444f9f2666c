// Names the place of a draw by module, function and the text of its line, and finds it again after an edit.
"use strict";

const { createHash } = require("crypto");
const { readFileSync, readdirSync, realpathSync } = require("fs");
const { findSourceMap } = require("module");
const { basename, dirname, extname } = require("path");
const { fileURLToPath } = require("url");

const files = new Map();
const places = new Map();

const digest = (text, length) => createHash("sha256").update(text).digest("hex").slice(0, length);
const moduleOf = (path) => basename(path, extname(path)).replace(/[\s:]/g, "_");
const pathOf = (file) => (file.startsWith("file:") ? fileURLToPath(file) : file);

function attempt(action) {
  try {
    return action();
  } catch {
    return undefined;
  }
}

// The script is `main` under any file name. Lines are kept as digests, as they may hold secrets.
function fileOf(name) {
  if (!files.has(name)) {
    const path = attempt(() => pathOf(name)) ?? name;
    const isEval = /\[eval\d*\]$/.test(name);
    const source = (isEval ? process._eval : attempt(() => readFileSync(path, "utf8"))) ?? "";
    const isMain = isEval || path === attempt(() => realpathSync(require.resolve(process.argv[1])));
    const lines = source.split("\n").map((line) => digest(line.replace(/[\s;]/g, "").replace(/'/g, '"'), 8));
    files.set(name, { module: isMain ? "main" : moduleOf(path), lines, path });
  }
  return files.get(name);
}

// `module:function#digest`. TypeScript runners compile in memory, so the line is looked up in their source map.
function placeOf(site) {
  const name = site.getFileName();
  const spot = `${site.getPosition()} ${name}`;
  if (!places.has(spot)) {
    const [line, column] = [site.getLineNumber() - 1, site.getColumnNumber() - 1];
    const mapped = attempt(() => findSourceMap(name).findEntry(line, column));
    const isInPlace = mapped?.originalSource && attempt(() => pathOf(mapped.originalSource) === pathOf(name));
    const { module, lines } = fileOf(name);
    const text = lines[isInPlace ? mapped.originalLine : line] ?? "";
    places.set(spot, `${module}:${site.getFunctionName() ?? ""}#${text}`.replace(/\s/g, "_"));
  }
  return places.get(spot);
}

function partsOf(place) {
  const [, module, name, text] = /^([^:]*):(.*)#(.*)$/.exec(place) ?? [];
  return { module, name, text };
}

// Whether the program seems to have no such module any more: none is loaded, and none lies beside a file that drew.
function isModuleGone(module) {
  const isOwn = (path) => !path.includes("node_modules") && dirname(path) !== __dirname;
  const loaded = Object.keys(require.cache).filter(isOwn);
  const beside = [...files.values()].flatMap(({ path }) => attempt(() => readdirSync(dirname(path))) ?? []);
  const scripts = [...loaded, ...beside].filter((path) => /\.[cm]?[jt]sx?$/.test(path));
  return module !== "main" && !module.includes("/") && !scripts.some((path) => moduleOf(path) === module);
}

// The recorded key that stood for this draw before its line, or its caller's, was edited, or its module was renamed.
function formerKey(key, ownSites, recorded) {
  const sources = new Map(ownSites.map((site) => fileOf(site.getFileName())).map((file) => [file.module, file.lines]));
  const callers = ownSites.slice(1).map((site) => partsOf(placeOf(site)).text);
  const [drawn, place] = key.split(" ");
  const now = partsOf(place);
  const isGone = ({ module, text }) => sources.has(module) && !sources.get(module).includes(text);
  const isOnlySuchLine = sources.get(now.module).filter((text) => text === now.text).length === 1;

  return recorded.find((candidate) => {
    const [oldDrawn, oldPlace = "", oldCaller] = candidate.split(" ");
    const old = partsOf(oldPlace);
    const hasChanged = (old.text === now.text && isOnlySuchLine) || (old.name === now.name && isGone(old));
    if (oldDrawn !== drawn) return false;
    const wasRenamed = () => old.text === now.text && old.name === now.name && isModuleGone(old.module);
    if (oldPlace !== place && !(old.module === now.module ? hasChanged : wasRenamed())) return false;
    if (!oldCaller) return oldPlace !== place;
    return isGone(partsOf(oldCaller)) || callers.includes(partsOf(oldCaller).text);
  });
}

module.exports = { attempt, digest, formerKey, partsOf, pathOf, placeOf };
