// Places a grid's buses so that distance on the page follows the number of branches between them:
// stress minimisation by stochastic gradient descent. It is seeded, so a grid always looks the same.

const PIVOTS = 160; // on a larger grid, far distances are kept to these buses only
const NEAR_HOPS = 4;
const ROUNDS = 40;
const WORK = 8e6; // steps in all: a small grid gets several tries, and the tidiest is kept
const MOST_TRIES = 60;

function seeded(seed) {
  return () => (seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0) / 2 ** 32;
}

/** [a, b, hops] for the pairs whose distance is kept. */
function pairsOf(count, links) {
  const neighbours = Array.from({ length: count }, () => []);
  for (const [a, b] of links) (neighbours[a].push(b), neighbours[b].push(a));
  const isPivot = (bus) => bus % Math.ceil(count / PIVOTS) === 0;
  const pairs = [];
  for (let from = 0; from < count; from++) {
    const hops = new Map([[from, 0]]);
    for (const [bus, distance] of hops) {
      if (distance > NEAR_HOPS ? bus > from || !isPivot(bus) : bus > from) pairs.push([from, bus, distance]);
      if (distance < NEAR_HOPS || isPivot(from)) {
        for (const next of neighbours[bus]) if (!hops.has(next)) hops.set(next, distance + 1);
      }
    }
  }
  return pairs;
}

async function descend(count, pairs, random) {
  const points = Array.from({ length: count }, () => [random(), random()]);
  const widest = pairs.reduce((most, pair) => Math.max(most, pair[2]), 1);
  for (let round = 0; round < ROUNDS; round++) {
    if (count > PIVOTS) await new Promise((resolve) => setTimeout(resolve)); // an alarm must not wait for this
    const rate = widest ** 2 * (0.03 / widest ** 2) ** (round / (ROUNDS - 1));
    for (let k = pairs.length - 1; k >= 0; k--) {
      const other = Math.floor(random() * (k + 1));
      const pair = pairs[other];
      pairs[other] = pairs[k];
      pairs[k] = pair;
      const p = points[pair[0]],
        q = points[pair[1]],
        hops = pair[2];
      const dx = p[0] - q[0],
        dy = p[1] - q[1],
        length = Math.sqrt(dx * dx + dy * dy) || 1e-9;
      const pull = (Math.min(rate / hops ** 2, 1) * (length - hops)) / (2 * length);
      ((p[0] -= pull * dx), (p[1] -= pull * dy), (q[0] += pull * dx), (q[1] += pull * dy));
    }
  }
  return points;
}

/** Crossings, and buses that sit on a branch that is not theirs. */
function clutter(points, links) {
  const side = (p, q, r) => (q[0] - p[0]) * (r[1] - p[1]) - (q[1] - p[1]) * (r[0] - p[0]);
  const apart = (p, q) => Math.hypot(p[0] - q[0], p[1] - q[1]);
  const segments = links.map((link) => link.map((bus) => points[bus]));
  let total = 0;
  for (const [p, q] of segments) {
    for (const [r, s] of segments) total += side(p, q, r) * side(p, q, s) < 0 && side(r, s, p) * side(r, s, q) < 0;
    for (const r of points)
      if (r !== p && r !== q) total += 10 * Math.max(0.3 + apart(p, q) - apart(p, r) - apart(r, q), 0);
  }
  return total;
}

/** Turned so that the grid's long axis is the first, and scaled to the unit square. */
function squared(points) {
  const mean = (of) => points.reduce((sum, point) => sum + of(point), 0) / points.length;
  const [cx, cy] = [mean(([x]) => x), mean(([, y]) => y)];
  const angle =
    Math.atan2(
      2 * mean(([x, y]) => (x - cx) * (y - cy)),
      mean(([x, y]) => (x - cx) ** 2 - (y - cy) ** 2),
    ) / 2;
  const [xs, ys] = [angle, angle + Math.PI / 2].map((towards) => {
    const along = points.map(([x, y]) => x * Math.cos(towards) + y * Math.sin(towards));
    const low = Math.min(...along),
      span = Math.max(...along) - low;
    return along.map((value) => (span > 0.5 ? (value - low) / span : 0.5));
  });
  return xs.map((x, bus) => [x, ys[bus]]);
}

export async function layOut(count, links) {
  const pairs = pairsOf(count, links),
    random = seeded(1);
  const tries = Math.min(Math.ceil(WORK / (ROUNDS * pairs.length + 1)), count > PIVOTS ? 1 : MOST_TRIES);
  let best = null,
    least = Infinity;
  for (let attempt = 0; attempt < tries; attempt++) {
    const points = await descend(count, pairs, random);
    const cost = tries > 1 ? clutter(points, links) : 0;
    if (cost < least) [best, least] = [points, cost];
  }
  return squared(best);
}

/** The layout in a box of pixels, with buses pushed apart to about `gap`. */
export function fitted(points, width, height, margin, gap) {
  const spans = [width - 2 * margin, height - 2 * margin];
  const placed = points.map((point) =>
    (width >= height ? point : point.toReversed()).map((share, axis) => share * spans[axis]),
  );
  for (let round = 0; round < 30; round++) {
    const row = placed.toSorted((p, q) => p[0] - q[0]);
    row.forEach((p, index) => {
      for (let k = index + 1; k < row.length && row[k][0] - p[0] < gap; k++) {
        const q = row[k],
          dx = q[0] - p[0] || 0.1,
          dy = q[1] - p[1],
          length = Math.hypot(dx, dy);
        const push = Math.max(gap - length, 0) / (2 * length);
        ((p[0] -= push * dx), (p[1] -= push * dy), (q[0] += push * dx), (q[1] += push * dy));
      }
    });
    for (const point of placed) spans.forEach((span, axis) => (point[axis] = Math.min(Math.max(point[axis], 0), span)));
  }
  return placed.map(([x, y]) => [x + margin, y + margin]);
}
