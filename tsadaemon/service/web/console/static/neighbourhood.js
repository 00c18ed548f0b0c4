// The part of a large grid that lies around some of its buses. Buses are given by their index in the grid.

const ON_PATHS = 0.7; // the share of a part that may go to joining its centres

export function neighboursOf({ buses, branches }) {
  const neighbours = buses.map(() => []);
  for (const { ends } of branches) ends.forEach((bus, k) => neighbours[bus].push(ends[1 - k]));
  return neighbours;
}

/** Breadth first from some buses, up to `most` in all. Gives each one's predecessor. */
function reached(neighbours, from, most = Infinity) {
  const before = new Map([...from].map((bus) => [bus, null]));
  for (const [bus] of before)
    for (const next of neighbours[bus]) if (!before.has(next) && before.size < most) before.set(next, bus);
  return before;
}

/** In one piece: the first centre, the shortest paths to as many others as fit, and then what is nearest to those. */
export function around(neighbours, [first, ...others], most) {
  const before = reached(neighbours, [first]),
    kept = new Set([first]);
  for (const centre of others.filter((bus) => before.has(bus))) {
    const path = [];
    for (let bus = centre; !kept.has(bus); bus = before.get(bus)) path.push(bus);
    if (kept.size + path.length <= ON_PATHS * most) path.forEach((bus) => kept.add(bus));
  }
  return [...reached(neighbours, kept, most).keys()].sort((a, b) => a - b);
}

/** Those buses and the branches between them, as a grid of their own. */
export function partOf(grid, kept) {
  const place = new Map(kept.map((bus, k) => [bus, k]));
  const inside = grid.branches.filter(({ ends }) => ends.every((bus) => place.has(bus)));
  return {
    name: grid.name,
    buses: kept.map((bus) => grid.buses[bus]),
    branches: inside.map((branch) => ({ ...branch, ends: branch.ends.map((bus) => place.get(bus)) })),
  };
}
