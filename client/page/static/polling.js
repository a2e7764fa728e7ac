// When to talk to the site: after each action, every few seconds, and sooner while it is away.
// There is one exchange at a time, so that changes arrive in order.

import * as keeper from "./keeper.js";
import * as sitting from "./sitting.js";

const POLL_MS = 3000;
const RETRY_MS = 1000;

let exchange = null;
let timer = null;
let busy = false;
let again = false;
let trouble = null;

export function exchangeSoon() {
  again = true;
  if (busy) return;
  clearTimeout(timer);
  timer = setTimeout(run);
}

async function run() {
  busy = true;
  again = false;
  trouble = await exchange();
  busy = false;
  if (trouble) timer = setTimeout(run, trouble.status ? POLL_MS : RETRY_MS);
  else if (again || sitting.unsavedCount()) exchangeSoon();
  // A hidden tab stops asking, which frees its images for other people.
  else if (!document.hidden) timer = setTimeout(run, POLL_MS);
}

// `withSite` makes one exchange, and resolves to its error, if any.
export function keepInTouch(withSite) {
  exchange = withSite;
  document.onvisibilitychange = window.ononline = exchangeSoon;
  window.onbeforeunload = (event) => {
    if (sitting.unsavedCount() && (trouble || !keeper.survivesReload)) event.preventDefault();
  };
  exchangeSoon();
}
