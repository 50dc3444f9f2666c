// Names the place of a library's draw by package, file, function and statement, and finds it again after an upgrade.
"use strict";

const { readFileSync } = require("fs");
const { attempt, digest, partsOf, pathOf } = require("./entropy-places.cjs");

// What comes before the last `node_modules` depends on the machine and on the package manager.
const IN_PACKAGE = /^(.*\/(?:node_modules|\.yarn)\/)((?:@[^/]+\/)?[^/]+)/;
const BOUNDARY = /[\n;{}]/;
const LONGEST_STATEMENT = 400;
const sources = new Map();
const texts = new Map();
const places = new Map();

const textOf = (statement) => digest(statement.replace(/\s/g, "").replace(/'/g, '"'), 6);
const withoutHash = (module) => module.replace(/([-.][\w-]{6,})?\.[cm]?js$/, "");

function cached(cache, key, make) {
  if (!cache.has(key)) cache.set(key, make());
  return cache.get(key);
}

const linesOf = (path) => cached(sources, path, () => (attempt(() => readFileSync(path, "utf8")) ?? "").split("\n"));

function locate(site) {
  const name = site.getFileName();
  const path = (attempt(() => pathOf(name)) ?? name).replaceAll("\\", "/");
  const [, root, library] = IN_PACKAGE.exec(path);
  return { path, root, library };
}

// `package/file:function#digest`. A minified file is one line, so the digest is of a statement.
function libraryPlaceOf(site) {
  return cached(places, `${site.getPosition()} ${site.getFileName()}`, () => {
    const { path, root } = locate(site);
    const [line = "", column] = [linesOf(path)[site.getLineNumber() - 1], site.getColumnNumber() - 1];
    const before = line.slice(Math.max(0, column - LONGEST_STATEMENT), column).split(BOUNDARY).pop();
    const [after] = line.slice(column, column + LONGEST_STATEMENT).split(BOUNDARY);
    const module = path.slice(root.length).replace(/:/g, "_");
    return `${module}:${site.getFunctionName() ?? ""}#${textOf(before + after)}`.replace(/\s/g, "_");
  });
}

function hasText(path, text) {
  const calls = () => linesOf(path).flatMap((line) => line.split(BOUNDARY)).filter((each) => /\(|Date/.test(each));
  return cached(texts, path, () => new Set(calls().map(textOf))).has(text);
}

// The recorded key that is most like this one, among those whose place the installed package no longer has.
function formerLibraryKey(key, site, recorded) {
  const { path, root, library } = locate(site);
  const [drawn, place] = key.split(" ");
  const now = partsOf(place);

  function likeness(candidate) {
    if (!candidate.startsWith(`${drawn} ${library}/`)) return 0;
    const old = partsOf(candidate.split(" ")[1]);
    const [isSameText, isSameName] = [old.text === now.text, old.name === now.name];
    if (old.module !== now.module && hasText(root + old.module, old.text)) return 0;
    if ((!isSameText && hasText(path, old.text)) || (!isSameName && hasFunction(path, old.name))) return 0;
    const isSameFile = withoutHash(old.module) === withoutHash(now.module);
    return (isSameText ? 4 : 0) + (isSameName ? 2 : 0) + (isSameFile ? 1 : 0);
  }

  const scores = recorded.map(likeness);
  return recorded[scores.indexOf(scores.reduce((best, score) => Math.max(best, score), 1))];
}

// A minifier's short names are in every file, and mean nothing.
function hasFunction(path, name) {
  const word = /\w{4,}$/.exec(name)?.[0];
  const pattern = new RegExp(`\\b${word}\\b`);
  return Boolean(word) && linesOf(path).some((line) => pattern.test(line));
}

module.exports = { cached, formerLibraryKey, libraryPlaceOf };
