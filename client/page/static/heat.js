// The heat map, which lies over the single image and zooms with it.

import { byId, say } from "./dom.js";
import { PICTURE_SECONDS } from "./pictures.js";
import { ask } from "./site.js";

const canvas = byId("heat-map");
let wanted = null;

export const isOn = () => wanted !== null;

export function hide() {
  if (wanted) say("");
  wanted = null;
  canvas.hidden = true;
  byId("heat").ariaPressed = false;
}

export async function show(image, picture) {
  const asked = (wanted = {});
  const read = async (response) => [await createImageBitmap(await response.blob()), JSON.parse(response.headers.get("X-Caption"))];
  byId("heat").ariaPressed = true;
  say("Drawing the heat map…");
  try {
    const [map, caption] = await ask(`heat/${image}`, { read, seconds: PICTURE_SECONDS });
    if (wanted !== asked) return;
    Object.assign(canvas, { width: picture.naturalWidth, height: picture.naturalHeight, hidden: false });
    canvas.getContext("2d").drawImage(map, 0, 0, canvas.width, canvas.height);
    say(caption);
  } catch (error) {
    if (wanted !== asked) return;
    hide();
    say(`The heat map did not load. ${error.message}`, true);
  }
}
