// Serves recorded draws and reports new ones, through the files that program/draw_folder.py describes.
"use strict";

const { existsSync, openSync, readFileSync, readSync, writeSync, appendFileSync } = require("fs");
const { threadId } = require("worker_threads");
const { digest, formerKey, placeOf } = require("./entropy-places.cjs");

const TAKEN = Buffer.of(1);
const elapsedMs = () => process.uptime() * 1000;

class Recording {
  constructor(folder) {
    this.index = new Map(Object.entries(JSON.parse(readFileSync(`${folder}/recorded.json`, "utf8"))));
    this.taken = openSync(`${folder}/taken`, "r+");
    this.flag = Buffer.alloc(1);
    this.recordedAs = new Map();
    this.cursors = new Map();
    this.lastReading = { at: -Infinity, moment: 0 };
  }

  // The value, if there is one, and its provenance.
  take(source, key, strand, ownSites) {
    const recorded = this.find(key, ownSites);
    if (!recorded) return [];
    const [first, values, queues] = this.index.get(recorded);
    const parts = strand.split(".");
    for (let length = parts.length; length >= 0; length--) {
      const name = parts.slice(0, length).join(".");
      const position = !name || queues[name] ? this.next(`${recorded}\t${name}`, first, queues[name], values) : -1;
      if (position >= 0) {
        if (source === "clock") this.readClock(values[position]);
        return [values[position], "recorded"];
      }
    }
    if (source !== "clock") return [];
    this.readClock(values[values.length - 1]);
    return [Math.round(this.lastReading.at + elapsedMs() - this.lastReading.moment), "live"];
  }

  next(name, first, queue, values) {
    for (let cursor = this.cursors.get(name) ?? 0; cursor < (queue ?? values).length; cursor++) {
      this.cursors.set(name, cursor + 1);
      const position = queue ? queue[cursor] : cursor;
      readSync(this.taken, this.flag, 0, 1, first + position);
      if (!this.flag[0]) {
        writeSync(this.taken, TAKEN, 0, 1, first + position);
        return position;
      }
    }
    return -1;
  }

  readClock(at) {
    if (at > this.lastReading.at) this.lastReading = { at, moment: elapsedMs() };
  }

  find(key, ownSites) {
    if (this.index.has(key)) return key;
    if (!this.recordedAs.has(key)) {
      const claimed = new Set(this.recordedAs.values());
      const free = [...this.index.keys()].filter((old) => !claimed.has(old));
      this.recordedAs.set(key, formerKey(key, ownSites(), free));
    }
    return this.recordedAs.get(key);
  }
}

// Processes and workers are told apart by their arguments, then by how many with those drew before.
function strandOf(folder) {
  const command = digest(JSON.stringify([process.argv.slice(2), threadId]), 6);
  const file = `${folder}/launches-node-${command}`;
  const mark = `${process.pid} ${process.hrtime.bigint()}`;
  appendFileSync(file, `${mark}\n`);
  return `${command}..${readFileSync(file, "utf8").split("\n").indexOf(mark)}`;
}

exports.open = (folder, isOwn) => {
  const strand = strandOf(folder);
  const log = existsSync(`${folder}/drawn`) ? openSync(`${folder}/drawn`, "a") : undefined;
  const recording = existsSync(`${folder}/taken`) ? new Recording(folder) : undefined;

  // The caller's place is part of it, so that a new use of a helper like `now()` takes no other use's values.
  const keyOf = (name, [site, caller]) =>
    `${name} ${placeOf(site)}${caller && isOwn(caller) ? ` ${placeOf(caller)}` : ""}`;

  function report(source, key, provenance, value) {
    if (log !== undefined) writeSync(log, `${source}\t${key}\t${strand}\t${provenance}\t${JSON.stringify(value)}\n`);
  }

  return {
    draw(source, name, sites, live, deepStack) {
      const key = keyOf(name, sites);
      let [value, provenance] = recording?.take(source, key, strand, () => deepStack().filter(isOwn)) ?? [];
      if (typeof value !== typeof live) [value, provenance] = [live, "live"];
      report(source, key, provenance, value);
      return value;
    },
    spent(source, name, sites, live) {
      report(source, keyOf(name, sites), "spent", null);
      return live;
    },
  };
};
