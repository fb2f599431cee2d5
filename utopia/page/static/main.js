// Starts the page, and joins its buttons and keys to the editor.

import { $, tell } from "./dom.js";
import { Editor } from "./editor.js";
import { showEnding } from "./ending.js";
import { drawPanels, drawSaved, editName } from "./panels.js";
import { askJson } from "./saving.js";
import { moved } from "./shapes.js";
import { Stage } from "./stage.js";

const ZOOM_STEP = 1.5;
const DOUBLE_PRESS_MILLISECONDS = 600;
const TOOL_KEYS = { b: "box", i: "ignore", l: "line", z: "zone", a: "arena" };
const ARROWS = { arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, -1], arrowdown: [0, 1] };

window.onunhandledrejection = (event) => tell(event.reason.message);
const video = await askJson("video");
const editor = new Editor(video);
const stage = new Stage(editor);
const isUnfinished = (number) => !editor.marks.get(number)?.done;

// A double click would also vouch for the next frame, unseen. Any other work between two presses shows intent.
let lastMarked = -Infinity;
$("stage").addEventListener("pointerdown", () => (lastMarked = -Infinity));
window.addEventListener("input", () => (lastMarked = -Infinity));

function markDoneAndGoOn() {
  if (!editor.isReady || performance.now() - lastMarked < DOUBLE_PRESS_MILLISECONDS) return;
  lastMarked = performance.now();
  editor.setDone(true);
  const next = editor.following.find(isUnfinished);
  if (next === undefined) showEnding(editor);
  else editor.goTo(next);
}

function arrow(step, isLong) {
  const shift = step.map((value) => value * (isLong ? 10 : 1));
  const shape = editor.shapes[editor.selected];
  if (shape) editor.replace(editor.selected, moved(shape, shift, video.size));
  else if (shift[0]) editor.goTo(editor.wanted + shift[0]);
}

const undo = () => (stage.isOutlining ? stage.removeLastCorner() : editor.undo());
const remove = () => (stage.isOutlining ? stage.removeLastCorner() : editor.remove(editor.selected));
const goToListed = (place) => editor.goTo(editor.following.at(place) ?? editor.wanted);

const BUTTONS = {
  undo,
  redo: () => editor.redo(),
  delete: remove,
  "zoom-in": () => stage.zoom(ZOOM_STEP),
  "zoom-out": () => stage.zoom(1 / ZOOM_STEP),
  "zoom-fit": () => stage.view.fit(),
  previous: () => editor.goTo(editor.wanted - 1),
  next: () => editor.goTo(editor.wanted + 1),
  done: () => (editor.drawing.done ? editor.setDone(false) : markDoneAndGoOn()),
  "show-keys": () => $("keys").showModal(),
  finish: () => showEnding(editor),
};
const KEYS = {
  // With a region tool, a second Enter after closing a zone must not declare the frame empty.
  enter: (event) => (editor.editsBoxes ? event.repeat || markDoneAndGoOn() : stage.closeOutline()),
  escape: () => (stage.isOutlining || stage.isDragging ? stage.cancel() : editor.select(-1)),
  delete: remove,
  backspace: remove,
  n: () => goToListed(0),
  p: () => goToListed(-1),
  ",": BUTTONS.previous,
  ".": BUTTONS.next,
  "+": BUTTONS["zoom-in"],
  "=": BUTTONS["zoom-in"],
  "-": BUTTONS["zoom-out"],
  f: BUTTONS["zoom-fit"],
  "?": BUTTONS["show-keys"],
  " ": () => hold("isPanning", true),
  h: () => hold("isHidden", true),
};

function hold(mode, isDown) {
  stage[mode] = isDown;
  stage.draw();
}

function actionOf(event) {
  const key = event.key.toLowerCase();
  if (stage.isDragging) return key === "escape" && KEYS.escape;
  if (event.ctrlKey || event.metaKey) return { z: event.shiftKey ? BUTTONS.redo : undo, y: BUTTONS.redo }[key];
  if (event.altKey) return null;
  if (key in TOOL_KEYS) return () => editor.setTool(TOOL_KEYS[key]);
  if (key in ARROWS) return () => arrow(ARROWS[key], event.shiftKey);
  if (/^[1-9]$/.test(key)) return () => editor.setClass(key - 1, true);
  return KEYS[key];
}

window.onkeydown = (event) => {
  const { target, key } = event;
  if (document.querySelector("dialog[open]") || event.isComposing) return;
  if (target.matches("input:not([type=range], [readonly])")) {
    if (key === "Escape") target.value = target.defaultValue;
    if (key === "Enter" || key === "Escape") target.blur();
    return;
  }
  const action = target.matches("button") && (key === "Enter" || key === " ") ? null : actionOf(event);
  if (!action) return;
  event.preventDefault();
  action(event);
};
window.onkeyup = ({ key }) => {
  if (key === " ") hold("isPanning", false);
  if (key.toLowerCase() === "h") hold("isHidden", false);
};
window.onblur = () => ["isPanning", "isHidden"].forEach((mode) => hold(mode, false));
window.onbeforeunload = (event) => {
  document.activeElement?.blur(); // saves a name that is being typed
  if (editor.saving.fault) event.preventDefault();
};
// A clicked button gives the keys back, or Enter would press it again.
window.addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur(), true);

for (const [id, action] of Object.entries(BUTTONS)) $(id).onclick = action;
for (const button of document.querySelectorAll("[data-tool]")) button.onclick = () => editor.setTool(button.dataset.tool);
for (const button of document.querySelectorAll("[data-close]")) button.onclick = () => button.closest("dialog").close();
$("slider").oninput = ({ target }) => editor.goTo(target.valueAsNumber);
$("number").onfocus = ({ target }) => target.select();
$("number").onchange = ({ target }) => target.value && editor.goTo(target.valueAsNumber);
$("number").onblur = ({ target }) => (target.value = editor.wanted);
$("new-class").onchange = ({ target }) => {
  const name = target.value.trim();
  target.value = "";
  if (!name) return;
  editor.setClasses([...editor.classes, name]);
  editor.setClass(editor.classes.length - 1, false);
  if (!editor.listed.every(isUnfinished)) tell(`Box each “${name}” in the frames that are done too, or it is background there.`);
};

editor.addEventListener("status", () => drawSaved(editor));
editor.addEventListener("named", editName);
editor.addEventListener("change", () => {
  drawPanels(editor);
  if (editor.isReady && location.hash !== `#${editor.wanted}`) history.replaceState(null, "", `#${editor.wanted}`);
});

document.title = `${video.name} · utopia label`;
$("title").textContent = $("title").title = video.name;
$("length").textContent = `of ${video.last}`;
$("frames-note").textContent = video.hasModel ? "Those that the model is least sure of come first." : "Suggested because they differ.";
for (const id of ["slider", "number"]) Object.assign($(id), { min: video.first, max: video.last });
await editor.load();
drawSaved(editor);
await editor.goTo(+location.hash.slice(1) || (editor.listed.find(isUnfinished) ?? editor.listed[0] ?? video.first));
