// Says whose draw it is: the program's, a library's, a transport's or Node's.
"use strict";

const callSites = require("./call-sites.cjs");

const DEEP_STACK = 16;
const packages = (names) => new RegExp(`/node_modules/(${names.join("|").replaceAll("*", "[^/]*")})/`);

const NODE = /^node:|\/agentrewind\.cjs$/;
const LIBRARY = /\/node_modules\/|\/\.yarn\//;
// These draw only on behalf of their caller.
const GO_BETWEEN = packages(["uuid", "dayjs", "moment", "luxon", "date-fns", "lodash", "lodash-es"]);
// What these draw concerns the connection and not the request, and a live server must get it fresh.
const TRANSPORT = packages([
  ...["undici", "node-fetch", "axios", "got", "ky", "gaxios", "form-data", "agentkeepalive", "ws", "@grpc/*"],
  ...["@smithy/*", "@aws-sdk/*", "aws-sdk", "aws4*", "google-auth-library", "gtoken", "@azure/(core|identity|msal)*"],
  ...["retry", "*-retry", "exponential-backoff", "npm", "pnpm", "yarn", "corepack"],
]);
// These mix `Math.random` and the clock into keys.
const CRYPTOGRAPHY = packages(["node-forge", "crypto-js", "jsbn", "jsrsasign", "node-rsa", "sjcl", "bcryptjs"]);
const MAKES_UUIDS = /\/node_modules\/(.*\/)?uuid\//;

const kinds = new Map();
const fileOf = (site) => site.getFileName()?.replaceAll("\\", "/") ?? "";

function kindOfFile(file) {
  if (!file || GO_BETWEEN.test(file)) return "go-between";
  if (NODE.test(file) || file.startsWith(__dirname.replaceAll("\\", "/"))) return "node";
  if (TRANSPORT.test(file) || CRYPTOGRAPHY.test(file)) return "transport";
  return LIBRARY.test(file) ? "library" : "own";
}

function kindOf(site) {
  const name = site.getFileName();
  if (!kinds.has(name)) kinds.set(name, kindOfFile(fileOf(site)));
  return kinds.get(name);
}

const isOwn = (site) => !site.isAsync() && kindOf(site) === "own";

// The stack outwards from the frame that wants the value.
function stackOf(below, limit = 2) {
  let sites = callSites(below, limit);
  if (sites.length && kindOf(sites[0]) === "go-between") {
    sites = callSites(below, DEEP_STACK);
    while (sites.length && kindOf(sites[0]) === "go-between") sites.shift();
  }
  return sites;
}

function ownerOf(sites) {
  if (!sites.length || sites[0].isAsync()) return "nobody";
  const kind = kindOf(sites[0]);
  // A live server would answer a repeated idempotency key with its old answer.
  const makesRetryKey = (site) => /idempotency/i.test(site.getFunctionName());
  return kind === "library" && sites.slice(0, 2).some(makesRetryKey) ? "transport" : kind;
}

// Secure random bytes may be key material, unless a maker of UUIDs asks for them. This gives its frame.
function uuidMaker(below) {
  const caller = callSites(below, 4).find((site) => kindOf(site) !== "node");
  return caller && MAKES_UUIDS.test(fileOf(caller)) ? caller : undefined;
}

const ownStack = (below) => stackOf(below, DEEP_STACK).filter(isOwn);

module.exports = { isOwn, ownStack, ownerOf, stackOf, uuidMaker };
