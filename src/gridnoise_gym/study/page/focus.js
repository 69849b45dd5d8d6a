// The log of leaving the page, of pauses, and of trouble with the connection.

const focusLog = {
  isOn: false,
  at: {}, // the game and the step on the screen

  /** The browser keeps each event until the server has it, so that a reload loses none. */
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
    // A refusal here would come to the game's own next request too, which shows it.
    if (entry) await request("event", entry).catch(() => {});
    localStorage.removeItem(key);
  },

  prefix: () => `gridnoise-event:${token}:`,
};

for (const type of ["blur", "focus"]) addEventListener(type, () => focusLog.add(type));
document.addEventListener("visibilitychange", () => focusLog.add(document.visibilityState));
