// Keys and buttons.

const input = {
  keys: new Map(), // from a key's code to its action
  held: new Map(), // the keys and buttons that are down, with their actions
  waiting: [], // the presses that no step has used, oldest first
  interrupted: true, // whether a game that runs on a clock should wait for the player
  reason: "", // why, for the player
  wake: null,

  press(action, time) {
    this.waiting.push({ action, time });
    this.wake?.();
  },
  clear() {
    this.waiting = [];
  },
  /** The newest press, if there is one. The others are dropped. */
  take() {
    return this.waiting.splice(0).at(-1) ?? null;
  },
  /** The oldest press, even if it came while the last step was on its way. */
  async oldest() {
    while (!this.waiting.length) await new Promise((resolve) => { this.wake = resolve; });
    return this.waiting.shift();
  },
  /** The first press from now on. */
  next() {
    this.clear();
    return this.oldest();
  },
};

addEventListener("keydown", (event) => {
  if (!input.keys.has(event.code) || event.ctrlKey || event.metaKey || event.altKey) return;
  if ($("play").hidden || openedDialog()) return;
  event.preventDefault();
  if (event.repeat) return;
  input.held.set(event.code, input.keys.get(event.code));
  input.press(input.keys.get(event.code), event.timeStamp);
});
addEventListener("keyup", (event) => input.held.delete(event.code));
for (const type of ["pointerup", "pointercancel"]) addEventListener(type, () => input.held.delete("pointer"));
addEventListener("blur", () => interrupt("You left the game's window."));
document.addEventListener("visibilitychange", () => document.hidden && interrupt("You left the game's window."));

/** Stops the game's clocks until the player is back. */
function interrupt(reason = "") {
  input.held.clear();
  input.interrupted = true;
  input.reason = reason;
  dispatchEvent(new Event("interruption"));
}
