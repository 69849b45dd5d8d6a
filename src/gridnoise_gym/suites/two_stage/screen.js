const markup = `
  <div id="room">
    <h2 id="room-name"></h2>
    <div class="options"><button id="left"></button><button id="right"></button></div>
    <p id="payout" aria-live="polite"></p>
  </div>`;

addScreen("choice", markup, {
  rooms: [
    ["Blue room", "circle", "triangle"],
    ["Orange room", "square", "star"],
    ["Green room", "diamond", "cross"],
  ],
  clickedAt: 0,

  terms: () => (mayTap() ? "Tap a symbol to choose it." : "Choose with the left and right arrow keys, or click a symbol."),

  draw({ view, over }) {
    if (over && $("room").dataset.stage) return; // the last choice stays in sight
    const [name, ...symbols] = this.rooms[view.stage];
    $("room").dataset.stage = view.stage;
    say("room-name", name);
    say("payout", "");
    say("count", `Trial ${Math.min(view.trials_done + 1, view.trials)} of ${view.trials}`);
    const actions = { left: view.left, right: 1 - view.left };
    for (const [side, action] of Object.entries(actions)) {
      Object.assign($(side), { className: "", ariaLabel: symbols[action] });
      $(side).dataset.symbol = symbols[action];
      // The second click of a slow double click could otherwise count as a choice in the next room.
      $(side).onclick = ({ detail, timeStamp }) => {
        if (detail < 2 || timeStamp - this.clickedAt > 500) input.press(action, timeStamp);
        this.clickedAt = timeStamp;
      };
    }
    input.keys = new Map([["ArrowLeft", actions.left], ["ArrowRight", actions.right]]);
  },

  // A key that was pressed before the room was shown does not count as a choice in it.
  answer: () => input.next(),

  chosen({ view }, press) {
    for (const [side, action] of [["left", view.left], ["right", 1 - view.left]]) {
      $(side).className = press?.action === action ? "chosen" : "passed-over";
    }
    if (!press) say("payout", "Too slow");
  },

  async feedback(before, after, press) {
    if (!press) return sleep(1200);
    if (before.view.stage === 0) return sleep(300);
    say("payout", after.reward ? `${after.reward > 0 ? "+" : ""}${points(after.reward)}` : "No points");
    say("score", beside(after.score, after.pass_mark));
    return sleep(900);
  },
});
