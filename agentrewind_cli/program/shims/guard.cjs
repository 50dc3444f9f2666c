// Node's fetch and http ignore the proxy variables, so the gateway is put beneath them, at the socket.
"use strict";

const net = require("net");

// run/proxy_variables.py describes this variable.
const [proxyUrl, intercepted = "", watched = "", isSealed] = (process.env.AGENTREWIND_GUARD || "").split(" ");
const [USE_THIS_PORT, GO_AHEAD, REFUSED] = [201, 204, 403];
const connect = net.Socket.prototype.connect;
const isIntercepted = matcher(intercepted);
const isWatched = matcher(watched);

function matcher(list) {
  const patterns = new RegExp(`^(${list.replace(/[.[\]]/g, "\\$&").replace(/\*/g, ".*").replace(/,/g, "|")})$`);
  return (host, port) => patterns.test(addressOf(host)) || patterns.test(addressOf(host, port));
}

function isLocal(host) {
  if (/^(127(\.\d+){3}|0\.0\.0\.0|::1?|(.*\.)?localhost)$/.test(host)) return true;
  const os = require("os");
  if (!net.isIP(host)) return host === os.hostname().toLowerCase();
  try {
    return Object.values(os.networkInterfaces()).some((list) => list.some((it) => it.address === host));
  } catch {
    return false;
  }
}

function addressOf(host, port) {
  return (host.includes(":") ? `[${host}]` : host) + (port ? `:${port}` : "");
}

function normalised(args) {
  const all = Array.isArray(args[0]) ? args[0] : args;
  const [first, second] = all;
  const listener = all.find((it) => typeof it === "function");
  if (typeof first === "object" && first !== null) return [first, listener];
  if (Number(first) >= 0) return [{ port: first, host: typeof second === "string" ? second : undefined }, listener];
  return [typeof first === "string" ? { path: first } : {}, listener];
}

// gateway/proxy/shim_questions.py gives the answers.
function ask(proxy, address, question, then) {
  const credentials = Buffer.from(`${proxy.username}:${proxy.password}`).toString("base64");
  const line = connect.call(new net.Socket(), { host: proxy.hostname, port: Number(proxy.port) });
  let answer = "";
  line.on("error", () => {});
  line.on("data", (data) => (answer += data));
  line.on("close", () => then(Number(answer.split(" ")[1]), answer.split("\r\n\r\n")[1]));
  const headers = `Proxy-Authorization: Basic ${credentials}\r\nX-AgentRewind-Shim: ${question}`;
  line.write(`CONNECT ${address} HTTP/1.1\r\n${headers}\r\n\r\n`);
}

function aboutPath(path) {
  if (path.startsWith("\0")) return `unix ${Buffer.from(path).toString("hex")} 0`;
  let madeAt = -1;
  try {
    madeAt = require("fs").statSync(path).mtimeMs / 1000;
  } catch {
    // The gateway says whether it is hidden or missing.
  }
  return `unix ${Buffer.from(require("path").resolve(path)).toString("hex")} ${madeAt}`;
}

function refusal(message, address, port) {
  const errno = -require("os").constants.errno.ECONNREFUSED;
  return Object.assign(new Error(message), { errno, code: "ECONNREFUSED", syscall: "connect", address, port });
}

function guardedConnect(...args) {
  const [options, listener] = normalised(args);
  const host = String(options.host || "localhost").toLowerCase().replace(/\.$|^::ffff:|%.*/g, "");
  const port = Number(options.port);
  const path = typeof options.path === "string" && options.path;
  const isConcerned = path
    ? isSealed && process.platform !== "win32"
    : port > 0 && port < 65536 && (isSealed || isIntercepted(host, port) || isWatched(host, port) || isLocal(host));
  if (!isConcerned) return connect.apply(this, args);
  const proxy = new URL(proxyUrl);
  if (host === proxy.hostname && port === Number(proxy.port)) return connect.apply(this, args);

  // The socket waits for the gateway, so that a program that exits on the outcome is still reported.
  const address = path ? "localhost:0" : addressOf(host, port);
  if (this.destroyed) this._undestroy(); // Some clients connect a closed socket again.
  ask(proxy, address, path ? aboutPath(path) : "tcp", (status, body) => {
    if (this.destroyed) return;
    if (status === USE_THIS_PORT) {
      const remote = net.isIP(host) ? host : proxy.hostname;
      const peer = { address: remote, family: `IPv${net.isIP(remote)}`, port };
      this.prependOnceListener("connect", () => (this._peername = peer));
      const target = { ...options, host: proxy.hostname, port: Number(body), localAddress: undefined };
      return connect.call(this, target, listener);
    }
    if (status === GO_AHEAD || !isSealed) return connect.call(this, options, listener);
    const message = status === REFUSED ? body : `connect ECONNREFUSED ${path || address}`;
    this.destroy(refusal(message, path || host, options.port));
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
  const trap = (_, socket, args) => guardedConnect.apply(socket, args);
  // Node's permission model may let it read this file and no other. The guard must hold even then.
  if (process.permission?.has("fs.read", `${__dirname}/stand-ins.cjs`) === false) {
    net.Socket.prototype.connect = new Proxy(connect, { apply: trap });
    return;
  }
  require("./stand-ins.cjs").replace(net.Socket.prototype, "connect", trap);
  if (process.platform !== "win32") require("./permission.cjs");
  if (process.env.AGENTREWIND_BASE_URLS) require("./base-urls.cjs");
  // Loading http2 takes time, so only a run that may need it pays.
  if (intercepted || process.env.AWS_ENDPOINT_URL_BEDROCK_RUNTIME) require("./http2.cjs")(leadsToGateway);
}
