// Hooks the clock, UUID and random functions of each realm. docs/guide/draws.md says what is captured.
// Every Node process pays for this file; entropy-draws.cjs is loaded at the first draw.
"use strict";

// Node's permission model may let it read this file and no other. The program then runs as it always does.
if (process.permission?.has("fs.read", `${__dirname}/stand-ins.cjs`) === false) return;

const { keepSourceTexts, replace, standIn } = require("./stand-ins.cjs");

const folder = process.env.AGENTREWIND_ENTROPY;
const { apply, construct } = Reflect;
const { now } = Date;
// A test runner makes a context for each test file, and the tests may make a few more.
const MOST_CONTEXTS = 8;
const contexts = [];
let draws;
let isDrawing = false;

// Gives `use` the run's draws. If it cannot, such as after the run, the result is `live`.
function withDraws(live, use) {
  if (isDrawing) return live;
  isDrawing = true;
  try {
    draws ??= require("./entropy-draws.cjs").open(folder, now, contexts);
    return use(draws);
  } catch {
    return live;
  } finally {
    isDrawing = false;
  }
}

// The value to use in place of a live one. `below` is the trap that the program's call reached.
const draw = (source, name, live, below) => withDraws(live, (run) => run.draw(source, name, live, below));

function hook(owner, name, source) {
  replace(owner, name, function trap(original, self, args) {
    const live = apply(original, self, args);
    return source === "random" && draws?.isRandomSpent() ? live : draw(source, name, live, trap);
  });
}

function hookDate(realm) {
  const RealDate = realm.Date;
  const traps = {
    construct(_, args, target) {
      const given = args.length ? args : [draw("clock", "Date", now(), traps.construct)];
      return construct(RealDate, given, target === proxy ? RealDate : target);
    },
    apply: () => new RealDate(draw("clock", "Date", now(), traps.apply)).toString(),
  };
  const proxy = standIn(RealDate, traps);
  hook(RealDate, "now", "clock");
  RealDate.prototype.constructor = proxy;
  realm.Date = proxy;
}

function hookIntl(realm) {
  const { prototype } = realm.Intl.DateTimeFormat;
  function trap(format, self, [date]) {
    return apply(format, self, [date === undefined ? draw("clock", "Date", now(), trap) : date]);
  }
  replace(prototype, "formatToParts", trap);
  // `format` is a getter, which gives each formatter one bound function.
  const bound = new WeakMap();
  replaceGetter(prototype, "format", (format) => {
    if (!bound.has(format)) bound.set(format, standIn(format, { apply: trap }));
    return bound.get(format);
  });
}

function replaceGetter(holder, key, change) {
  const descriptor = Object.getOwnPropertyDescriptor(holder, key);
  replace(descriptor, "get", (get, self, args) => change(apply(get, self, args)));
  Object.defineProperty(holder, key, descriptor);
}

function hookRealm(realm) {
  attempt(() => hook(realm.Math, "random", "random"));
  attempt(() => hookDate(realm));
  attempt(() => hookIntl(realm));
}

// Now and not on demand: an ES module's `import { randomUUID }` passes no hook.
function hookUuids() {
  const crypto = require("crypto");
  const webcrypto = Object.getPrototypeOf(crypto.webcrypto);
  hook(crypto, "randomUUID", "uuid");
  hook(webcrypto, "randomUUID", "uuid");
  function trap(fill, self, args) {
    const bytes = apply(fill, self, args);
    // These are the sizes that makers of UUIDs ask for: one, or a pool of sixteen.
    if (args.length === 1 && [16, 256].includes(bytes.byteLength)) withDraws(bytes, (run) => run.fill(bytes, trap));
    return bytes;
  }
  replace(crypto, "randomFillSync", trap);
  replace(webcrypto, "getRandomValues", trap);
}

// Each `vm` context has its own `Date`, `Math` and `Intl`.
function hookContexts() {
  const vm = require("vm");
  const { runInContext } = vm.Script.prototype;
  const hooked = new WeakSet();
  function hookContext(context) {
    if (hooked.has(context) || !vm.isContext(context)) return;
    hooked.add(context);
    if (contexts.unshift(new WeakRef(context)) > MOST_CONTEXTS) contexts.pop();
    const global = apply(runInContext, new vm.Script("this"), [context]);
    // What the program has put into the context is its own, or is hooked already.
    const builtIn = (name) => (global !== context && name in context ? undefined : global[name]);
    const realm = Object.fromEntries(["Date", "Math", "Intl", "Function"].map((name) => [name, builtIn(name)]));
    hookRealm(realm);
    if (realm.Date) {
      Object.defineProperty(global, "Date", { value: realm.Date, writable: true, configurable: true });
      if (global !== context) delete context.Date; // Node copies each new global to the program's object.
    }
    keepSourceTexts(realm.Function);
  }
  replace(vm, "createContext", (create, self, args) => {
    const context = apply(create, self, args);
    attempt(() => hookContext(context));
    return context;
  });
  // `runInNewContext` makes its context without the function above.
  replace(vm.Script.prototype, "runInContext", (run, self, args) => {
    attempt(() => hookContext(args[0]));
    return apply(run, self, args);
  });
}

// Tracing libraries add `performance.now()` to this to tell the time.
function hookTimeOrigin() {
  let origin;
  replaceGetter(Object.getPrototypeOf(performance), "timeOrigin", (live) => {
    return (origin ??= withDraws(live, (run) => live + run.clock.read() - now()));
  });
}

function attempt(install) {
  try {
    install();
  } catch {
    // This realm lacks it or has frozen it, and the program runs as it always does.
  }
}

if (folder && process.env.AGENTREWIND_VARIABLES) require("./variables.cjs")(folder);

const wasStartedByTool = process.env.AGENTREWIND_URL?.includes("~");
if (folder && !wasStartedByTool) {
  hookRealm(globalThis);
  attempt(hookUuids);
  attempt(hookContexts);
  attempt(() => require("fs").existsSync(`${folder}/clock`) && hookTimeOrigin());
}
