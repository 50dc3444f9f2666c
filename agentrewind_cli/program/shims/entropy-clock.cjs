// The one clock of a run that serves draws: the latest reading that was served, plus the time since.
"use strict";

const { existsSync, readFileSync } = require("fs");

const { uptime } = process;
const elapsedMs = () => uptime() * 1000;

module.exports = class RunClock {
  constructor(folder, now) {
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

  advanceTo(reading) {
    if (reading < this.latest) return;
    this.latest = reading;
    this.offset = reading - elapsedMs();
  }
};
