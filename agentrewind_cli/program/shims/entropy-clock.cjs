// The one clock of a run that serves draws: the latest reading that was served, plus the time since.
"use strict";

const { existsSync, readFileSync } = require("fs");

const { uptime } = process;
const elapsedMs = () => uptime() * 1000;

module.exports = class RunClock {
  constructor(folder, now) {
    this.folder = folder;
    this.latestUnrecorded = -Infinity;
    this.isRecorded = existsSync(`${folder}/clock`);
    if (!this.isRecorded) {
      this.read = now;
      return;
    }
    const [recordedStart, realStart, isSealed] = readFileSync(`${folder}/clock`, "utf8").split(" ").map(Number);
    this.neverGoesLive = isSealed === 1;
    this.latest = -Infinity;
    this.offset = recordedStart + now() - realStart - elapsedMs();
  }

  read() {
    return Math.floor(this.offset + elapsedMs());
  }

  // A reading for the program or a library, where none was recorded.
  handOut() {
    // A recorded reading may have set the clock back before the fork point.
    if (this.hasPassed(this.read())) this.advanceTo(this.latestUnrecorded);
    const reading = this.read();
    this.latestUnrecorded = Math.max(this.latestUnrecorded, reading);
    return reading;
  }

  // Whether a reading is too old to serve. Up to the fork point none is, since the prompts must match.
  hasPassed(reading) {
    return reading < this.latestUnrecorded && (this.hasForked ||= existsSync(`${this.folder}/forked`));
  }

  advanceTo(reading) {
    if (reading < this.latest) return;
    this.latest = reading;
    this.offset = reading - elapsedMs();
  }
};
