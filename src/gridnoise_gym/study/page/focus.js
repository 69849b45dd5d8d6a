// The log of leaving the page, of pauses, and of trouble with the connection.

const focusLog = {
  isOn: false,
  at: {}, // the game and the step on the screen

  /** Log an event. The browser keeps it until the server has it, so that a reload loses none. */
  add(event) {
    if (!this.isOn) return;
    const entry = { event, browser_at: Date.now() / 1000, ...this.at };
    const key = `${this.prefix()}${entry.browser_at}:${event}`;
    localStorage.setItem(key, JSON.stringify(entry));
    this.send(key);
  },

  sendKept() {
    return Promise.all(Object.keys(localStorage).filter((key) => key.startsWith(this.prefix())).map(this.send));
  },

  async send(key) {
    const entry = JSON.parse(localStorage.getItem(key)); // null, if another tab has just sent it
    // A refusal is ignored here, because the game's next request gets the same one and shows it.
    if (entry) await request("event", entry).catch(() => {});
    localStorage.removeItem(key);
  },

  prefix: () => `gridnoise-event:${token}:`,
};

for (const type of ["blur", "focus"]) addEventListener(type, () => focusLog.add(type));
document.addEventListener("visibilitychange", () => focusLog.add(document.visibilityState));
