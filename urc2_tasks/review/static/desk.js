// The reviewer's page: one card at a time, and its keys.
import { call, find, warn } from "./common.js";
import { advance, refreshProgress } from "./progress.js";
import { focusSearch, resetSearch } from "./search.js";

const [IDLE_POLL, PROGRESS_POLL] = [2000, 15000];
const comment = find("#comment");
let [card, last, busy, polling] = [null, null, false, null];

function show(deal) {
  ({ card, last } = deal);
  find("#card").hidden = !card;
  find("#empty").hidden = Boolean(card);
  find("#undo").hidden = !last;
  find("#undo b").textContent = last?.answer ?? "";
  if (!card) return;
  find("#card").dataset.example = card.example;
  document.querySelectorAll("#card .text").forEach((place, n) => (place.textContent = card.texts[n]));
  find("#hint").hidden = !card.hint;
  if (card.hint) {
    const { given, likeliest, belief } = card.hint;
    find("#hint").textContent = `Given: ${given ?? "no label"}. Likeliest before any vote: ${likeliest} (${Math.round(100 * belief)}%).`;
  }
  comment.value = card.comment;
  comment.hidden = !card.comment;
  document.activeElement.blur();
  scrollTo(0, 0);
  resetSearch();
}

// One move at a time: a key pressed meanwhile was not meant for the next card.
async function move(path, body, votes) {
  if (busy) return;
  document.body.ariaBusy = busy = true;
  try {
    await polling;
    const before = card;
    show(await call(path, body));
    warn("");
    advance(votes);
    if (!card || !before) await refreshProgress();
  } catch (error) {
    warn(error.message);
    if (error.status === 409) show(await call("next", {}));
  } finally {
    document.body.ariaBusy = busy = false;
  }
}

async function lookForMore() {
  const deal = await call("next", {});
  await refreshProgress();
  show(deal);
}

function poll(job) {
  if (busy || polling || document.hidden) return;
  polling = job()
    .catch((error) => warn(error.message))
    .finally(() => (polling = null));
}

function showGuidelines(shown) {
  find("#guidelines").hidden = !shown;
  localStorage.urc2Guidelines = find("#toggle").ariaExpanded = shown;
}

find("#card").addEventListener("click", ({ target }) => {
  const answer = target.closest("[data-answer]")?.dataset.answer;
  if (answer) move("votes", { example: card.example, after: card.after, answer, comment: comment.value }, 1);
});
find("#undo").addEventListener("click", () => move("undo", { example: last.example, vote: last.vote }, -1));
find("#toggle").addEventListener("click", () => showGuidelines(find("#guidelines").hidden));
find("#open-comment").addEventListener("click", () => {
  comment.hidden = false;
  comment.focus();
});
comment.addEventListener("keydown", (event) => {
  if (event.isComposing || !(event.key === "Escape" || (event.key === "Enter" && !event.shiftKey))) return;
  event.preventDefault();
  comment.blur();
  focusSearch();
});

document.addEventListener("keydown", (event) => {
  if (event.target.matches("input, textarea") || event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  if (event.key === "/" && find("#search")) {
    event.preventDefault();
    return focusSearch();
  }
  // By position for digits, which some layouts put behind Shift.
  const key = event.code.startsWith("Digit") ? event.code.slice(-1) : event.key.toLowerCase();
  const button = [...document.querySelectorAll("[data-key]")].find((one) => one.dataset.key === key);
  if (!button || button.closest("[hidden]")) return;
  event.preventDefault();
  button.click();
});

addEventListener("pagehide", () => card && call("leave", {}));
setInterval(() => card || poll(lookForMore), IDLE_POLL);
setInterval(() => card && poll(refreshProgress), PROGRESS_POLL);
showGuidelines(localStorage.urc2Guidelines !== "false");
move("next", {}, 0);
