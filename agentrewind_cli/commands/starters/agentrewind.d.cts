// The types of agentrewind.cjs. `agentrewind quickstart client` wrote this file.

export interface ToolOptions<Args extends unknown[]> {
  /** What a call is matched by. By default its one object argument, or else the list of all. */
  args?: (...args: Args) => unknown;
  /** Your own error classes, so that a replayed error is an instance of its class again. */
  errors?: ReadonlyArray<abstract new (...args: never[]) => Error>;
}

/** A generator becomes an async generator, and any other function an async function. */
export type Wrapped<Args extends unknown[], Result> = (
  ...args: Args
) => 0 extends 1 & Result
  ? Promise<any>
  : [Result] extends [never]
    ? Promise<never>
    : [Result] extends [Generator<infer Item, infer End, never> | AsyncGenerator<infer Item, infer End, never>]
      ? AsyncGenerator<Item, End, undefined>
      : Promise<Awaited<Result>>;

/** Records a function's calls, so that a replay gives their results and errors without running it. */
export function tool<Args extends unknown[], Result>(
  name: string,
  action: (...args: Args) => Result,
  options?: ToolOptions<Args>,
): Wrapped<Args, Result>;
export function tool<Args extends unknown[], Result>(
  namedAction: (...args: Args) => Result,
  options?: ToolOptions<Args>,
): Wrapped<Args, Result>;

/** A random UUID, the same again on replay. */
export function uuid(): string;
/** Unix milliseconds, as `Date.now` gives them, the same again on replay. */
export function clock(): number;
/** A number from 0 up to 1, the same again on replay. */
export function random(): number;
/** An environment variable, the same again on replay. A secret is redacted in the recording. */
export function env(name: string): string | undefined;
export function env(name: string, fallback: string): string;

/** Adds a remark to the recording. It takes no step and is never compared. */
export function note(text: string, data?: unknown): void;
/** Records state that a replay must reach again, and a point to fork from. */
export function checkpoint(name: string, state?: unknown): void;
/** What kind of run this is, if any. */
export function mode(): "record" | "replay" | "fork" | undefined;

/** Names the calls made within `action`, for `--site`. */
export function site<Result>(name: string, action: () => Result): Result;
/** Names one branch of concurrent work, so that equal calls of two branches each get their own answer. */
export function lane<Result>(name: string, action: () => Result): Result;
/** The current site, lane and tool, for an HTTP client that does not use `fetch`. */
export function headers(): Record<string, string>;
/** The environment for a process that a tool starts, so that its calls count as inside that tool. */
export function childEnv(variables?: Record<string, string | undefined>): Record<string, string | undefined>;

/** Lets instances of a class be results of tools. `toValue` may return anything that can itself be recorded. */
export function registerSerializer<Instance, Value>(
  type: abstract new (...args: never[]) => Instance,
  toValue: (instance: Instance) => Value,
  fromValue: (value: Value) => Instance,
): void;

export class RewindError extends Error {}
/** The program did something that its recording does not hold. */
export class DriftError extends RewindError {}
/** A run is active, but its gateway is gone or refused the request. */
export class GatewayError extends RewindError {}
/** A value cannot be recorded. The message names the path to it. */
export class SerializationError extends RewindError {}
