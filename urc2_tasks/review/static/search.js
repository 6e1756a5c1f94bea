// Choosing among many classes from the keyboard. Every letter searches, so the other buttons have codes like /d.
import { find } from "./common.js";

const box = find("#search");
const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").replace(/[\s_-]+/g, " ").trim().toLowerCase();
const options = [...document.querySelectorAll("#classes.many button")].map((button) => ({
  button,
  name: plain(button.textContent),
}));
const commands = box ? [...document.querySelectorAll("[data-key]")] : [];
let matches = [];
let chosen = -1;

function choose(position) {
  chosen = position;
  for (const { button } of options) button.ariaSelected = button === matches[chosen];
  for (const button of commands) button.classList.toggle("chosen", button === matches[chosen]);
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
  const command = commands.find((button) => typed === `/${button.dataset.key}` && !button.hidden);
  find("#classes").classList.toggle("command", Boolean(command));
  if (command) matches.unshift(command);
  choose(typed ? 0 : -1);
}

// A vote clears the box once the next card is there.
function pressChosen() {
  const button = matches[chosen] ?? (box.value ? null : find("#send"));
  if (button && !button.dataset.answer) resetSearch();
  button?.click();
}

export const offersSearch = () => Boolean(box) && !find("#card").hidden;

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
  else if (event.key === "Enter") pressChosen();
  else if (event.key === "Escape") resetSearch();
  else return;
  event.preventDefault();
});

// Wherever the last click was, typing goes to the box. Enter and the space bar still press a button that has the focus.
document.addEventListener("keydown", ({ key, target, ctrlKey, metaKey }) => {
  if (!offersSearch() || target.matches("input, textarea") || ctrlKey || metaKey) return;
  if (key !== " " && /^(.|Backspace|Dead|Process)$/u.test(key)) focusSearch();
  else if (key === "Enter" && !target.matches("a, button")) find("#send")?.click();
});
