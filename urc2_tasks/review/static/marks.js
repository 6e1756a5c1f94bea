// The set of a multi-label vote. The empty set has a button of its own, so that one stray key cannot send it.
import { drafts, find } from "./common.js";

const toggles = [...document.querySelectorAll("[data-mark]")];
const none = find("#none");
let [marked, draftName] = [new Set(), null];

function draw() {
  for (const button of toggles) button[button.role === "option" ? "ariaChecked" : "ariaPressed"] = marked.has(button.dataset.mark);
  const tags = markedNames().map((name) => Object.assign(document.createElement("bdi"), { className: "tag", textContent: name }));
  find("#marked").replaceChildren(...tags);
}

export const markedNames = () => toggles.map(({ dataset }) => dataset.mark).filter((name) => marked.has(name));
export const forgetMarks = () => draftName && drafts.remove(draftName);

export function showMarks(card) {
  if (!none) return;
  draftName = `marks ${card.example} ${card.revision}`;
  marked = new Set(drafts.get(draftName) ?? card.marked);
  draw();
}

export function toggle(button) {
  const name = button.dataset.mark;
  if (!marked.delete(name)) {
    if (button === none) marked.clear();
    marked.delete(none.dataset.mark);
    marked.add(name);
  }
  drafts.set(draftName, [...marked]);
  draw();
}
