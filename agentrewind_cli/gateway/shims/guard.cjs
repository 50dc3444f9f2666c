// Node's fetch and http ignore the proxy variables, so a replay's guard is put beneath them, at the socket.
"use strict";

const net = require("net");

const [guardUrl, exemptList = ""] = (process.env.AGENTREWIND_GUARD || "").split(" ");
const exempt = exemptList.split(",").map((host) => host.toLowerCase().replace(/^\*?\./, ""));
const connect = net.Socket.prototype.connect;

function isExempt(host, port) {
  if (/^(127\.\d+\.\d+\.\d+|0\.0\.0\.0|::)$/.test(host)) return true;
  return exempt.some((name) => [host, `${host}:${port}`].some((it) => it === name || it.endsWith(`.${name}`)));
}

function destination(args) {
  const [first, second] = Array.isArray(args[0]) ? args[0] : args;
  if (typeof first === "object" && first !== null) return first.path ? {} : first;
  return typeof second === "string" ? { port: first, host: second } : {};
}

// The socket fails only once the guard has heard of it, so that a program that exits on the error is still reported.
function refuse(socket, address) {
  const guard = new URL(guardUrl);
  const report = connect.call(new net.Socket(), { host: guard.hostname, port: Number(guard.port) });
  const error = new Error(`agentrewind refused a connection to ${address} during a replay`);
  report.on("error", () => {});
  report.on("close", () => socket.destroy(Object.assign(error, { code: "ECONNREFUSED", syscall: "connect" })));
  report.resume().write(`CONNECT ${address} HTTP/1.1\r\nHost: ${address}\r\n\r\n`);
  socket.connecting = true;
  return socket;
}

if (guardUrl) {
  net.Socket.prototype.connect = function (...args) {
    const { host, port } = destination(args);
    if (!host || isExempt(String(host).toLowerCase(), port)) return connect.apply(this, args);
    return refuse(this, net.isIPv6(host) ? `[${host}]:${port}` : `${host}:${port}`);
  };
}
