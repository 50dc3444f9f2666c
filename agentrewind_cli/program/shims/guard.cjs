// Node's fetch and http ignore the proxy variables, so the gateway is put beneath them, at the socket.
"use strict";

const net = require("net");

// run/proxy_variables.py describes this variable.
const [proxyUrl, intercepted = "", watched = "", exemptList] = (process.env.AGENTREWIND_GUARD || "").split(" ");
const isReplay = exemptList !== undefined;
const exempt = (exemptList || "").split(",").map((host) => host.toLowerCase().replace(/^\*?\./, ""));
const connect = net.Socket.prototype.connect;
const isIntercepted = matcher(intercepted);
const isWatched = matcher(isReplay ? "" : watched);

function matcher(list) {
  const patterns = new RegExp(`^(${list.replace(/[.[\]]/g, "\\$&").replace(/\*/g, ".*").replace(/,/g, "|")})$`);
  return (host, port) => patterns.test(addressOf(host)) || patterns.test(addressOf(host, port));
}

function isExempt(host, port) {
  if (!isReplay || /^(127\.\d+\.\d+\.\d+|0\.0\.0\.0|::)$/.test(host)) return true;
  return exempt.some((name) => name === "*" || [host, `${host}:${port}`].some((it) => `.${it}`.endsWith(`.${name}`)));
}

function addressOf(host, port) {
  return (host.includes(":") ? `[${host}]` : host) + (port ? `:${port}` : "");
}

function normalised(args) {
  const all = Array.isArray(args[0]) ? args[0] : args;
  const [first, second] = all;
  const listener = all.find((it) => typeof it === "function");
  if (typeof first === "object" && first !== null) return [first, listener];
  return [Number(first) > 0 ? { port: first, host: typeof second === "string" ? second : undefined } : {}, listener];
}

// The answer is 201 with the port at which the host is intercepted, 204 to go ahead, or a refusal.
function ask(proxy, address, then) {
  const credentials = Buffer.from(`${proxy.username}:${proxy.password}`).toString("base64");
  const question = connect.call(new net.Socket(), { host: proxy.hostname, port: Number(proxy.port) });
  let answer = "";
  question.on("error", () => {});
  question.on("data", (data) => (answer += data));
  question.on("close", () => then(Number(answer.split(" ")[1]), Number(answer.split("\r\n\r\n")[1])));
  question.write(
    `CONNECT ${address} HTTP/1.1\r\nProxy-Authorization: Basic ${credentials}\r\nX-AgentRewind-Shim: node\r\n\r\n`,
  );
}

function guardedConnect(...args) {
  const [options, listener] = normalised(args);
  const host = String(options.host || "localhost").toLowerCase().replace(/\.$/, "");
  const port = Number(options.port);
  const isListed = isIntercepted(host, port) || isWatched(host, port);
  if (options.path || !port || (!isListed && isExempt(host, port))) return connect.apply(this, args);
  const proxy = new URL(proxyUrl);
  if (host === proxy.hostname && port === Number(proxy.port)) return connect.apply(this, args);

  // The socket waits for the gateway, so that a program that exits on the outcome is still reported.
  const address = addressOf(host, port);
  ask(proxy, address, (status, door) => {
    if (this.destroyed) return;
    if (status !== 201 && isReplay) {
      const error = new Error(`agentrewind refused a connection to ${address} during a replay`);
      return this.destroy(Object.assign(error, { code: "ECONNREFUSED", syscall: "connect" }));
    }
    const target = status === 201 ? { ...options, host: proxy.hostname, port: door, localAddress: undefined } : options;
    connect.call(this, target, listener);
  });
  this.connecting = true;
  return this;
}

function isUrlIntercepted(url) {
  const port = url.port || (url.protocol === "https:" ? 443 : 80);
  return isIntercepted(url.hostname.replace(/[[\]]/g, ""), port);
}

function leadsToGateway(url) {
  return url.host === new URL(proxyUrl).host || isUrlIntercepted(url);
}

if (proxyUrl) {
  globalThis[Symbol.for("agentrewind.isIntercepted")] = isUrlIntercepted; // The JavaScript client labels such calls.
  net.Socket.prototype.connect = guardedConnect;
  // Loading http2 takes time, so only a run that may need it pays.
  if (intercepted || process.env.AWS_ENDPOINT_URL_BEDROCK_RUNTIME) require("./http2.cjs")(leadsToGateway);
}
