// Choosing among many classes from the keyboard.
import { find } from "./common.js";

const box = find("#search");
const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").replace(/[\s_-]+/g, " ").trim().toLowerCase();
const options = [...document.querySelectorAll("#classes.many button")].map((button) => ({
  button,
  name: plain(button.dataset.answer),
}));
let matches = [];
let chosen = -1;

function choose(position) {
  chosen = position;
  for (const { button } of options) button.ariaSelected = button === matches[chosen];
  box.setAttribute("aria-activedescendant", matches[chosen]?.id ?? "");
  if (chosen < 0) find("#classes").scrollTop = 0;
  else matches[chosen]?.scrollIntoView({ block: "nearest" });
}

// Every word must occur. The whole name comes first, then names that begin so.
function filter() {
  const typed = plain(box.value);
  const rank = ({ name }) => (name === typed ? 0 : name.startsWith(typed) ? 1 : 2);
  const found = options.filter(({ name }) => typed.split(" ").every((word) => name.includes(word)));
  matches = found.sort((a, b) => rank(a) - rank(b)).map(({ button }) => button);
  find("#classes").replaceChildren(...matches);
  choose(typed ? 0 : -1);
}

export function focusSearch() {
  box?.focus({ preventScroll: true });
}

export function resetSearch() {
  if (!box) return;
  box.value = "";
  filter();
  focusSearch();
}

box?.addEventListener("input", filter);
box?.addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.isComposing) return;
  if (step) choose(Math.max(0, Math.min(chosen + step, matches.length - 1)));
  else if (event.key === "Enter" && !event.repeat) matches[chosen]?.click();
  else if (event.key === "Escape") box.blur();
  else return;
  event.preventDefault();
});
