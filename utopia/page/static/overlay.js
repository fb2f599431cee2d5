// Drawing the shapes over the frame, in the stage's own pixels, so that lines stay thin and sharp at any zoom.

import { svg } from "./dom.js";
import { IGNORE, bounds, colourOf, corners, distance, handles, midpoint, rectangle } from "./shapes.js";

const ARROW = 26; // CSS pixels
const LEAST_SIDE_FOR_MIDDLES = 36; // CSS pixels; on a smaller box these handles would hide the object
const path = (points, closed) => `M${points.join("L")}${closed ? "Z" : ""}`;

/** `looks`: `{selected, hovered, faint, dashed, open, caption}`, where `open` is an outline still being drawn. */
export function shapeElement(shape, view, { caption, ...looks }) {
  const points = corners(shape).map((point) => view.toStage(point));
  const names = Object.keys(looks).filter((name) => looks[name]);
  const isIgnored = shape.class === IGNORE;
  const group = svg("g", { class: [shape.kind, isIgnored ? "ignore dashed" : "", ...names].join(" "), colour: colourOf(shape) });
  let d = path(points, shape.kind !== "line" && !looks.open);
  if (shape.kind === "line" && distance(...points) > 0) d += addArrow(group, ...points);
  if (shape.kind === "arena" && !looks.open) {
    const frame = rectangle([[0, 0], view.size]).map((point) => view.toStage(point));
    group.append(svg("path", { class: "outside", d: path(frame, true) + d }));
  }
  group.prepend(svg("path", { class: "halo", d }), svg("path", { class: "outline", d }));
  if (caption) {
    const [x, y] = points.reduce((best, point) => (point[1] < best[1] ? point : best));
    group.append(svg("text", { x: x + 1, y: Math.max(y - 6, 12) }, caption));
  }
  if (looks.open) group.append(...points.map(([cx, cy]) => svg("circle", { class: "handle", cx, cy, r: 3.5 })));
  else if (looks.selected) group.append(...handleElements(shape, view, points));
  return group;
}

export function guides(point, view) {
  const [[x, y], [left, top], [right, bottom]] = [point, [0, 0], view.size].map((each) => view.toStage(each));
  return svg("path", { class: "guide", d: `M${left},${y}H${right}M${x},${top}V${bottom}` });
}

/** Label the side that counts as "in", the right hand of someone who walks from a to b, and return the arrow's path. */
function addArrow(group, a, b) {
  const [dx, dy] = [0, 1].map((axis) => (b[axis] - a[axis]) / distance(a, b));
  const [middleX, middleY] = midpoint(a, b);
  const at = (out, along = 0) => [middleX - dy * out + dx * along, middleY + dx * out + dy * along];
  const [x, y] = at(ARROW + 12);
  group.append(svg("text", { x, y: y + 4, "text-anchor": "middle" }, "in"));
  return path([at(0), at(ARROW)]) + path([at(ARROW - 7, -5), at(ARROW), at(ARROW - 7, 5)]);
}

function handleElements(shape, view, points) {
  const [left, top, right, bottom] = bounds(points);
  const isSmall = Math.min(right - left, bottom - top) < LEAST_SIDE_FOR_MIDDLES;
  return handles(shape)
    .filter((handle) => !(handle.edge && isSmall))
    .map(({ at, isMiddle }) => {
      const [cx, cy] = view.toStage(at);
      return svg("circle", { class: `handle ${isMiddle ? "middle" : ""}`, cx, cy, r: isMiddle || isSmall ? 3 : 4 });
    });
}
