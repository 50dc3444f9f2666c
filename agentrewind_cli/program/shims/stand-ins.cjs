// Replaces a function so that the program cannot tell. A proxy keeps its name, length, properties and prototype.
"use strict";

const { apply } = Reflect;
const originals = new WeakMap();

function standIn(original, traps) {
  const proxy = new Proxy(original, { __proto__: null, ...traps });
  originals.set(proxy, originals.get(original) ?? original);
  return proxy;
}

// `call` gets the original, its `this` and its arguments, as `Reflect.apply` does.
function replace(holder, key, call) {
  if (typeof holder[key] === "function") holder[key] = standIn(holder[key], { apply: call });
}

// The source text is the one thing that a proxy does not pass on. Each `vm` context has its own `Function`.
function keepSourceTexts({ prototype }) {
  replace(prototype, "toString", (toString, self, args) => apply(toString, originals.get(self) ?? self, args));
}

if (!Object.isFrozen(Function.prototype)) keepSourceTexts(Function);

module.exports = { keepSourceTexts, replace, standIn };
