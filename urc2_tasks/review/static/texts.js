// The card's texts. Long ones scroll in their own box, so that the answers stay in sight.
import { find, showText } from "./common.js";

const box = find(".texts");
const hasMore = () => box.scrollTop + box.clientHeight < box.scrollHeight - 12;
const showCue = () => find("#more").classList.toggle("shown", hasMore());

export function showTexts(texts) {
  box.querySelectorAll(".text").forEach((place, n) => showText(place, texts[n]));
  box.scrollTop = 0;
  box.focus({ preventScroll: true });
  showCue();
}

box.addEventListener("scroll", showCue);
new ResizeObserver(showCue).observe(box);
// Also from the search box.
document.addEventListener("keydown", (event) => {
  const step = { PageDown: hasMore() && 1, PageUp: box.scrollTop && -1 }[event.key];
  if (!step || event.target.matches("textarea") || event.ctrlKey) return;
  event.preventDefault();
  box.scrollBy(0, step * 0.8 * box.clientHeight);
});
