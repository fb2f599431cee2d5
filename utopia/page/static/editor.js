// What the page holds, and every change to it. Each change is saved, and fires "change".

import { tell } from "./dom.js";
import { Saving, ask, askJson } from "./saving.js";
import { IGNORE, clamp, fromBoxes, fromRegions, toBoxes, toRegions } from "./shapes.js";

export class Editor extends EventTarget {
  /** The frame that is shown: `{number, seconds, picture}`. */
  frame = null;
  /** Its `{shapes, done, isProposed}`, or null while they are on their way. */
  drawing = null;
  regions = [];
  classes = [];
  tool = "box";
  classIndex = 0;
  /** An index into `shapes`, or -1. */
  selected = -1;
  undone = [];
  history = [];
  #travel = null;
  #unproposed = null; // the frame that waits for the model
  #isProposing = false;

  constructor(video) {
    super();
    this.video = video;
    this.wanted = video.first;
    /** Each frame that the user has touched: its number of boxes, and whether it is done. */
    this.marks = new Map(Object.entries(video.frames).map(([number, [count, done]]) => [+number, { count, done }]));
    this.saving = new Saving({
      onStatus: () => this.dispatchEvent(new Event("status")),
      onRefusal: (path, message) => this.#takeBack(path, message),
    });
  }

  async load() {
    this.classes = (await this.saving.read("classes")).content;
    this.regions = fromRegions((await this.saving.read("regions")).content);
    this.classIndex = Math.min(this.classIndex, this.classes.length - 1);
    this.#changed();
  }

  get editsBoxes() {
    return this.tool === "box" || this.tool === "ignore";
  }

  /** The shapes that the tool works on. */
  get shapes() {
    return this.editsBoxes ? (this.drawing?.shapes ?? []) : this.regions;
  }

  get isReady() {
    return this.drawing !== null && this.frame.number === this.wanted;
  }

  /** The suggested frames, then the others that the user has drawn on. */
  get listed() {
    const touched = [...this.marks].filter(([, mark]) => mark.count || mark.done).map(([number]) => number);
    return [...new Set([...this.video.suggested, ...touched.sort((a, b) => a - b)])];
  }

  /** The listed frames from the one after this, round to the one before it. */
  get following() {
    const listed = this.listed;
    const place = listed.indexOf(this.wanted);
    return [...listed.slice(place + 1), ...listed.slice(0, Math.max(place, 0))];
  }

  /** Show a frame. While one loads, only the last that is asked for is fetched next. */
  goTo(number) {
    this.wanted = clamp(Math.round(number), this.video.first, this.video.last);
    this.#travel ??= this.#arrive().finally(() => (this.#travel = null));
    this.#changed();
    return this.#travel;
  }

