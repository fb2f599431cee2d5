// Boxes and regions as one kind of thing: `{kind, points}` in the frame's pixels, with a `class` or a `name`.
// A box's points are two opposite corners. Shapes are never changed in place, so undo can keep them.

export const IGNORE = -1;
const CLASS_COLOURS = ["#4fd1c5", "#ff9f5a", "#c39bff", "#9be15d", "#ff7eb6", "#6cb6ff", "#f2e266", "#ff6b6b", "#d9b38c"];
const REGION_COLOURS = { line: "#ffd84d", zone: "#7cc4ff", arena: "#f4f6fa" };

export const classColour = (index) => (index === IGNORE ? "#aab2c0" : CLASS_COLOURS[index % CLASS_COLOURS.length]);
export const colourOf = (shape) => REGION_COLOURS[shape.kind] ?? classColour(shape.class);
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
export const midpoint = (a, b) => [(a[0] + b[0]) / 2, (a[1] + b[1]) / 2];
const rounded = (points) => points.map((point) => point.map((value) => Math.round(value * 100) / 100));

/** Left, top, right and bottom. */
export function bounds(points) {
  const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]));
  return [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
}

export function rectangle(points) {
  const [left, top, right, bottom] = bounds(points);
  return [[left, top], [right, top], [right, bottom], [left, bottom]];
}

export const corners = (shape) => (shape.kind === "box" ? rectangle(shape.points) : shape.points);

export function edges(shape) {
  const points = corners(shape);
  return shape.kind === "line" ? [points] : points.map((point, index) => [point, points[(index + 1) % points.length]]);
}

export function distanceToEdge(point, [a, b]) {
  const [dx, dy] = [b[0] - a[0], b[1] - a[1]];
  const along = clamp(((point[0] - a[0]) * dx + (point[1] - a[1]) * dy) / (dx * dx + dy * dy || 1), 0, 1);
  return distance(point, [a[0] + along * dx, a[1] + along * dy]);
}

export function contains(shape, [x, y]) {
  const crossed = edges(shape).filter(
    ([a, b]) => a[1] > y !== b[1] > y && x < a[0] + ((y - a[1]) * (b[0] - a[0])) / (b[1] - a[1]),
  );
  return shape.kind !== "line" && crossed.length % 2 === 1;
}

export function extent(shape) {
  const [left, top, right, bottom] = bounds(shape.points);
  return [right - left, bottom - top];
}

/** The shape moved as far as it can go without leaving a frame of `size`, or leaving it further. */
export function moved(shape, shift, size) {
  const box = bounds(shape.points);
  const allowed = shift.map((step, axis) => clamp(step, Math.min(-box[axis], 0), Math.max(size[axis] - box[axis + 2], 0)));
  return { ...shape, points: shape.points.map(([x, y]) => [x + allowed[0], y + allowed[1]]) };
}

/** The points to drag, each `{at, cursor, to}`, where `to(point)` is the shape with that handle at `point`. */
export function handles(shape) {
  return shape.kind === "box" ? boxHandles(shape) : regionHandles(shape);
}

function boxHandles(shape) {
  const [left, top, right, bottom] = bounds(shape.points);
  const [x, y] = midpoint([left, top], [right, bottom]);
  const places = { nw: [left, top], ne: [right, top], se: [right, bottom], sw: [left, bottom] };
  Object.assign(places, { n: [x, top], e: [right, y], s: [x, bottom], w: [left, y] });
  return Object.entries(places).map(([side, at]) => ({
    at,
    cursor: `${side}-resize`,
    edge: side.length === 1 ? edges(shape)["nesw".indexOf(side)] : null,
    to: ([toX, toY]) => ({
      ...shape,
      points: [
        [side.includes("w") ? toX : left, side.includes("n") ? toY : top],
        [side.includes("e") ? toX : right, side.includes("s") ? toY : bottom],
      ],
    }),
  }));
}

function regionHandles(shape) {
  const spliced = (index, removed) => (point) => ({ ...shape, points: shape.points.toSpliced(index, removed, point) });
  const ends = shape.points.map((at, index) => ({ at, cursor: "grab", corner: index, to: spliced(index, 1) }));
  const middles = edges(shape).map((edge, index) => ({
    at: midpoint(...edge),
    cursor: "copy",
    isMiddle: true,
    to: spliced(index + 1, 0),
  }));
  return shape.kind === "line" ? ends : [...ends, ...middles];
}

export const fromBoxes = (boxes) =>
  boxes.map(([x1, y1, x2, y2, index]) => ({ kind: "box", points: [[x1, y1], [x2, y2]], class: index }));
export const toBoxes = (shapes) => shapes.map((shape) => [...bounds(rounded(shape.points)), shape.class]);

export function fromRegions({ lines = {}, zones = {}, arena }) {
  const named = (kind, regions) => Object.entries(regions).map(([name, points]) => ({ kind, name, points }));
  return [...(arena ? [{ kind: "arena", points: arena }] : []), ...named("line", lines), ...named("zone", zones)];
}

export function toRegions(shapes) {
  const ofKind = (kind) => shapes.filter((shape) => shape.kind === kind);
  const named = (kind) => Object.fromEntries(ofKind(kind).map((shape) => [shape.name, rounded(shape.points)]));
  const [arena] = ofKind("arena");
  return { lines: named("line"), zones: named("zone"), ...(arena && { arena: rounded(arena.points) }) };
}
