// The gateway speaks HTTP/1.1, but AWS's Bedrock client insists on HTTP/2. Its sessions end here, in the process.
"use strict";

const http2 = require("http2");
const { Duplex, pipeline } = require("stream");
const { replace } = require("./stand-ins.cjs");

const HOP_BY_HOP = /^(:|(connection|keep-alive|transfer-encoding|upgrade|te)$)/;

function endToEnd(headers) {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !HOP_BY_HOP.test(name)));
}

function socketPair() {
  const ends = [1, 0].map(
    (other) =>
      new Duplex({
        read() {},
        write(data, encoding, done) {
          const copy = Buffer.from(data);
          setImmediate(() => (ends[other].destroyed || ends[other].push(copy), done()));
        },
        final: (done) => (ends[other].push(null), done()),
        destroy: (error, done) => (setImmediate(() => ends[other].destroy()), done(error)),
      }),
  );
  return ends;
}

function forward(origin, stream, headers) {
  const options = { method: headers[":method"], path: headers[":path"], headers: endToEnd(headers), agent: false };
  const request = require(origin.protocol.slice(0, -1)).request(origin, options, (response) => {
    if (stream.destroyed) return;
    stream.respond({ ":status": response.statusCode, ...endToEnd(response.headers) });
    pipeline(response, stream, () => {});
  });
  request.on("error", (error) => stream.destroy(error));
  stream.on("error", () => {});
  stream.on("close", () => request.destroy());
  stream.pipe(request);
}

module.exports = function bridge(leadsToGateway) {
  replace(http2, "connect", (connect, self, [authority, ...rest]) => {
    const origin = /^https?:\/\//.test(authority) ? new URL(authority) : undefined;
    const options = rest.find((it) => typeof it === "object") || {};
    if (!origin || options.createConnection || !leadsToGateway(origin)) return connect.call(self, authority, ...rest);
    const [near, far] = socketPair();
    const server = http2.createServer().on("stream", (stream, headers) => forward(origin, stream, headers));
    server.emit("connection", far);
    const listener = rest.find((it) => typeof it === "function");
    return connect.call(self, authority, { ...options, createConnection: () => near }, listener);
  });
  require("module").syncBuiltinESMExports();
};
