// Arranges the switches in tiers, and those of a large tier in named groups.

import { byName } from "./format.js";
import { shortNameOf } from "./links.js";

const MOST_NAMED_IN_A_TIER = 10;

/** @typedef {{name: string, members: Device[], groups: Device[][]}} Tier */

/** Splits a tier into sets of switches that reach each other through the tier `via`. @type {(members: Device[], via: number) => Device[][]} */
function connectedSets(members, via) {
  const seen = new Set();
  return members.flatMap((start) => {
    if (seen.has(start)) return [];
    const reached = new Set([start]);
    for (const device of reached) {
      seen.add(device);
      for (const peer of device.neighbours)
        if (peer.tier === (device.tier === via ? start.tier : via)) reached.add(peer);
    }
    return [members.filter((device) => reached.has(device))];
  });
}

/** The first and the last name, without what they share. @type {(members: Device[]) => string} */
export function groupName(members) {
  const [first, last] = [members[0], members[members.length - 1]].map(shortNameOf);
  const shared = first
    .slice(
      0,
      Math.max(
        0,
        [...first].findIndex((letter, index) => letter !== last[index]),
      ),
    )
    .replace(/[a-z]*\d*$/i, "");
  return first === last ? first : `${first} – ${last.slice(shared.length)}`;
}

/** @type {WeakMap<Model, {tiers: Tier[], dense: boolean}>} */
const layouts = new WeakMap();

/** The highest tier comes first. @type {(model: Model) => {tiers: Tier[], dense: boolean}} */
export function layoutOf(model) {
  const known = layouts.get(model);
  if (known) return known;
  /** @type {Device[][]} */
  const byTier = [];
  for (const device of [...model.switches].sort((a, b) => byName(a.name, b.name)))
    (byTier[device.tier] ??= []).push(device);
  const dense = byTier.some((members) => members.length > MOST_NAMED_IN_A_TIER);
  const tiers = byTier.flatMap((members, tier) => {
    const sets = dense ? [tier - 1, tier + 1].map((via) => connectedSets(members, via)) : [];
    const name = byTier.length === 1 ? "Switches" : (["Leaf", "Spine", "Core"][tier] ?? `Tier ${tier + 1}`);
    return [
      { name, members, groups: sets.find(({ length }) => length > 1 && length <= members.length / 2) ?? [members] },
    ];
  });
  const layout = { tiers: tiers.reverse(), dense };
  layouts.set(model, layout);
  return layout;
}
