// Knows the twins of real paths in a mirror, and refuses the changes that cannot be sent there.
"use strict";

const fs = require("fs");
const { dirname, join, parse, resolve, sep } = require("path");
const { isWithin, lineage, readFields, resolved, statusOf } = require("./files-paths.cjs");

const REASON =
  "agentrewind runs this program in a copy, and refused a change to the real path. " +
  "To let the program change it, use --isolation none";

module.exports = class PathMirror {
  constructor(root) {
    this.root = root + sep;
    this.real = new Set(readFields(join(root, "agentrewind-moved")));
    this.parents = new Set([...this.real].map(dirname));
    this.above = new Set([...this.parents].flatMap(lineage));
  }

  twinOf(name, follows) {
    const place = this.placeOf(name, follows);
    return place && this.isReal(place) && this.inMirror(place);
  }

  // Moves the paths in a child's argument, which may be a shell script. A shell has no shim.
  movedWords(text) {
    const named = [...this.real].filter((path) => text.includes(path)).sort((one, other) => other.length - one.length);
    if (!named.length || this.root.includes(" ")) return text;
    const paths = [this.root, ...named].map((path) => path.replace(/[^\w/]/g, "\\$&")).join("|");
    const pattern = new RegExp(`(?<![\\w./-])(?:${paths})(?:(?<=/)|(?![\\w-]|\\.\\w))`, "g");
    return text.replace(pattern, (path) => (path === this.root ? path : this.inMirror(path)));
  }

  refusal(action, path) {
    const exists = Boolean(statusOf(path));
    if (action === "create" ? exists : !exists && ["alter", "remove", "leave"].includes(action)) return;
    if (!this.isReal(path) && !(action === "leave" && this.above.has(path))) return;
    return Object.assign(new Error(`EACCES: ${REASON}: '${path}'`), { code: "EACCES", path });
  }

  // The entries of a folder that is not moved, with those that are moved taken from the mirror.
  listing(folder, options, entries) {
    const place = this.placeOf(folder, true);
    if (!this.parents.has(place) || this.isReal(place) || options?.recursive) return entries;
    const isMoved = (entry) => this.real.has(join(place, String(entry.name ?? entry)));
    const twins = fs.readdirSync(this.inMirror(place), typeof options === "function" ? undefined : options);
    const order = (entry) => Buffer.from(entry.name ?? entry);
    const all = [...entries.filter((entry) => !isMoved(entry)), ...twins.filter(isMoved)];
    return all.sort((one, other) => Buffer.compare(order(one), order(other)));
  }

  // Where a path leads. It is empty for a path in the mirror.
  placeOf(name, follows) {
    const absolute = resolve(name);
    if ((absolute + sep).startsWith(this.root)) return "";
    // Below a moved path, the links that count are those of the twin.
    return !name.includes("..") && this.isReal(absolute) ? absolute : resolved(name, follows);
  }

  isReal(path) {
    return !(path + sep).startsWith(this.root) && isWithin(path, this.real);
  }

  inMirror(path) {
    return this.root + path.slice(parse(path).root.length);
  }
};
