// The bar, the time left, and why there is nothing to review.
import { call, find, moment } from "./common.js";

const count = (number, one, many = `${one}s`) => `${number.toLocaleString("en")} ${number === 1 ? one : many}`;
const IDLE = {
  weighing: ["The run is weighing the evidence", "If it needs more votes, they will appear here."],
  resume: ["This wave is done", "The next appears here once urc2 run has weighed the votes. Without --desk, run it again."],
  closed: ["The review is over", "The run is going on with your votes. Thank you."],
  idle: ["Nothing to review", "New examples will appear here when a run asks for votes."],
};
let known = null;

function reason({ phase, held, for_others }) {
  if (phase !== "open") return IDLE[phase];
  const causes = [
    held && `${count(held, "example is", "examples are")} held by others, and will come back if left unanswered.`,
    for_others && `${count(for_others, "example needs", "examples need")} a second opinion, from someone else.`,
  ];
  return ["Nothing for you right now", causes.filter(Boolean).join(" ") || "Looking for more…"];
}

function duration(seconds) {
  const minutes = Math.round(seconds / 60);
  if (minutes < 1) return "under a minute";
  return `about ${minutes < 90 ? count(minutes, "minute") : count(Math.round(minutes / 60), "hour")}`;
}

function draw() {
  const { open, answered, later, seconds_left, deadline } = known;
  Object.assign(find("#bar"), { max: Math.max(open + answered, 1), value: answered });
  find("#left").textContent = `${answered.toLocaleString("en")} answered, ${open.toLocaleString("en")} waiting`;
  find("#time").textContent = [
    open && seconds_left !== null && `${duration(seconds_left)} left`,
    later && `up to ${later.toLocaleString("en")} more in later waves`,
    deadline && `open until ${moment(deadline)}`,
  ]
    .filter(Boolean)
    .join(" · ");
  [find("#empty h1").textContent, find("#empty p").textContent] = reason(known);
}

export async function refreshProgress() {
  known = await call("progress");
  draw();
}

// Between two refreshes, since counting a long queue is slower than a vote.
export function advance(votes) {
  if (!known) return;
  known.open = Math.max(0, known.open - votes);
  known.answered = Math.max(0, known.answered + votes);
  draw();
}
