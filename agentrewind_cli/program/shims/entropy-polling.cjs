// A library that polls reads the clock a different number of times in each run. This keeps such a loop from filling
// the session, and from taking the readings of its next use, which would end its wait at once.
"use strict";

const { subscribe } = require("diagnostics_channel");

// At one place: this many readings, and after them a few for each request that the program makes.
const FIRST_READINGS = 100;
const READINGS_PER_REQUEST = 8;
const HARMLESS_LEAP_MS = 20;

const functionOf = ({ key }) => key.slice(key.indexOf(" "), key.lastIndexOf("#"));

module.exports = class Polling {
  constructor(tape, clock) {
    this.tape = tape;
    this.clock = clock;
    this.places = new Map();
    this.turn = this.requests = this.answers = this.open = 0;
    const count = (channel, change) => subscribe(channel, () => void change());
    count("undici:request:create", () => (this.requests++, this.open++));
    count("undici:request:trailers", () => (this.answers++, this.open--));
    count("undici:request:error", () => (this.answers++, this.open--));
    count("http.client.request.start", () => this.requests++);
    count("http.client.response.finish", () => this.answers++);
  }

  // The state of the clock readings with one key and one strand.
  placeOf(key, strand) {
    const name = `${key}\t${strand}`;
    if (!this.places.has(name)) this.places.set(name, { key, strand, number: this.places.size, readings: 0, turn: 0 });
    return this.places.get(name);
  }

  // Counts a reading, and says whether it is one of those that are recorded.
  admits(place) {
    if (place.requests !== this.requests) Object.assign(place, { requests: this.requests, lately: 0 });
    place.readings += 1;
    return place.readings <= FIRST_READINGS || ++place.lately <= READINGS_PER_REQUEST;
  }

  // Whether a loop has outrun its recording. A replay skips only the waits for the network, so that is the case if
  // the clock would leap without one, while the place that began the loop has an earlier reading still to come.
  isAhead(place, reading) {
    const soon = this.clock.read() + HARMLESS_LEAP_MS;
    if (reading <= soon || this.open > 0) return false;
    return [...this.places.values()].some((other) => {
      const next = this.mayHaveBegun(other, place) && this.tape.peek(other.key, other.strand, true);
      return next && next.value > soon && Math.floor(next.value) < reading;
    });
  }

  mayHaveBegun(other, place) {
    if (place.answers === this.answers && other.turn < place.turn) return true;
    // The loop has not read the clock yet, so only a place in its own function is known to belong to it.
    const isInFunction = functionOf(other) === functionOf(place);
    return isInFunction && other.answers === this.answers && other.number < place.number;
  }

  // Returns the reading as it is stored. Half a millisecond more says that it was not the first in its millisecond.
  noteReading(place, reading) {
    Object.assign(place, { turn: ++this.turn, answers: this.answers });
    const isLater = reading === this.lastReading;
    this.lastReading = reading;
    return isLater ? reading + 0.5 : reading;
  }
};
