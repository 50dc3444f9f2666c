// Keeps the first state of each path that a program changes, in the folder that program/file_writes.py describes.
"use strict";

const fs = require("fs");
const { join, sep } = require("path");
const { isSystem, isWithin, lineage, mayRead, readFields, statusOf } = require("./files-paths.cjs");
const { copyTree, isShared, isStateFolder, smallTree } = require("./files-state-folders.cjs");

const MOST_PATHS = 5000;
const MOST_BYTES = 500 << 20;
const LARGEST_FILE = 100 << 20;
const MOST_STATE_FOLDERS = 20;

// The program's own tests may replace these later.
const { appendFileSync, closeSync, copyFileSync, fstatSync, openSync, readSync, readdirSync } = fs;
const nanoseconds = process.hrtime.bigint;

module.exports = class FirstStateKeeper {
  constructor(folder) {
    const [home, temporary, ...leftOut] = readFields(join(folder, "settings"));
    this.folder = folder;
    this.log = join(folder, "log");
    this.home = home;
    this.temporary = temporary;
    this.ours = join(temporary, "agentrewind-");
    this.passedOver = new Set([home, ...leftOut].flatMap(lineage));
    this.stateFolders = new Set();
    this.settled = new Set(leftOut);
    this.folders = new Set();
    this.read = this.paths = this.bytes = 0;
  }

  see(action, path, source) {
    if (this.isSettled(path)) return;
    this.catchUp();
    if (this.isSettled(path)) return;
    const status = statusOf(path);
    if (action === "temporary") this.report("temporary", path);
    else if (!mayRead(path)) this.report("lost", path);
    else if (action === "arrive") statusOf(source) && this.keepArrivals(source, path);
    else if (action === "leave") status && this.keepTree(path);
    else if (action === "write") status?.isDirectory() || this.keep(path);
    else if (Boolean(status) !== (action === "create")) this.keep(path); // Otherwise the operation fails.
    else if (action === "create" && status.isDirectory()) this.keepStateFolder(path);
  }

  // A library that makes sure that a folder exists is about to use it.
  keepStateFolder(path) {
    if (this.passedOver.has(path) || isWithin(path, this.stateFolders)) return;
    this.passedOver.add(path);
    const hasRoom = this.stateFolders.size < MOST_STATE_FOLDERS && this.bytes < MOST_BYTES;
    const tree = hasRoom && isStateFolder(path, this.home, this.temporary) && smallTree(path);
    if (!tree) return;
    const name = `${tree.size}_${process.pid}-${nanoseconds()}`;
    copyTree(tree, join(this.folder, name));
    this.report("folder", path, name);
  }

  isSettled(path) {
    const top = path.startsWith(this.ours) && this.ours + path.slice(this.ours.length).split(sep)[0];
    if (top && !this.home.startsWith(top)) return true;
    return isSystem(path) || path.includes("__pycache__") || isWithin(path, this.settled);
  }

  keepTree(path) {
    this.keep(path);
    for (const name of this.namesIn(path, path)) this.keepTree(join(path, name));
  }

  keepArrivals(source, target) {
    this.keep(target);
    for (const name of this.namesIn(source, target)) this.keepArrivals(join(source, name), join(target, name));
  }

  // The names in a folder, unless there is no need, or no room, to keep what lies below `changed`.
  namesIn(folder, changed) {
    if (this.isSettled(changed) || !statusOf(folder)?.isDirectory()) return [];
    try {
      const names = readdirSync(folder);
      if (this.paths + names.length <= MOST_PATHS) return names;
    } catch {
      // A folder that cannot be read is lost too.
    }
    this.report("lost", changed);
    return [];
  }

  keep(path) {
    if (this.isSettled(path) || this.folders.has(path)) return;
    const status = statusOf(path);
    if (!status) {
      const missing = lineage(path).filter((each) => !this.folders.has(each) && mayRead(each) && !statusOf(each));
      // A re-run hides what was absent, and by then a shared folder may hold Node itself.
      const highest = missing.findLast((each) => !isShared(each, this.home));
      // If another process has just made it, that process has reported it.
      if (highest) this.report("absent", highest);
    } else if (status.isDirectory()) {
      this.report("folder", path);
    } else if (status.isFile() || status.isSymbolicLink()) {
      const name = this.copy(path, status);
      this.report(name ? "kept" : "lost", path, name);
    }
  }

  copy(path, status) {
    if (this.paths >= MOST_PATHS || status.size > Math.min(LARGEST_FILE, MOST_BYTES - this.bytes)) return "";
    const name = `${status.size}_${status.mode}_${status.mtimeNs}_${process.pid}-${nanoseconds()}`;
    try {
      if (status.isSymbolicLink()) fs.symlinkSync(fs.readlinkSync(path), join(this.folder, name));
      else copyFileSync(path, join(this.folder, name), fs.constants.COPYFILE_EXCL | fs.constants.COPYFILE_FICLONE);
    } catch {
      return "";
    }
    return name;
  }

  report(kind, path, name = "") {
    appendFileSync(this.log, `${kind}\0${path}\0${name}\0`);
    this.catchUp();
  }

  // Learns what all processes have reported.
  catchUp() {
    const log = openSync(this.log, "r");
    const data = Buffer.alloc(fstatSync(log).size - this.read);
    const length = readSync(log, data, 0, data.length, this.read);
    closeSync(log);
    // Latin-1 has a character for each byte, so lengths are right for any name.
    const fields = data.toString("latin1", 0, length).split("\0");
    for (let at = 0; at + 3 < fields.length; at += 3) {
      const [kind, entry, name] = fields.slice(at, at + 3);
      const path = Buffer.from(entry, "latin1").toString();
      const known = kind === "folder" ? this.folders : this.settled;
      if (!known.has(path) && kind !== "temporary") {
        this.paths += 1;
        this.bytes += Number(name.split("_")[0]);
      }
      known.add(path);
      if (kind === "folder" && name) this.stateFolders.add(path);
      this.read += kind.length + entry.length + name.length + 3;
    }
  }
};
