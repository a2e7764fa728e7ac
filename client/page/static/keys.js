// The keyboard. A key presses the button that names it in `aria-keyshortcuts`.

import * as cine from "./cine.js";
import * as classes from "./classes.js";
import { byId } from "./dom.js";
import * as grid from "./grid.js";
import * as light from "./light.js";
import * as pace from "./pace.js";
import * as viewer from "./viewer.js";

const ARROWS = { ARROWLEFT: [-1, 0], ARROWRIGHT: [1, 0], ARROWUP: [0, -1], ARROWDOWN: [0, 1] };
const LEAPS = { PAGEUP: () => cine.leap(-1), PAGEDOWN: () => cine.leap(1), HOME: () => cine.goTo(0), END: () => cine.goTo(Infinity) };
const PAN_PIXELS = 80;
const NUDGE = 5;

// What may repeat while a key is held, since it gives no answer.
function lookingAction(key, event, browse) {
  if (key in ARROWS) {
    const [across, down] = ARROWS[key];
    if (event.target.type === "range") return null;
    if (grid.isShown()) return () => grid.move(across, down);
    if (down && cine.hasStack() && !event.shiftKey) return () => cine.step(down);
    if (viewer.isZoomed()) return () => viewer.moveBy(-across * PAN_PIXELS, -down * PAN_PIXELS);
    return across ? () => browse(across) : null;
  }
  if (key in LEAPS) return cine.hasStack() ? LEAPS[key] : null;
  const steps = event.shiftKey ? -NUDGE : NUDGE;
  return {
    "+": () => viewer.zoomBy(1.25),
    "=": () => viewer.zoomBy(1.25),
    "-": () => viewer.zoomBy(0.8),
    "/": classes.search,
    B: () => light.nudge("brightness", steps),
    C: () => light.nudge("contrast", steps),
  }[key];
}

function buttonFor(key, target) {
  // Enter presses a button that was reached by Tab. On a tile, it accepts the guesses if there are any.
  if (key === "ENTER" && (byId("accept").hidden || target.matches("button:not(#tiles *)"))) return null;
  const name = { BACKSPACE: "U", " ": cine.hasStack() && !target.matches("button") && "P" }[key] || key;
  return [...document.querySelectorAll("button[aria-keyshortcuts]")].find((button) => button.ariaKeyShortcuts.toUpperCase() === name);
}

// `closeOne` closes what was opened over the image, and returns whether there was anything.
export function listen({ browse, closeOne, isOff }) {
  document.onkeydown = (event) => {
    if (isOff() || event.ctrlKey || event.metaKey || event.altKey || event.key === "Shift") return;
    const bounced = pace.isBounce(event); // also in a text box, which Enter and Esc leave
    if (event.target.matches("#find, #remark")) return;
    const key = event.key.toUpperCase();
    if (byId("guide").open) return void (key === "H" && !event.repeat && !bounced && byId("guide").close());
    const look = lookingAction(key, event, browse);
    if (!look && (event.repeat || bounced)) return void (key !== "TAB" && event.preventDefault());
    if (/^\d$/.test(key) && !buttonFor(key, event.target)) return void classes.typeDigit(key, event.timeStamp);
    const wasTyping = classes.forgetDigits();
    if (wasTyping && ["BACKSPACE", "ESCAPE", "ENTER"].includes(key)) return;
    if (key === "ESCAPE" && closeOne()) return;
    const button = buttonFor(key, event.target);
    if (look || button) event.preventDefault();
    if (look) look();
    else if (button && !button.disabled) button.onclick(event);
  };
  // A button that is clicked takes no focus, or else Space and Enter would press it again.
  document.onmousedown = (event) => {
    if (!event.target.closest("button")) return;
    event.preventDefault();
    // To leave the search would move the classes under the pointer.
    if (!(document.activeElement.id === "find" && event.target.closest("#classes"))) document.activeElement.blur();
  };
}
