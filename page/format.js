// Numbers and times, for people.

/** @type {(number: number, one: string, many?: string) => string} */
export const count = (number, one, many = `${one}s`) => `${number.toLocaleString("en")} ${number === 1 ? one : many}`;
/** @type {(share: number) => string} */
export const percent = (share) => `${Math.round(Math.min(1, share) * 100)}%`;
/** A share of time, which is mostly tiny. @type {(share?: number | null) => string | null} */
export const waitShare = (share) => (share == null ? null : `${Number((share * 100).toPrecision(2))}%`);
/** @type {(watts: number) => number} */
export const toDbm = (watts) => 10 * Math.log10(Math.max(watts, 1e-7) * 1000);
/** @type {(watts: number) => string} */
export const light = (watts) => (watts > 1e-7 ? `${toDbm(watts).toFixed(1)} dBm` : "dark");
/** @type {(value?: number | null) => string | null} */
export const ratio = (value) => (value == null ? null : value < 1e-30 ? "0" : value.toExponential(0));
/** @type {(milliseconds: number) => string} */
export const age = (milliseconds) =>
  milliseconds < 120_000 ? `${Math.round(milliseconds / 1000)} s` : `${Math.round(milliseconds / 60_000)} min`;

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
/** @type {(value?: number | null) => string | null} */
export const compact = (value) => (value == null ? null : COMPACT.format(value));

/** In the browser's zone. Swedish writes dates as ISO 8601 does. @type {(time: string | number) => string} */
export const localTime = (time) => new Date(time).toLocaleString("sv");

export const byName = new Intl.Collator("en", { numeric: true }).compare;

/** @type {(bytesPerSecond?: number | null) => string | null} */
export function bitRate(bytesPerSecond) {
  if (bytesPerSecond == null) return null;
  const step = Math.max(0, Math.min(3, Math.floor(Math.log10(bytesPerSecond * 8) / 3)));
  return `${Number(((bytesPerSecond * 8) / 1000 ** step).toPrecision(3))} ${["", "k", "M", "G"][step]}b/s`;
}
