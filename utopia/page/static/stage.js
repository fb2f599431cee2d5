// The frame and what the pointer does on it. A drag changes only `#preview`; the editor hears of it when it ends.

import { $ } from "./dom.js";
import { guides, shapeElement } from "./overlay.js";
import { IGNORE, contains, distance, distanceToEdge, edges, extent, handles, moved, rectangle } from "./shapes.js";
import { View } from "./view.js";

// In CSS pixels.
const REACH = 7; // how near a handle or an edge counts as on it
const LEAST_DRAG = 3; // less is a click

const SHARP_FROM_SCALE = 6; // from here, the frame's pixels are shown as squares

export class Stage {
  isPanning = false;
  isHidden = false;
  #pointer = null; // in the frame's pixels
  #isForced = false; // Shift is down, so a drag draws whatever lies under it
  #drag = null; // {start, move(point), end(shape)}, with no shape after a click
  #preview = null; // {index, shape}, with the index -1 for a new shape
  #clicked = []; // the corners so far of a region that is drawn by clicks
  #context = "";

  constructor(editor) {
    const stage = (this.element = $("stage"));
    this.editor = editor;
    this.view = new View(stage, editor.video.size, () => this.draw());
    stage.onpointerdown = (event) => this.#press(event);
    stage.onpointermove = (event) => this.#move(event);
    stage.onpointerup = () => this.#release();
    stage.onpointercancel = () => this.cancel();
    stage.onpointerleave = () => this.#hover(null);
    stage.oncontextmenu = (event) => event.preventDefault();
    stage.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    editor.addEventListener("change", () => {
      const context = `${editor.tool} ${editor.editsBoxes && editor.wanted}`;
      if (context !== this.#context) this.cancel();
      this.#context = context;
      this.draw();
    });
  }

  get isDragging() {
    return this.#drag !== null;
  }

  get isOutlining() {
    return this.#clicked.length > 0;
  }

  cancel() {
    [this.#drag, this.#preview, this.#clicked] = [null, null, []];
    this.draw();
  }

  /** End the region that is being drawn by clicks, if it has enough corners. */
  closeOutline() {
    const points = this.#clicked;
    if (points.length < (this.editor.tool === "line" ? 2 : 3)) return;
    this.#clicked = [];
    this.editor.add(this.editor.newShape(points));
  }

  removeLastCorner() {
    this.#clicked.pop();
    this.draw();
  }

  zoom(factor) {
    this.view.zoom(factor, this.#pointer ?? undefined);
  }

  draw() {
    const { editor, view } = this;
    const picture = $("picture");
    if (editor.frame && picture.firstChild !== editor.frame.picture) picture.replaceChildren(editor.frame.picture);
    picture.style.transform = `translate(${view.offset[0]}px, ${view.offset[1]}px) scale(${view.scale})`;
    picture.classList.toggle("pixelated", view.scale >= SHARP_FROM_SCALE);
    $("zoom-fit").textContent = `${Math.round(view.scale * 100)}%`;
    this.element.classList.toggle("waiting", !editor.isReady);
    const target = this.#pointer && !this.#drag ? this.#targetAt(this.#pointer) : null;
    if (!this.#drag) {
      this.element.style.cursor = this.isPanning ? "grab" : target ? (target.handle?.cursor ?? "move") : "crosshair";
    }
    $("overlay").replaceChildren(...(this.isHidden ? [] : this.#elements(target)));
  }

  #elements(target) {
    const { editor, view } = this;
    const preview = this.#preview;
    const others = editor.editsBoxes ? editor.regions : (editor.drawing?.shapes ?? []);
    const elements = others.map((shape) => shapeElement(shape, view, { faint: true, caption: shape.name }));
    editor.shapes.forEach((shape, index) => {
      const [selected, hovered] = [index === editor.selected, index === target?.index];
      const dashed = editor.editsBoxes && editor.drawing.isProposed;
      const caption = shape.kind !== "box" ? (shape.name ?? "arena") : (selected || hovered) && this.#className(shape);
      elements.push(shapeElement(preview?.index === index ? preview.shape : shape, view, { selected, hovered, dashed, caption }));
    });
    if (preview?.index === -1) elements.push(shapeElement(preview.shape, view, {}));
    else if (this.isOutlining) {
      const points = [...this.#clicked, this.#pointer ? view.inside(this.#pointer) : this.#clicked.at(-1)];
      elements.push(shapeElement(editor.newShape(points), view, { open: true }));
    } else if (this.#pointer && editor.editsBoxes && !target && !this.#drag && !this.isPanning) {
      elements.push(guides(view.inside(this.#pointer), view));
    }
    return elements;
  }

  #className(shape) {
    return shape.class === IGNORE ? "ignored" : this.editor.classes.length > 1 && this.editor.classes[shape.class];
  }

  /** `{index, handle}` of what a press at `point` would take hold of, or null where it would draw. */
  #targetAt(point) {
    const { shapes, selected, tool } = this.editor;
    if (this.#isForced || this.isOutlining) return null;
    const reach = REACH / this.view.scale;
    const handle = shapes[selected] && this.#handleAt(shapes[selected], point, reach);
    if (handle) return { index: selected, handle };
    // The smallest wins, so each box can be reached. A region that the tool does not draw can be drawn inside.
    const area = (index) => (shapes[index].kind === "line" ? 0 : extent(shapes[index]).reduce((a, b) => a * b));
    const isSolid = (shape) => shape.kind === "box" || (shape.kind === "zone" && tool === "zone");
    const under = [...shapes.keys()].filter((index) => {
      const [shape, near] = [shapes[index], shapes[index].kind === "box" ? reach / 2 : reach];
      return (isSolid(shape) && contains(shape, point)) || edges(shape).some((edge) => distanceToEdge(point, edge) < near);
    });
    if (!under.length) return null;
    const index = under.reduce((best, other) => (area(other) < area(best) ? other : best));
    const corner = this.#handleAt(shapes[index], point, reach);
    return { index, handle: corner?.isMiddle ? null : corner };
  }

  #handleAt(shape, point, reach) {
    // Inside a small box the handles reach less far, so that its middle is left to move it by.
    const near = shape.kind === "box" && contains(shape, point) ? Math.min(reach, Math.min(...extent(shape)) / 4) : reach;
    const away = (handle) => (handle.edge ? distanceToEdge(point, handle.edge) : distance(point, handle.at));
    const within = handles(shape).filter((handle) => away(handle) < (handle.edge ? near * 0.7 : near));
    return within.sort((a, b) => !!a.edge - !!b.edge || away(a) - away(b))[0];
  }

  #press(event) {
    if (this.#drag) return;
    event.preventDefault();
    document.activeElement?.blur();
    const { editor, view } = this;
    const start = view.pointOf(event);
    this.#isForced = event.shiftKey;
    if (this.isPanning || event.button > 0) {
      this.element.style.cursor = "grabbing";
      this.#drag = { move: (point) => view.pan(point.map((value, axis) => (value - start[axis]) * view.scale)), end() {} };
    } else if (editor.isReady) {
      const target = this.#targetAt(start);
      this.#drag = target ? this.#changing(target, start, event.altKey) : this.#drawing(view.inside(start));
      editor.select(target?.index ?? -1);
    } else return;
    this.#drag.start = start;
    this.element.setPointerCapture(event.pointerId);
  }

  #changing({ index, handle }, start, removesCorner) {
    const { editor, view } = this;
    const shape = editor.shapes[index];
    return {
      move: (point) => {
        const shift = point.map((value, axis) => value - start[axis]);
        const handleAt = handle && view.inside(handle.at.map((value, axis) => value + shift[axis]));
        this.#preview = { index, shape: handle ? handle.to(handleAt) : moved(shape, shift, view.size) };
      },
      end: (changed) => {
        if (!changed && removesCorner && handle?.corner !== undefined && shape.points.length > 3) {
          changed = { ...shape, points: shape.points.toSpliced(handle.corner, 1) };
        }
        if (changed && this.#isVisible(changed) && editor.shapes[index] === shape) editor.replace(index, changed);
      },
    };
  }

  #drawing(start) {
    const { editor, view } = this;
    return {
      move: (point) => {
        const ends = [start, view.inside(point)];
        const points = editor.tool === "zone" || editor.tool === "arena" ? rectangle(ends) : ends;
        if (!this.isOutlining) this.#preview = { index: -1, shape: editor.newShape(points) };
      },
      end: (drawn) => {
        if (drawn && this.#isVisible(drawn)) editor.add(drawn);
        else if (!editor.editsBoxes) this.#click(start);
      },
    };
  }

  /** A click on the first corner or the last ends an outline, so a double click does too. */
  #click(point) {
    const isAt = (corner) => corner && distance(point, corner) * this.view.scale < REACH;
    if (isAt(this.#clicked[0]) || isAt(this.#clicked.at(-1))) return this.closeOutline();
    this.#clicked.push(point);
    if (this.editor.tool === "line") this.closeOutline();
  }

  #isVisible(shape) {
    const sides = extent(shape).map((side) => side * this.view.scale);
    return shape.kind === "line" ? Math.hypot(...sides) >= 2 * REACH : Math.min(...sides) >= 2;
  }

  #move(event) {
    const point = this.view.pointOf(event);
    const drag = this.#drag;
    this.#isForced = event.shiftKey;
    if (drag && (drag.hasMoved ||= distance(point, drag.start) * this.view.scale >= LEAST_DRAG)) drag.move(point);
    this.#hover(this.view.pointOf(event));
  }

  #hover(point) {
    this.#pointer = point;
    this.draw();
  }

  #release() {
    const [drag, preview] = [this.#drag, this.#preview];
    [this.#drag, this.#preview] = [null, null];
    drag?.end(preview?.shape);
    this.draw();
  }

  #wheel(event) {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 33 : 1);
    // A pinch comes as small steps with Ctrl.
    const rate = event.ctrlKey && Math.abs(pixels) < 50 ? 0.01 : 0.002;
    this.view.zoom(Math.exp(-pixels * rate), this.view.pointOf(event));
  }
}
