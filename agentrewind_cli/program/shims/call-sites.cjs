// Reads the stack, whatever the program has done to the format of its errors.
"use strict";

const { captureStackTrace } = Error;

// The frames that led to the function `below`. It throws if the program has frozen `Error`.
module.exports = function callSites(below, limit) {
  const { prepareStackTrace, stackTraceLimit } = Error;
  try {
    Error.prepareStackTrace = (_, sites) => sites;
    Error.stackTraceLimit = limit;
    const holder = {};
    captureStackTrace(holder, below);
    return holder.stack;
  } finally {
    Error.prepareStackTrace = prepareStackTrace;
    Error.stackTraceLimit = stackTraceLimit;
  }
};
