// The lists and bars around the frame, drawn from the editor.

import { $, counted, html, tell } from "./dom.js";
import { classColour, colourOf } from "./shapes.js";

const OUTLINE_HINT = "Click its corners and press Enter, or drag a rectangle.";
const HINTS = {
  box: "Drag a tight box around every object, then mark the frame done. Scroll to zoom. Shift draws over a box.",
  ignore: "Drag over what cannot be boxed one by one, such as a crowd. Nothing is learnt there.",
  line: "Drag a line to count what crosses it. The arrow shows the way in.",
  zone: `A zone counts entries, exits and time inside. ${OUTLINE_HINT}`,
  arena: `Nothing outside the arena is tracked. ${OUTLINE_HINT}`,
};

export function drawPanels(editor) {
  drawBars(editor);
  drawFrames(editor);
  drawClasses(editor);
  drawRegions(editor);
}

export function drawSaved({ saving }) {
  $("saved").textContent = saving.fault ? "Not saved" : saving.isSaved ? "Saved" : "Saving…";
  $("saved").classList.toggle("failed", saving.fault !== null);
  if (saving.fault) tell(`Not saved yet: ${saving.fault}`, 2500);
}

/** Put the cursor in the name of the selected region. */
export function editName() {
  const input = $("regions").querySelector('[aria-current="true"] input');
  input.focus();
  input.select();
}

function drawBars(editor) {
  const { drawing, frame, wanted } = editor;
  for (const button of document.querySelectorAll("[data-tool]")) button.ariaPressed = button.dataset.tool === editor.tool;
  $("undo").disabled = !editor.history.length;
  $("redo").disabled = !editor.undone.length;
  $("delete").disabled = editor.selected < 0;
  $("slider").value = wanted;
  if (document.activeElement !== $("number")) $("number").value = wanted;
  $("time").textContent = frame ? clock(frame.seconds) : "";
  $("hint").textContent = hint(editor);
  $("done").disabled = !editor.isReady;
  $("done").ariaPressed = drawing?.done ?? false;
  $("done").title = drawing?.done ? "Click to mark it unfinished" : "Every object in this frame has a box";
  const isEmpty = drawing && !drawing.shapes.length;
  const words = drawing?.done ? ["✓ Done"] : [isEmpty ? "Mark done, as empty" : "Mark done", html("kbd", {}, "Enter")];
  $("done").replaceChildren(...words);
}

function hint({ drawing, editsBoxes, tool, video }) {
  if (editsBoxes && !drawing && video.hasModel) return "The model is looking at this frame…";
  if (tool === "box" && drawing?.done) return "This frame is done, and will be trained on. You can still change it.";
  if (tool === "box" && drawing?.isProposed) return "These are the model's boxes. Correct them, then mark the frame done.";
  return HINTS[tool];
}

function clock(seconds) {
  const text = new Date(seconds * 1000).toISOString().slice(14, 22);
  return seconds >= 3600 ? `${Math.floor(seconds / 3600)}:${text}` : text;
}

/** Rebuild a list only if what it shows has changed, and keep its rows if only the current one has. */
function drawList(list, shown, current, makeRow) {
  const key = JSON.stringify(shown);
  if (list.dataset.key !== key) {
    list.dataset.key = key;
    list.replaceChildren(...shown.map(makeRow));
  }
  [...list.children].forEach((row, index) => {
    if (index === current && row.ariaCurrent !== "true") row.scrollIntoView({ block: "nearest" });
    row.ariaCurrent = index === current;
  });
}

function drawFrames(editor) {
  const rows = editor.listed.map((number) => ({ number, ...editor.marks.get(number) }));
  $("progress").textContent = `${rows.filter((row) => row.done).length} of ${rows.length} done`;
  drawList($("frames"), rows, editor.listed.indexOf(editor.wanted), ({ number, count, done }) => {
    const state = done ? "done" : count ? "unfinished" : "";
    const boxes = count ? counted(count, "box", "boxes") : done ? "empty" : "";
    const parts = [html("span", { class: `mark ${state}` }), `Frame ${number}`, html("small", {}, boxes)];
    return html("li", {}, html("button", { title: state, onclick: () => editor.goTo(number) }, ...parts));
  });
}

function drawClasses(editor) {
  const current = editor.tool === "box" ? editor.classIndex : -1;
  drawList($("classes"), [...editor.classes.keys()], current, (index) => {
    const input = nameInput("Class name", (text) => editor.setClasses(editor.classes.with(index, text)));
    Object.assign(input, { readOnly: true, title: "Double-click to rename" });
    input.onmousedown = (event) => input.readOnly && event.preventDefault();
    input.ondblclick = () => Object.assign(input, { readOnly: false }).select();
    input.addEventListener("blur", () => (input.readOnly = true));
    const isRemovable = index > 0 && index === editor.classes.length - 1;
    return html(
      "li",
      { onclick: () => editor.setClass(index, false), colour: classColour(index) },
      html("span", { class: "swatch" }),
      input,
      isRemovable && rowButton("×", "Remove this class", () => editor.setClasses(editor.classes.slice(0, -1))),
      html("small"),
      index < 9 && html("kbd", {}, `${index + 1}`),
    );
  });
  drawNames($("classes"), editor.classes);
  const classes = (editor.drawing?.shapes ?? []).map((shape) => shape.class);
  $("classes").querySelectorAll("small").forEach((count, index) => {
    count.textContent = classes.filter((each) => each === index).length || "";
  });
}

function drawRegions(editor) {
  $("no-regions").hidden = editor.regions.length > 0;
  const kinds = editor.regions.map((region) => region.kind);
  drawList($("regions"), kinds, editor.editsBoxes ? -1 : editor.selected, (kind, index) => {
    const change = (part) => editor.setRegions(editor.regions.with(index, { ...editor.regions[index], ...part }));
    const rename = (text) =>
      editor.regions.some((region) => region.name === text) ? tell(`“${text}” is taken.`) : change({ name: text });
    const turn = () => change({ points: editor.regions[index].points.toReversed() });
    const select = () => {
      editor.setTool(kind);
      editor.select(index);
    };
    return html(
      "li",
      { onclick: select, colour: colourOf({ kind }) },
      html("span", { class: "swatch" }),
      Object.assign(nameInput(`Name of the ${kind}`, rename), { readOnly: kind === "arena" }),
      kind === "line" && rowButton("⇅", "Swap in and out", turn),
      rowButton("×", `Delete this ${kind}`, () => editor.setRegions(editor.regions.toSpliced(index, 1))),
    );
  });
  drawNames($("regions"), editor.regions.map((region) => region.name ?? region.kind));
}

/** Names change in place, since the click that ends a renaming may be on its way to a button of the same list. */
function drawNames(list, names) {
  list.querySelectorAll("input").forEach((input, index) => {
    if (input.defaultValue !== names[index]) input.value = input.defaultValue = names[index];
  });
}

function nameInput(label, rename) {
  const input = html("input", { "aria-label": label, autocomplete: "off", spellcheck: false });
  input.onchange = () => {
    const text = input.value.trim();
    input.value = input.defaultValue; // until the new name is accepted
    if (text && text !== input.defaultValue) rename(text);
  };
  return input;
}

function rowButton(text, label, action) {
  const onclick = (event) => {
    event.stopPropagation();
    action();
  };
  return html("button", { title: label, "aria-label": label, onclick }, text);
}
