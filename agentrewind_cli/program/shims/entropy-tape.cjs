// Serves recorded draws and reports new ones, through the files that program/draw_folder.py describes.
"use strict";

const { appendFileSync, existsSync, openSync, readFileSync, readSync, writeSync } = require("fs");
const { digest } = require("./entropy-places.cjs");

// Loading `worker_threads` changes `process`, so only a worker does it. A worker is known by what it may not do.
const threadId = process.abort.disabled ? require("worker_threads").threadId : 0;
const TAKEN = Buffer.of(1);
const CLOCK_KEY = /^(Date|now) \S*#/;

module.exports = class Tape {
  constructor(folder) {
    this.folder = folder;
    this.log = existsSync(`${folder}/drawn`) ? openSync(`${folder}/drawn`, "a") : undefined;
    this.taken = existsSync(`${folder}/taken`) ? openSync(`${folder}/taken`, "r+") : undefined;
    const recorded = this.taken === undefined ? "{}" : readFileSync(`${folder}/recorded.json`, "utf8");
    this.index = new Map(Object.entries(JSON.parse(recorded)));
    this.flag = Buffer.alloc(1);
    this.recordedAs = new Map();
    this.cursors = new Map();
  }

  // Processes and workers are told apart by their arguments, then by how many with those drew before.
  get strand() {
    if (!this.launch) {
      const command = digest(JSON.stringify([process.argv.slice(2), threadId]), 6);
      const file = `${this.folder}/launches-node-${command}`;
      const mark = `${process.pid} ${process.hrtime.bigint()}`;
      appendFileSync(file, `${mark}\n`);
      this.launch = `${command}..${readFileSync(file, "utf8").split("\n").indexOf(mark)}`;
    }
    return this.launch;
  }

  // The key as it was recorded. `former` picks one of the keys that no other has claimed.
  find(key, former) {
    if (!this.recordedAs.has(key)) {
      const claimed = new Set(this.recordedAs.values());
      const free = () => [...this.index.keys()].filter((old) => !claimed.has(old));
      this.recordedAs.set(key, this.index.has(key) || !this.index.size ? key : former(free()));
    }
    return this.recordedAs.get(key);
  }

  // The next value of a key that nobody has taken, and its slot in `taken`. A strand that has used up its own values
  // goes on to those of related strands, unless it `keepsToItself`.
  peek(key, strand, keepsToItself) {
    if (!this.index.has(key)) return undefined;
    const [first, values, queues] = this.index.get(key);
    const parts = strand.split(".");
    for (let length = parts.length; length >= 0; length--) {
      const name = parts.slice(0, length).join(".");
      if (name && !queues[name]) continue;
      const position = this.next(`${key}\t${name}`, first, queues[name], values);
      if (position >= 0) return { value: values[position], slot: first + position };
      if (keepsToItself) break;
    }
    return undefined;
  }

  next(name, first, queue, values) {
    for (let cursor = this.cursors.get(name) ?? 0; cursor < (queue ?? values).length; cursor++) {
      this.cursors.set(name, cursor);
      const position = queue ? queue[cursor] : cursor;
      readSync(this.taken, this.flag, 0, 1, first + position);
      if (!this.flag[0]) return position;
    }
    return -1;
  }

  take({ slot }) {
    writeSync(this.taken, TAKEN, 0, 1, slot);
  }

  // The latest reading of the clock that any Node process of this run has been served.
  latestReading() {
    const taken = this.index.size ? readFileSync(`${this.folder}/taken`) : [];
    let latest = -Infinity;
    for (const [key, [first, values]] of this.index) {
      if (CLOCK_KEY.test(key)) latest = Math.max(latest, values.findLast((_, at) => taken[first + at]) ?? latest);
    }
    return latest;
  }

  report(source, key, strand, provenance, value) {
    if (this.log === undefined) return;
    writeSync(this.log, `${source}\t${key}\t${strand}\t${provenance}\t${JSON.stringify(value)}\n`);
  }
};
