// The JavaScript client of agentrewind, for Node 18 and later. `agentrewind quickstart client` wrote this file.
// It speaks version 1 of the tool protocol. With no run active, everything here is transparent.
"use strict";

const { AsyncLocalStorage } = require("node:async_hooks");
const { randomUUID } = require("node:crypto");
const diagnostics = require("node:diagnostics_channel");
const fs = require("node:fs");

const MAYBE_SECRET =
  /SECRET|PASS|PHRASE|PW|PSK|CRED|TOK|TKN|KEY|_PAT|^PAT|PAT$|_PIN|AUTH|BEARER|JWT|HMAC|SALT|PEPPER|MNEMONIC|COOKIE|SESS|[CX]SRF|DSN|UR[LI]$/i;

class RewindError extends Error {
  get name() {
    return this.constructor.name;
  }
}
class DriftError extends RewindError {}
class GatewayError extends RewindError {}
class SerializationError extends RewindError {}

// ---- Finding the run

let inheritedUrl;

function runUrl() {
  return (process.env.AGENTREWIND_URL ?? (inheritedUrl ??= findInheritedUrl())).replace(/\/$/, "");
}

function attempt(action) {
  try {
    return action();
  } catch {
    return undefined;
  }
}

// A host may have scrubbed the environment, so a run also leaves a file named after the process that it started.
function findInheritedUrl() {
  const folder = `/tmp/agentrewind-${process.getuid?.()}`;
  const status = attempt(() => fs.lstatSync(folder));
  if (!status?.isDirectory() || status.uid !== process.getuid?.() || status.mode & 0o077) return "";
  if (!attempt(() => fs.readdirSync(folder).length)) return "";
  const farthestFirst = [];
  for (let pid = process.pid, found; pid && (found = attempt(() => parentAndStart(pid))); pid = found[0]) {
    farthestFirst.unshift(`${folder}/${pid}-${found[1]}`);
  }
  return farthestFirst.map((file) => attempt(() => fs.readFileSync(file, "utf8").trim())).findLast(Boolean) ?? "";
}

function parentAndStart(pid) {
  if (fs.existsSync("/proc/self/stat")) {
    const fields = fs.readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").pop().split(" ");
    return [Number(fields[1]), fields[19]];
  }
  const options = { encoding: "utf8", env: { LC_ALL: "C", TZ: "UTC" } };
  const listed = require("node:child_process").execFileSync("/bin/ps", ["-oppid=", "-olstart=", `-p${pid}`], options);
  const [parent, ...start] = listed.trim().split(/\s+/);
  return [Number(parent), start.join("").replace(/\D/g, "")];
}

// ---- Sites, lanes, and the tool that is running

// Copies of this file share it, and the capture of clocks and random values asks it.
const shared = (globalThis[Symbol.for("agentrewind.client")] ??= {
  scopes: new AsyncLocalStorage(),
  isInsideTool: () => scope().parent !== undefined,
});
const scope = () => shared.scopes.getStore() ?? {};
const within = (changes, action) => shared.scopes.run({ ...scope(), ...changes }, action);

function site(name, action) {
  return within({ site: String(name) }, action);
}

function lane(name, action) {
  return within({ lane: String(name) }, action);
}

function headers() {
  const named = runUrl() ? ["site", "lane", "parent"].filter((name) => scope()[name] !== undefined) : [];
  return Object.fromEntries(named.map((name) => [`x-agentrewind-${name}`, encodeURIComponent(scope()[name])]));
}

function childEnv(variables = process.env) {
  const [url, { innerUrl }] = [runUrl(), scope()];
  if (!url || !innerUrl) return { ...variables };
  // The token is in each base URL, and is the password of the proxy.
  const [outer, inner] = [url, innerUrl].map((each) => each.split("/").pop());
  const inside = (value) => value?.replace(`/${outer}/`, `/${inner}/`).replace(`:${outer}@`, `:${inner}@`);
  const moved = ([name, value]) => [name, inside(value)];
  return { ...Object.fromEntries(Object.entries(variables).map(moved)), AGENTREWIND_URL: innerUrl };
}

// Model calls get the headers with no patching, whenever their SDK took hold of `fetch`.
shared.channel ??= labelFetches(diagnostics.channel("undici:request:create"));

