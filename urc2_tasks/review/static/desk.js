// The reviewer's page: one card at a time, and its keys.
import { call, drafts, find, warn } from "./common.js";
import { catchUp } from "./guidelines.js";
import { forgetMarks, markedNames, showMarks, toggle } from "./marks.js";
import { advance, refreshProgress } from "./progress.js";
import { focusSearch, offersSearch, resetSearch } from "./search.js";
import { whileAway } from "./status.js";
import { showTexts } from "./texts.js";

const [IDLE_POLL, PROGRESS_POLL] = [2000, 15000];
// Nobody reads a card in fewer milliseconds, so an earlier key or click was meant for the card before.
const GLANCE = 400;
const comment = find("#comment");
let [card, last, busy, polling, glance] = [null, null, false, null, null];

const draftName = ({ example } = card) => `comment ${example}`;
const keepComment = () => (comment.value ? drafts.set(draftName(), comment.value) : drafts.remove(draftName()));
const showBusy = () => (document.body.ariaBusy = busy || glance !== null);

function startGlance() {
  clearTimeout(glance);
  glance = setTimeout(() => {
    glance = null;
    showBusy();
  }, GLANCE);
  showBusy();
}

async function show(deal) {
  await catchUp(deal.edition);
  if (!deal.card || !card) await refreshProgress();
  if (deal.card || card) startGlance();
  ({ card, last } = deal);
  find("#card").hidden = !card;
  find("#empty").hidden = Boolean(card);
  find("#undo").hidden = !last;
  find("#undo b").textContent = last?.answer ?? "";
  if (card) showCard();
}

function showCard() {
  find("#card").dataset.example = card.example;
  find("#hint").hidden = !card.hint;
  if (card.hint) {
    const { given, likeliest, belief } = card.hint;
    find("#hint").textContent = `Given: ${given ?? "no label"}. Likeliest before any vote: ${likeliest} (${Math.round(100 * belief)}%).`;
  }
  comment.value = drafts.get(draftName()) ?? card.comment;
  comment.hidden = !comment.value;
  keepComment();
  showMarks(card);
  showTexts(card.texts);
  scrollTo(0, 0);
  resetSearch();
}

function setBusy(now) {
  comment.readOnly = busy = now;
  document.body.classList.toggle("sending", now);
  showBusy();
}

// One move at a time: a key pressed meanwhile was not meant for the next card.
async function move(job) {
  if (busy || glance !== null) return;
  setBusy(true);
  try {
    await polling;
    await job().catch(recover);
  } catch (error) {
    warn(error.message);
  } finally {
    setBusy(false);
  }
}

// The ledger refused the move, so the page is out of date.
async function recover(error) {
  if (error.status !== 409) throw error;
  const deal = await call("next", {});
  const [before, typed] = [card, comment.value];
  await show(deal);
  await refreshProgress();
  if (!before || !typed || before.example === card?.example) return warn(error.message);
  drafts.remove(draftName(before));
  warn(`${error.message} Your comment was not stored:\n${typed}`);
}

async function vote(answer) {
  const { example, revision, after } = card;
  const deal = await call("votes", { example, revision, after, answer, comment: comment.value });
  drafts.remove(draftName());
  forgetMarks();
  comment.value = "";
  warn("");
  advance(1);
  await show(deal);
}

async function sendSet() {
  if (markedNames().length) await vote(markedNames().join("|"));
  else warn("Nothing is marked. Mark some classes, or “No class applies”.");
}

function mark(button) {
  if (busy) return;
  toggle(button);
  warn("");
  focusSearch();
}

async function undo({ example, vote }) {
  const deal = await call("undo", { example, vote });
  warn("");
  advance(-1);
  await show(deal);
}

// A tab in the background takes no example from the others, but keeps up with the run.
async function lookForMore() {
  if (document.hidden) await refreshProgress();
  else await show(await call("next", {}, whileAway));
}

function poll(job) {
  if (busy || polling) return;
  polling = job()
    .catch((error) => warn(error.message))
    .finally(() => (polling = null));
}

find("#card").addEventListener("click", ({ target }) => {
  const answer = target.closest("[data-answer]")?.dataset.answer;
  if (answer) move(() => vote(answer));
  else if (target.closest("[data-mark]")) mark(target.closest("[data-mark]"));
  else if (target.closest("#send")) move(sendSet);
});
find("#undo").addEventListener("click", () => {
  const shown = last;
  move(() => undo(shown));
});
find("#open-comment").addEventListener("click", () => {
  comment.hidden = false;
  comment.focus();
});
comment.addEventListener("input", keepComment);
comment.addEventListener("keydown", (event) => {
  if (event.isComposing || event.key !== "Escape") return;
  comment.blur();
  focusSearch();
});

document.addEventListener("keydown", (event) => {
  if (event.target.matches("input, textarea") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.repeat || offersSearch() || find("main").hidden) return;
  // By position for digits, which some layouts put behind Shift.
  const key = event.code.startsWith("Digit") ? event.code.slice(-1) : event.key.toLowerCase();
  // Enter sends the set also after a click on a class. Any other button or link keeps its Enter.
  const sends = event.key === "Enter" && !event.target.matches("a, button:not([data-mark])");
  const isIts = ({ dataset }) => dataset.key === key || dataset.arrow === event.key;
  const button = sends ? find("#send") : [...document.querySelectorAll("[data-key]")].find(isIts);
  if (!button || button.closest("[hidden]")) return;
  event.preventDefault();
  button.click();
});

// An example with a comment stays held, so that a reload brings both back.
addEventListener("pagehide", () => card && !comment.value && call("leave", {}));
setInterval(() => card || poll(lookForMore), IDLE_POLL);
setInterval(() => card && poll(async () => catchUp((await refreshProgress()).edition)), PROGRESS_POLL);
move(async () => show(await call("next", {})));