  async #arrive() {
    try {
      let number;
      while (number !== this.wanted) {
        number = this.wanted;
        const frame = await fetchFrame(number);
        if (this.frame) URL.revokeObjectURL(this.frame.picture.src);
        [this.frame, this.drawing] = [frame, null];
        if (this.editsBoxes) this.selected = -1;
        this.#changed();
        if (number !== this.wanted) continue;
        const { content, new: isNew, isStale } = await this.saving.read(`frames/${number}`);
        if (isStale) this.#forget((step) => step.number === number);
        if (isNew && this.video.hasModel) this.#propose();
        else this.drawing = { shapes: fromBoxes(content.boxes), done: content.done };
        if (!isNew) this.marks.set(number, { count: content.boxes.length, done: content.done });
      }
    } catch (error) {
      tell(error.message);
      this.wanted = this.frame?.number ?? this.wanted;
    }
    this.#changed();
  }

  /** Ask the model about the frame on show. It takes one at a time, and the user can move on meanwhile. */
  async #propose() {
    this.#unproposed = this.frame;
    if (this.#isProposing) return;
    this.#isProposing = true;
    while (this.#unproposed === this.frame) {
      const frame = this.frame;
      this.#unproposed = null;
      const found = await askJson(`frames/${frame.number}/proposed`).catch((error) => tell(error.message));
      const boxes = (found ?? []).filter((box) => box[4] < this.classes.length); // a class may have been removed
      if (frame === this.frame) this.drawing = { shapes: fromBoxes(boxes), done: false, isProposed: boxes.length > 0 };
      this.#changed();
    }
    this.#isProposing = false;
  }

  setTool(tool) {
    [this.tool, this.selected] = [tool, -1];
    this.#changed();
  }

  select(index) {
    this.selected = index;
    this.#changed();
  }

  /** Choose the class of new boxes, and of the selected box if `relabel`. */
  setClass(index, relabel) {
    if (index >= this.classes.length) return;
    const shape = relabel && this.editsBoxes && this.shapes[this.selected];
    [this.tool, this.classIndex] = ["box", index];
    if (shape && shape.class !== index) this.replace(this.selected, { ...shape, class: index });
    else this.select(shape ? this.selected : -1);
  }

  setClasses(names) {
    if (names.length < this.classes.length) this.#forget((step) => step.number !== null);
    this.classes = names;
    this.classIndex = Math.min(this.classIndex, names.length - 1);
    this.saving.write("classes", names);
    this.#changed();
  }

  /** A shape of the current tool, not yet added. */
  newShape(points) {
    if (this.editsBoxes) return { kind: "box", points, class: this.tool === "ignore" ? IGNORE : this.classIndex };
    let count = 1;
    while (this.regions.some((region) => region.name === `${this.tool} ${count}`)) count++;
    return { kind: this.tool, points, ...(this.tool !== "arena" && { name: `${this.tool} ${count}` }) };
  }

  /** A new arena takes the old one's place. */
  add(shape) {
    const others = this.shapes.filter((other) => other.kind !== "arena" || shape.kind !== "arena");
    this.#setShapes([...others, shape], others.length);
    if (shape.name) this.dispatchEvent(new Event("named"));
  }

  replace(index, shape) {
    this.#setShapes(this.shapes.with(index, shape), index);
  }

  remove(index) {
    if (this.shapes[index]) this.#setShapes(this.shapes.toSpliced(index, 1), -1);
  }

  /** Change a region, whichever tool is in use. */
  setRegions(regions) {
    if (!this.editsBoxes && regions.length !== this.regions.length) this.selected = -1;
    this.#record({ number: null, before: this.regions, after: regions });
  }

  setDone(done) {
    if (this.isReady && done !== this.drawing.done) this.#setDrawing({ shapes: this.drawing.shapes, done });
  }

  undo() {
    return this.#step(this.history, this.undone, "before");
  }

  redo() {
    return this.#step(this.undone, this.history, "after");
  }

  #setShapes(shapes, selected) {
    if (this.editsBoxes && !this.isReady) return;
    this.selected = selected;
    if (this.editsBoxes) this.#setDrawing({ shapes, done: this.drawing.done });
    else this.#record({ number: null, before: this.regions, after: shapes });
  }

  #setDrawing(drawing) {
    this.#record({ number: this.frame.number, before: this.drawing, after: drawing });
  }

  /** A step is `{number, before, after}`, with no number for the regions. */
  #record(step) {
    this.history.push(step);
    this.undone.length = 0;
    this.#apply(step.number, step.after);
  }

  #apply(number, content) {
    if (number === null) {
      this.regions = content;
      this.saving.write("regions", toRegions(content));
    } else {
      this.drawing = content;
      this.marks.set(number, { count: content.shapes.length, done: content.done });
      this.saving.write(`frames/${number}`, { boxes: toBoxes(content.shapes), done: content.done });
    }
    this.#changed();
  }

  async #step(from, to, side) {
    await this.#travel;
    const step = from.at(-1);
    if (!step) return;
    if (step.number !== null && !(this.isReady && step.number === this.wanted)) {
      await this.goTo(step.number);
      if (from.at(-1) !== step || !this.isReady || this.wanted !== step.number) return;
    }
    to.push(from.pop());
    this.selected = -1;
    this.#apply(step.number, step[side]);
  }

  #forget(isVoid) {
    for (const steps of [this.history, this.undone]) steps.splice(0, Infinity, ...steps.filter((step) => !isVoid(step)));
  }

  /** Show what the server has, after it refused a change. */
  async #takeBack(path, message) {
    tell(`Not saved. ${message}`);
    this.selected = -1;
    if (path.startsWith("frames/")) return this.goTo(+path.split("/")[1]);
    const { content, isStale } = await this.saving.read(path);
    if (path === "classes") return this.load();
    const refused = this.regions;
    this.regions = fromRegions(content);
    this.#forget((step) => step.number === null && (isStale || step.after === refused));
    this.#changed();
  }

  #changed() {
    this.dispatchEvent(new Event("change"));
  }
}

async function fetchFrame(number) {
  const response = await ask(`frames/${number}.jpg`);
  const picture = Object.assign(new Image(), { src: URL.createObjectURL(await response.blob()), alt: `Frame ${number}` });
  await picture.decode();
  return { number, picture, seconds: +response.headers.get("Frame-Seconds") };
}