function labelFetches(channel) {
  channel.subscribe(({ request }) => {
    if (!shared.scopes.getStore() || !runUrl()) return;
    const isIntercepted = globalThis[Symbol.for("agentrewind.isIntercepted")]?.(new URL(request.origin));
    if (!isIntercepted && !`${request.origin}${request.path}`.startsWith(runUrl())) return;
    const present = String(request.headers).toLowerCase();
    for (const [name, value] of Object.entries(headers())) if (!present.includes(name)) request.addHeader(name, value);
  });
  return channel;
}

// ---- The gateway

// Also the source of a worker thread, so it names nothing else in this file.
function send({ url, headers, body }) {
  return new Promise((resolve, reject) => {
    const options = { method: body ? "POST" : "GET", headers, agent: false };
    const request = require("node:http").request(url, options, (response) => {
      const chunks = [];
      response.on("data", (chunk) => chunks.push(chunk)).on("error", reject);
      response.on("end", () => resolve({ status: response.statusCode, text: Buffer.concat(chunks).toString() }));
    });
    request.on("error", reject).end(body);
  }).catch((error) => ({ failure: error.message }));
}

function requestFor(url, endpoint, body) {
  return { url: `${url}/v1/${endpoint}`, headers: headers(), body: JSON.stringify(body) };
}

function answerOf({ status, text, failure = "it gave no answer" }) {
  const answer = attempt(() => JSON.parse(text));
  if (answer && status === 200) return answer;
  if (answer?.error) throw new (answer.error.type === "drift" ? DriftError : GatewayError)(answer.error.message);
  const fix = "If the run is over, unset AGENTREWIND_URL.";
  throw new GatewayError(`The gateway of this run cannot be reached: ${failure}. ${fix}`);
}

async function ask(url, endpoint, body) {
  return answerOf(await send(requestFor(url, endpoint, body)));
}

const WORKER_SOURCE = `
  const { port, signal } = require("node:worker_threads").workerData;
  const wake = () => (Atomics.store(signal, 0, 1), Atomics.notify(signal, 0));
  port.on("message", async (request) => (port.postMessage(await (${send})(request)), wake()));
  wake();`;
const WORKER_START_MS = 30000;
let courier;

// Node cannot wait for a socket, so a worker does that while this thread sleeps.
function askNow(url, endpoint, body) {
  const { Worker, MessageChannel, receiveMessageOnPort } = require("node:worker_threads");
  if (!courier) {
    const { port1, port2 } = new MessageChannel();
    const signal = new Int32Array(new SharedArrayBuffer(4));
    const options = { eval: true, env: {}, execArgv: [], workerData: { port: port2, signal }, transferList: [port2] };
    new Worker(WORKER_SOURCE, options).unref();
    if (Atomics.wait(signal, 0, 0, WORKER_START_MS) === "timed-out") answerOf({ failure: "no worker thread starts" });
    courier = { port: port1, signal };
  }
  Atomics.store(courier.signal, 0, 0);
  courier.port.postMessage(requestFor(url, endpoint, body));
  while (!Atomics.load(courier.signal, 0)) Atomics.wait(courier.signal, 0, 0);
  return answerOf(receiveMessageOnPort(courier.port).message);
}

// ---- Values

// For what JSON lacks: by tag, the type, the way there and the way back.
const forms = new Map([
  ["$bytes", [Buffer, (bytes) => bytes.toString("base64"), (text) => Buffer.from(text, "base64")]],
  ["$uint8array", [Uint8Array, (bytes) => Buffer.from(bytes), (bytes) => new Uint8Array(bytes)]],
  ["$date", [Date, (date) => date.toJSON(), (text) => new Date(text ?? NaN)]],
  ["$map", [Map, (map) => [...map], (entries) => new Map(entries)]],
  ["$set", [Set, (set) => [...set], (items) => new Set(items)]],
  ["$url", [URL, String, (text) => new URL(text)]],
  ["$bigint", [BigInt, String, BigInt]],
  ["$number", [Number, (number) => (Object.is(number, -0) ? "-0" : String(number)), Number]],
  ["$undefined", [undefined, undefined, () => undefined]],
  ["$object", [undefined, undefined, Object.fromEntries]],
]);

