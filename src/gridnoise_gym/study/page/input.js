// The queue of the player's presses of keys and buttons.

const input = {
  keys: new Map(), // from a key's code to its action
  held: new Map(), // the keys and buttons that are down, with their actions
  waiting: [], // the presses that no step has used, oldest first
  interrupted: true, // whether a game that runs on a clock should wait for the player
  reason: "", // the message that tells the player why it waits
  wake: null,

  press(action, time) {
    this.waiting.push({ action, time });
    this.wake?.();
  },
  clear() {
    this.waiting = [];
  },
  /** Return the newest waiting press, or null if there is none, and drop the others. */
  take() {
    return this.waiting.splice(0).at(-1) ?? null;
  },
  /** Wait for the oldest unused press, even one that came while the last step was being sent. */
  async oldest() {
    while (!this.waiting.length) await new Promise((resolve) => { this.wake = resolve; });
    return this.waiting.shift();
  },
  /** Drop the waiting presses, and wait for the next one. */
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

/** Stop the game's clocks until the player is back. */
function interrupt(reason = "") {
  input.held.clear();
  input.interrupted = true;
  input.reason = reason;
  dispatchEvent(new Event("interruption"));
}
