// When to talk to the site: after each action, every few seconds, and sooner while it is away.

import * as keeper from "./keeper.js";
import * as sitting from "./sitting.js";

const POLL_MS = 3000;
const RETRY_MS = 1000;

// `exchange` resolves to its error, if any. Returns the function that asks for one soon.
// There is one exchange at a time, so that changes arrive in order.
export function keepInTouch(exchange) {
  let timer = null;
  let busy = false;
  let again = false;
  let trouble = null;

  function soon() {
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
    else if (again || sitting.unsavedCount()) soon();
    // A hidden tab stops asking, which frees its images for other people.
    else if (!document.hidden) timer = setTimeout(run, POLL_MS);
  }

  document.onvisibilitychange = window.ononline = soon;
  window.onbeforeunload = (event) => {
    if (sitting.unsavedCount() && (trouble || !keeper.survivesReload)) event.preventDefault();
  };
  return soon;
}