function registerSerializer(type, toValue, fromValue) {
  forms.set(`$class:${type.name}`, [type, toValue, fromValue]);
}

// Not by `instanceof Object`: a test runner's objects come from another realm.
const isPlain = (value) =>
  typeof value === "object" && value !== null && !Object.getPrototypeOf(Object.getPrototypeOf(value) ?? Object.prototype);
const tagOf = (keys) => (keys.length === 1 && (forms.has(keys[0]) || keys[0].startsWith("$class:")) ? keys[0] : "");

// What is only compared need not come back, so there `toJSON` will do and `undefined` is the same as absent.
function encode(value, path, isCompared = false, above = []) {
  if (value === undefined) return isCompared ? null : { $undefined: true };
  if (value === null || typeof value === "string" || typeof value === "boolean") return value;
  if (Number.isFinite(value) && !Object.is(value, -0)) return value;
  if (above.includes(value)) throw new SerializationError(`Cannot record ${path}: it contains itself.`);
  const inner = (item, step = "") => encode(item, path + step, isCompared, [...above, value]);
  if (Array.isArray(value)) return Array.from(value, (item, index) => inner(item, `[${index}]`));
  if (isPlain(value)) {
    const kept = Object.entries(value).filter(([, item]) => !isCompared || item !== undefined);
    const entries = kept.map(([key, item]) => [key, inner(item, `.${key}`)]);
    return tagOf(entries.map(([key]) => key)) ? { $object: entries } : Object.fromEntries(entries);
  }
  for (const [tag, [type, toValue]] of forms) {
    if (type && value.constructor?.name === type.name) return { [tag]: inner(toValue(value)) };
  }
  if (isCompared && typeof value.toJSON === "function") return inner(value.toJSON());
  const fix = "Use plain data, or call registerSerializer.";
  throw new SerializationError(`Cannot record ${path}, which is of the type ${value.constructor?.name}. ${fix}`);
}

function decode(value) {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(decode);
  const tag = tagOf(Object.keys(value));
  if (!tag) return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, decode(item)]));
  if (!forms.has(tag)) throw new SerializationError(`Call registerSerializer for ${tag.slice("$class:".length)}.`);
  return forms.get(tag)[2](decode(value[tag]));
}

const BUILT_IN_ERRORS = [EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError, DOMException];
const OWN_ERRORS = [DriftError, GatewayError, SerializationError];
const MOST_CAUSES = 4;

function encodeError(error, depth = 0) {
  if (!(error instanceof Error) && !require("node:util").types.isNativeError(error)) {
    const message = attempt(() => String(error)) ?? "";
    return { message, data: { thrown: attempt(() => encode(error, "")) ?? message } };
  }
  const types = [];
  for (let type = error.constructor; type?.name; type = Object.getPrototypeOf(type)) types.push(type.name);
  const entries = Object.entries(error).map(([key, item]) => [key, attempt(() => encode(item, ""))]);
  const fields = entries.filter(([key, item]) => item !== undefined && key !== "stack");
  const cause = error.cause !== undefined && depth < MOST_CAUSES ? encodeError(error.cause, depth + 1) : undefined;
  const data = { name: String(error.name), types, fields: Object.fromEntries(fields), cause };
  return { type: types[0], message: String(error.message), data };
}

// No constructor of the program's is called: it may take other arguments, or have effects.
function decodeError({ message, data }, classes) {
  if (isPlain(data) && "thrown" in data) return decode(data.thrown);
  const known = [...classes, ...OWN_ERRORS, ...BUILT_IN_ERRORS];
  const type = data?.types?.map((name) => known.find((each) => each.name === name)).find(Boolean) ?? Error;
  if (type === DOMException) return new DOMException(message, data.name);
  const error = Reflect.construct(Error, [message, data?.cause && { cause: decodeError(data.cause, classes) }], type);
  const define = (key, value, enumerable) =>
    Object.defineProperty(error, key, { value, enumerable, writable: true, configurable: true });
  if (data?.name && error.name !== data.name) define("name", data.name, false);
  for (const [key, item] of Object.entries(data?.fields ?? {})) define(key, decode(item), true);
  return error;
}

// ---- Tools

