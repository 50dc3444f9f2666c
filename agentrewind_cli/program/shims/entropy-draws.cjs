// Decides the value of each draw: a recorded one, the run's clock, or the live one.
"use strict";

const { basename } = require("path");
const RunClock = require("./entropy-clock.cjs");
const { cached, formerLibraryKey, libraryPlaceOf } = require("./entropy-library-places.cjs");
const { isOwn, ownStack, ownerOf, stackOf, uuidMaker } = require("./entropy-owners.cjs");
const { attempt, digest, formerKey, placeOf } = require("./entropy-places.cjs");
const Polling = require("./entropy-polling.cjs");
const Tape = require("./entropy-tape.cjs");

const CLIENT = Symbol.for("agentrewind.client");
// Of one function without a pause. Looking at the stack is slow, so a busier loop is left alone until it ends.
const MOST_CALLS = 200000;

const digests = new Map();
const shortDigest = (text) => cached(digests, text, () => digest(text, 4));
// A replay does not run a wrapped tool, so its draws would be left over for others to take.
const isInsideTool = () => globalThis[CLIENT]?.isInsideTool();

// When a test file is over, its runner may put getters that print a warning in place of what the file could use.
function testFileOf(context) {
  const expect = context?.expect;
  return expect && Object.getOwnPropertyDescriptor(expect, "getState")?.value?.call(expect).testPath;
}

// The generator sfc32, which gives numbers as `Math.random` does.
function generator(seed) {
  let [a, b, c, count] = [0, seed * 2 ** 32, (seed * 2 ** 52) % 2 ** 32, 1];
  function next() {
    const result = (a + b + count++) | 0;
    [a, b, c] = [b ^ (b >>> 9), (c + (c << 3)) | 0, (((c << 21) | (c >>> 11)) + result) | 0];
    return result >>> 0;
  }
  for (let round = 0; round < 12; round++) next();
  return () => ((next() >>> 5) * 2 ** 26 + (next() >>> 6)) / 2 ** 53;
}

class Draws {
  constructor(folder, now, contexts) {
    this.contexts = contexts;
    this.clock = new RunClock(folder, now);
    this.tape = new Tape(folder);
    this.polling = new Polling(this.tape, this.clock);
    this.generators = new Map();
    this.calls = { random: 0 };
    const latest = this.tape.latestReading();
    if (latest > this.clock.read()) this.clock.advanceTo(latest);
  }

  draw(source, name, live, below) {
    const unrecorded = () => (source === "clock" ? this.clock.handOut() : live);
    const calls = (this.calls[name] = (this.calls[name] ?? 0) + 1);
    if (calls === 1000) Promise.resolve().then(() => (this.calls[name] = 0));
    if (calls > MOST_CALLS + 1) return unrecorded();
    const sites = attempt(() => stackOf(below)) ?? [];
    const owner = ownerOf(sites);
    // Node's own timeouts must not see the run's clock leap, and a live server checks the time in a signature.
    if (owner === "node" || (owner === "transport" && !this.clock.neverGoesLive)) return live;
    if ((owner !== "own" && owner !== "library") || isInsideTool()) return unrecorded();

    const draw = owner === "own" ? this.ownDraw(source, name, sites, below) : this.libraryDraw(source, name, sites);
    if (calls > MOST_CALLS) {
      if (owner === "own" || source !== "clock") this.tape.report(draw.source, draw.key, draw.strand, "spent", null);
      return unrecorded();
    }
    if (source === "clock") return this.readClock(draw, owner === "library");
    if (source === "uuid" || owner === "own") return this.serve(draw, live);
    // A library may draw thousands of numbers, so only a seed is recorded for each of its places.
    return cached(this.generators, `${draw.key}\t${draw.strand}`, () => generator(this.serve(draw, live)))();
  }

  // A short way past `draw`, for the loops that call `Math.random` millions of times.
  isRandomSpent() {
    return this.calls.random > MOST_CALLS;
  }

  // The bytes of UUIDs are stored as UUIDs, so that they are redacted as those are.
  fill(array, below) {
    const maker = uuidMaker(below);
    if (!maker || isInsideTool() || ownerOf(stackOf(below, 8)) === "transport") return;
    const draw = this.libraryDraw("uuid", "randomBytes", [maker]);
    const bytes = Buffer.from(array.buffer, array.byteOffset, array.byteLength);
    for (let at = 0; at < bytes.length; at += 16) {
      const live = bytes.toString("hex", at, at + 16).replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
      bytes.write(this.serve(draw, live).replaceAll("-", ""), at, "hex");
    }
  }

  // The caller's place is part of the key, so that a new use of a helper like `now()` takes no other use's values.
  ownDraw(source, name, [site, caller], below) {
    const key = `${name} ${placeOf(site)}${caller && isOwn(caller) ? ` ${placeOf(caller)}` : ""}`;
    const recordedKey = this.tape.find(key, (free) => formerKey(key, ownStack(below), free));
    return { source, key, recordedKey, strand: this.strand() };
  }

  // Here the caller of such a helper is part of the strand, which need not match after an upgrade.
  libraryDraw(source, name, [site, caller]) {
    const key = `${name} ${libraryPlaceOf(site)}`;
    const recordedKey = this.tape.find(key, (free) => formerLibraryKey(key, site, free));
    const isOneLiner = site.getLineNumber() - site.getEnclosingLineNumber() <= 1;
    const isHelper = isOneLiner && caller?.getFileName() === site.getFileName() && !caller.isAsync();
    const use = isHelper ? shortDigest(String(caller.getPosition())) : "";
    const strand = source === "clock" ? `${this.strand()}.${use}` : this.strand();
    return { source: `library-${source}`, key, recordedKey, strand };
  }

  // A test runner gives each file to whichever process is free, so the file is the strand there.
  strand() {
    for (const context of this.contexts) {
      const file = attempt(() => testFileOf(context.deref()));
      if (file) return shortDigest(basename(file));
    }
    return this.tape.strand;
  }

  readClock(draw, mayPoll) {
    const { clock, polling } = this;
    const place = polling.placeOf(draw.recordedKey ?? draw.key, draw.strand);
    if (mayPoll && !polling.admits(place)) return clock.handOut();
    let next = this.tape.peek(draw.recordedKey, draw.strand, mayPoll);
    if (next && mayPoll && polling.isAhead(place, next.value)) next = undefined;
    if (next && clock.hasPassed(next.value)) {
      this.tape.take(next); // The next reading at this place then gets its own value.
      next = undefined;
    }
    const reading = next ? Math.floor(next.value) : clock.handOut();
    const stored = polling.noteReading(place, reading);
    if (next) clock.advanceTo(reading);
    this.settle(draw, next, mayPoll ? stored : reading);
    return reading;
  }

  serve(draw, live) {
    const next = this.tape.peek(draw.recordedKey, draw.strand, false);
    return this.settle(draw, typeof next?.value === typeof live ? next : undefined, live);
  }

  settle({ source, key, strand }, recorded, unrecorded) {
    const value = recorded ? recorded.value : unrecorded;
    if (recorded) this.tape.take(recorded);
    this.tape.report(source, key, strand, recorded ? "recorded" : "live", value);
    return value;
  }
}

exports.open = (folder, now, contexts) => new Draws(folder, now, contexts);
