// The keyboard. A letter presses the button that names it in `aria-keyshortcuts`.

import * as classes from "./classes.js";
import { byId } from "./dom.js";
import * as grid from "./grid.js";
import * as light from "./light.js";
import * as viewer from "./viewer.js";

const ARROWS = { ARROWLEFT: [-1, 0], ARROWRIGHT: [1, 0], ARROWUP: [0, -1], ARROWDOWN: [0, 1] };
const PAN_PIXELS = 80;
const NUDGE = 5;

// What may repeat while a key is held, since it gives no answer.
function lookingAction(key, event, browse) {
  if (key in ARROWS) {
    const [across, down] = ARROWS[key];
    if (event.target.type === "range") return null;
    if (grid.isOpen()) return () => grid.move(across, down);
    if (viewer.isZoomed()) return () => viewer.moveBy(-across * PAN_PIXELS, -down * PAN_PIXELS);
    return across ? () => browse(across) : null;
  }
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

export function listen(browse) {
  document.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.key === "Shift") return;
    if (event.target.matches("#find, #remark")) return;
    const key = event.key.toUpperCase();
    if (byId("guide").open) return void (key === "H" && !event.repeat && byId("guide").close());
    const look = lookingAction(key, event, browse);
    if (!look && event.repeat) return void (key !== "TAB" && event.preventDefault());
    if (/^\d$/.test(key)) return void classes.typeDigit(key);
    const wasTyping = classes.forgetDigits();
    if (wasTyping && ["BACKSPACE", "ESCAPE"].includes(key)) return;
    const named = (button) => button.ariaKeyShortcuts?.toUpperCase() === (key === "BACKSPACE" ? "U" : key);
    const button = [...document.querySelectorAll("button")].find(named);
    if (look || button) event.preventDefault();
    if (look) look();
    else button?.click();
  };
  // A button that is clicked takes no focus, or else Space and Enter would press it again.
  document.onmousedown = (event) => {
    if (!event.target.closest("button")) return;
    event.preventDefault();
    document.activeElement.blur();
  };
}