function tool(name, action, options = {}) {
  if (typeof name === "function") return tool(name.name, name, action);
  if (!name || typeof action !== "function") throw new TypeError("Call tool(name, function), with a name.");
  const { args: matched = (...all) => (all.length === 1 && isPlain(all[0]) ? all[0] : all), errors = [] } = options;
  const streams = /GeneratorFunction$/.test(action[Symbol.toStringTag]);

  async function begin(url, args) {
    // This process may have secrets that the run did not start with.
    const env = Object.fromEntries(Object.entries(process.env).filter(([key]) => MAYBE_SECRET.test(key)));
    const body = { name, streams, env, args: encode(matched(...args), `the arguments of ${name}`, true) };
    return new Call(url, name, errors, await ask(url, "tool/begin", body));
  }

  async function whole(...args) {
    const url = runUrl();
    const run = () => action.apply(this, args);
    return url ? (await begin(url, args)).result(run) : run();
  }

  async function* streaming(...args) {
    const url = runUrl();
    const run = () => action.apply(this, args);
    return yield* url ? (await begin(url, args)).items(run) : run();
  }

  return Object.defineProperties(streams ? streaming : whole, { name: { value: name }, length: { value: action.length } });
}

class Call {
  constructor(url, name, errors, answer) {
    Object.assign(this, { url, name, errors, answer });
    this.inside = (action) => within({ parent: answer.id, innerUrl: answer.url }, action);
  }

  end(ending) {
    return ask(this.url, "tool/end", { id: this.answer.id, ...ending });
  }

  recorded({ result, error }) {
    if (error) throw decodeError(error, this.errors);
    return decode(result);
  }

  async result(run) {
    if (this.answer.action !== "run") return this.recorded(this.answer);
    let ending;
    try {
      const value = await this.inside(run);
      ending = { result: encode(value, `the result of ${this.name}`) };
      return value;
    } catch (error) {
      ending = { error: encodeError(error) };
      throw error;
    } finally {
      await this.end(ending);
    }
  }

  items(run) {
    return this.answer.action === "run" ? this.liveItems(run) : this.recordedItems();
  }

  async *liveItems(run) {
    const stream = [];
    let source;
    let ending = { cancelled: true };
    try {
      source = this.inside(run);
      for (;;) {
        const { done, value } = await this.inside(() => source.next());
        if (done) {
          ending = { result: encode(value, `the result of ${this.name}`) };
          return value;
        }
        stream.push(encode(value, `item ${stream.length} of ${this.name}`));
        yield value;
      }
    } catch (error) {
      ending = { error: encodeError(error) };
      throw error;
    } finally {
      try {
        await this.inside(() => source?.return());
      } finally {
        await this.end({ stream, ...ending });
      }
    }
  }

  async *recordedItems() {
    const stream = [];
    let wasClosed = true;
    try {
      for (const item of this.answer.stream) {
        stream.push(item);
        yield decode(item);
      }
      wasClosed = false;
    } finally {
      if (wasClosed) await this.end({ stream, cancelled: true });
    }
    return this.recorded(await ask(this.url, "tool/wait", { id: this.answer.id }));
  }
}

// ---- Draws, notes and checkpoints

function draw(source, value, key = "") {
  return runUrl() ? askNow(runUrl(), "draw", { source, key, value }).value : value;
}

function uuid() {
  return draw("uuid", randomUUID());
}

function clock() {
  return draw("clock", Date.now());
}

function random() {
  return draw("random", Math.random());
}

function env(name, fallback) {
  return draw("env", process.env[name] ?? null, name) ?? fallback;
}

function note(text, data) {
  if (runUrl()) askNow(runUrl(), "note", { text: String(text), data: encode(data, "the note's data", true) });
}

function checkpoint(name, state) {
  if (runUrl()) askNow(runUrl(), "checkpoint", { name, state: encode(state, `the state of ${name}`, true) });
}

function mode() {
  return runUrl() ? askNow(runUrl(), "run").mode : undefined;
}

module.exports = {
  tool,
  uuid,
  clock,
  random,
  env,
  note,
  checkpoint,
  mode,
  site,
  lane,
  headers,
  childEnv,
  registerSerializer,
  RewindError,
  DriftError,
  GatewayError,
  SerializationError,
};
