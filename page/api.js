// Asks the exporter.

import { redraw } from "./navigation.js";

const PATIENCE_MS = 120_000;
const GATEWAY_ERRORS = [502, 504];

/** The exporter has answered, with a reason. */
export class Refusal extends Error {}

/**
 * The page's own query names a second fabric, and so goes with every request.
 * @param {string} path
 * @param {Record<string, string>} [parameters] Empty ones are left out.
 * @returns {URL}
 */
export function urlOf(path, parameters = {}) {
  const url = new URL(path + location.search, location.origin + location.pathname);
  for (const [name, value] of Object.entries(parameters)) if (value) url.searchParams.set(name, value);
  return url;
}

/**
 * @param {string} path
 * @param {Record<string, string>} [parameters]
 * @param {RequestInit} [request] For another method than GET.
 * @returns {Promise<any>}
 */
export async function load(path, parameters, request = {}) {
  const response = await fetch(urlOf(path, parameters), { ...request, signal: AbortSignal.timeout(PATIENCE_MS) });
  if (response.ok) return path.startsWith("api/") ? response.json() : response.text();
  // The exporter gives its reasons as plain text. Any other answer comes from a proxy that cannot reach it.
  const isReason =
    response.headers.get("Content-Type")?.startsWith("text/plain") && !GATEWAY_ERRORS.includes(response.status);
  throw isReason ? new Refusal((await response.text()).trim().slice(0, 500)) : new Error(`Status ${response.status}`);
}

/** @type {(error: Error) => string} */
export const reasonOf = (error) => (error instanceof Refusal ? error.message : "The exporter does not answer.");

/**
 * Sends a request once. The result is filled in, and the page redrawn, when the answer comes.
 * @param {string} path
 * @param {Record<string, string>} parameters
 * @param {RequestInit} request
 * @param {() => void} [onSuccess]
 * @returns {Resource<any>}
 */
export function send(path, parameters, request, onSuccess) {
  /** @type {Resource<any>} */
  const result = {};
  load(path, parameters, request)
    .then(
      (data) => {
        result.data = data;
        onSuccess?.();
      },
      (error) => (result.error = error),
    )
    .finally(redraw);
  return result;
}

/** @type {Map<string, Resource<any> & {ask: () => void, isInUse: boolean}>} */
const resources = new Map();

/**
 * What a view needs beyond the model. It is asked for at first use, and again at each refresh while it is shown.
 * @param {string} path
 * @param {Record<string, string>} [parameters]
 * @returns {Resource<any>}
 */
export function use(path, parameters) {
  const key = urlOf(path, parameters).href;
  let resource = resources.get(key);
  if (!resource) {
    const settle = (/** @type {Resource<any>} */ { data, error }) => {
      Object.assign(created, { data, error });
      redraw();
    };
    const ask = () =>
      void load(path, parameters).then(
        (data) => settle({ data }),
        (error) => settle({ error }),
      );
    const created = (resource = { ask, isInUse: true });
    resources.set(key, created);
    ask();
  } else if (!resource.isInUse && !wereInUse.has(key)) {
    resource.ask();
  }
  resource.isInUse = true;
  return resource;
}

/** @type {Set<string>} */
let wereInUse = new Set();
const MOST_KEPT = 30; // So that Back finds what it showed.

/**
 * Builds a view, and notes which resources it uses.
 * @param {() => Child} build
 * @returns {Child}
 */
export function withResources(build) {
  wereInUse = new Set([...resources].filter(([, { isInUse }]) => isInUse).map(([key]) => key));
  for (const [key, resource] of resources) {
    if (!resource.isInUse && resources.size > MOST_KEPT) resources.delete(key);
    resource.isInUse = false;
  }
  return build();
}

/** @returns {void} */
export function refreshResources() {
  for (const resource of resources.values()) if (resource.isInUse) resource.ask();
}
