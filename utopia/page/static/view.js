// Zoom and pan: the map between the frame's pixels and the stage's CSS pixels. The screen's density plays no part.

import { clamp } from "./shapes.js";

const MARGIN = 14; // CSS pixels around a fitted frame, so that a box can be started just outside it
const MOST_SCALE = 40;

export class View {
  scale = 1;
  offset = [0, 0];
  #isFitted = true;

  constructor(stage, size, onChange) {
    Object.assign(this, { stage, size, onChange });
    new ResizeObserver(() => (this.#isFitted ? this.fit() : this.pan([0, 0]))).observe(stage);
  }

  get #room() {
    return [this.stage.clientWidth, this.stage.clientHeight];
  }

  get #fittedScale() {
    return Math.max(Math.min(...this.#room.map((room, axis) => (room - 2 * MARGIN) / this.size[axis])), 0.001);
  }

  toStage(point) {
    return point.map((value, axis) => value * this.scale + this.offset[axis]);
  }

  /** Where a pointer event is, in the frame's pixels. It may be outside the frame. */
  pointOf(event) {
    const { left, top } = this.stage.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top].map((value, axis) => (value - this.offset[axis]) / this.scale);
  }

  inside(point) {
    return point.map((value, axis) => clamp(value, 0, this.size[axis]));
  }

  fit() {
    [this.scale, this.#isFitted] = [this.#fittedScale, true];
    this.offset = this.#room.map((room, axis) => (room - this.size[axis] * this.scale) / 2);
    this.onChange();
  }

  /** Zoom so that the frame's `point`, or else the middle of the stage, stays where it is. */
  zoom(factor, point = this.#room.map((room, axis) => (room / 2 - this.offset[axis]) / this.scale)) {
    const scale = Math.min(this.scale * factor, Math.max(MOST_SCALE, this.#fittedScale));
    if (scale <= this.#fittedScale * 1.001) return this.fit();
    const shift = point.map((value) => value * (this.scale - scale));
    this.scale = scale;
    this.pan(shift);
  }

  /** The frame always covers the middle of the stage, so it cannot be lost. */
  pan(shift) {
    this.#isFitted = false;
    this.offset = this.#room.map((room, axis) =>
      clamp(this.offset[axis] + shift[axis], room / 2 - this.size[axis] * this.scale, room / 2),
    );
    this.onChange();
  }
}
