// Copies a folder in which a library keeps its state, because native code may change it without Node's functions.
"use strict";

const { copyFileSync, constants, lstatSync, mkdirSync, readdirSync, utimesSync } = require("fs");
const { dirname, join, relative, sep } = require("path");
const { isWithin, resolved } = require("./files-paths.cjs");

const MOST_PATHS = 1000;
const MOST_BYTES = 50 << 20;
const SHARED = [".cache", ".config", ".local", ".local/bin", ".local/share", ".local/state"];

// Whether it is one of the folders in which many programs have a folder of their own.
const isShared = (path, home) => SHARED.some((name) => path === join(home, name));

function isStateFolder(path, home, temporary) {
  const installed = ["bin", "include", "lib"].map((name) => join(dirname(dirname(process.execPath)), name));
  if (path.split(sep).includes("node_modules") || isWithin(path, new Set(installed))) return false;
  if (!isWithin(path, new Set([home]))) return isWithin(path, new Set([temporary, resolved("/tmp", true)]));
  const [top, ...below] = relative(home, path).split(sep);
  if (top === "Library" || top === "AppData") return below.length > 1;
  return top.startsWith(".") && !isShared(path, home);
}

// The folder, and the files and folders below it. Nothing if they are too many, or if they hold a repository.
function smallTree(folder) {
  const found = [[folder, lstatSync(folder, { bigint: true })]];
  let size = 0;
  for (const [path, status] of found) {
    for (const name of status.isDirectory() ? readdirSync(path) : []) {
      const inner = lstatSync(join(path, name), { bigint: true });
      size += Number(inner.size);
      if (name === ".git" || size > MOST_BYTES || found.length > MOST_PATHS) return undefined;
      if (inner.isDirectory() || inner.isFile()) found.push([join(path, name), inner]);
    }
  }
  return { found, size };
}

function copyTree({ found }, target) {
  for (const [path, status] of found) {
    const place = target + path.slice(found[0][0].length);
    if (status.isDirectory()) {
      mkdirSync(place);
    } else {
      copyFileSync(path, place, constants.COPYFILE_EXCL | constants.COPYFILE_FICLONE);
      // Node takes a time as a float. The middle of a microsecond stays in that microsecond when it is rounded.
      const seconds = (Number(status.mtimeNs / 1000n) + 0.5) / 1e6;
      utimesSync(place, seconds, seconds);
    }
  }
}

module.exports = { copyTree, isShared, isStateFolder, smallTree };
