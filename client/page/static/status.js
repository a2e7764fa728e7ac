// What the page says about saving. It says "All saved" only of what the site has just confirmed.

import { byId, counted, write } from "./dom.js";
import * as keeper from "./keeper.js";
import * as sitting from "./sitting.js";

const ALL_SAVED = "All saved";
const doNotCount = (count) => `${counted(count, "answer")} ${count === 1 ? "does" : "do"} not count`;

function summary(trouble) {
  const waiting = sitting.unsavedCount();
  if (waiting) return trouble ? `${waiting} not saved` : `Saving ${waiting}…`;
  if (sitting.voids.size) return doNotCount(sitting.voids.size);
  if (trouble) return trouble.status === 403 ? "The link has ended" : "Waiting for the site";
  if (sitting.elsewhere) return `${sitting.elsewhere} not saved, of another link`;
  return ALL_SAVED;
}

function explanation(trouble) {
  const waiting = sitting.unsavedCount();
  if (trouble && waiting) {
    const fate = keeper.survivesReload ? "This browser keeps" : "Do not close or reload this tab, which keeps";
    return `Not saved yet: ${counted(waiting, "answer")}. ${trouble.message} ${fate} your work, to send it later.`;
  }
  if (trouble) return trouble.message;
  if (!sitting.voids.size) return "";
  const reasons = new Set([...sitting.voids.values()].map((answer) => answer.void));
  return [`${doNotCount(sitting.voids.size)}.`, ...reasons, "Open each in the strip to answer again."].join(" ");
}

// `trouble` is why the last exchange failed, if it did.
export function render(trouble, hasHeard) {
  const text = hasHeard || trouble ? summary(trouble) : "";
  write("saving", text);
  write("trouble", explanation(trouble));
  byId("saving").classList.toggle("behind", text !== ALL_SAVED);
  byId("dismiss").hidden = Boolean(trouble) || !sitting.voids.size;
}
