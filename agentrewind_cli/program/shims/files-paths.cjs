// What the shims for files need to know about paths.
"use strict";

const fs = require("fs");
const { basename, dirname, join, resolve, sep } = require("path");

const MOST_LINKS = 40;

const isSystem = (path) => /^\/(dev|proc|sys)\//.test(path);
// Under Node's permission model, a path that may not be read looks like one that is not there.
const mayRead = (path) => process.permission?.has("fs.read", path) ?? true;
const readFields = (file) => fs.readFileSync(file, "utf8").split("\0").slice(0, -1);

function statusOf(path) {
  try {
    return fs.lstatSync(path, { bigint: true, throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}

// The absolute path without links, though it may not exist. Unless the action follows links, the last name stays.
function resolved(path, follows, links = 0) {
  const [folder, last] = [dirname(path), basename(path)];
  if (folder === path) return resolve(path);
  const isThere = statusOf(`${folder}${sep}.`);
  const place = join(isThere ? fs.realpathSync.native(folder) : resolved(folder, true, links), last);
  if (!follows || links > MOST_LINKS || !statusOf(place)?.isSymbolicLink()) return place;
  return resolved(resolve(dirname(place), fs.readlinkSync(place)), true, links + 1);
}

// The path, and then each folder above it.
function lineage(path) {
  const parent = dirname(path);
  return parent === path ? [path] : [path, ...lineage(parent)];
}

const isWithin = (path, roots) => lineage(path).some((each) => roots.has(each));

module.exports = { isSystem, isWithin, lineage, mayRead, readFields, resolved, statusOf };
