// The last step: what is done, and the commands to run.

import { $, counted, html, tell } from "./dom.js";
import { askJson } from "./saving.js";

export async function showEnding(editor) {
  await editor.saving.settled();
  if (!editor.saving.isSaved) return;
  const next = await askJson("next").catch((error) => tell(error.message));
  if (!next) return;
  const marks = [...editor.marks];
  const done = marks.filter(([, mark]) => mark.done).length;
  const unfinished = marks.filter(([, mark]) => mark.count && !mark.done).map(([number]) => number);
  const parts = [done && `${counted(done, "frame")} done`, editor.regions.length && `${counted(editor.regions.length, "region")} drawn`];
  $("ending-title").textContent = parts.filter(Boolean).join(", ") || "No frame is done yet";
  $("ending-warning").hidden = !unfinished.length;
  $("ending-warning").textContent =
    `${counted(unfinished.length, "frame has", "frames have")} boxes but no “done” mark, ` +
    `and will not be trained on: ${unfinished.slice(0, 12).join(", ")}${unfinished.length > 12 ? "…" : "."}`;
  $("ending-note").textContent = next.steps.length
    ? `Everything is saved. Stop the page with Ctrl-C in its terminal, and run these in ${next.directory}:`
    : "Draw a box around every object in a frame and mark it done, or draw a line or a zone.";
  $("steps").replaceChildren(...next.steps.map(stepElement));
  if (!$("ending").open) $("ending").showModal();
}

function stepElement({ purpose, command }) {
  const copy = async ({ target }) => {
    await navigator.clipboard.writeText(command);
    target.textContent = "Copied";
  };
  const words = command.split(" ").flatMap((word) => [" ", html("span", {}, word)]).slice(1); // lines break between them
  return html("li", {}, purpose, html("div", {}, html("code", {}, ...words), html("button", { onclick: copy }, "Copy")));
}
