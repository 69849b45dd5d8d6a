// The log of leaving the page, of pauses, and of trouble with the connection.

const focusLog = {
  isOn: false,
  at: {}, // the game and the step on the screen

  add(event) {
    if (!this.isOn) return;
    // A refusal here would come to the game's own next request too, which shows it.
    request("event", { event, browser_at: Date.now() / 1000, ...this.at }).catch(() => {});
  },
};

for (const type of ["blur", "focus"]) addEventListener(type, () => focusLog.add(type));
document.addEventListener("visibilitychange", () => focusLog.add(document.visibilityState));
