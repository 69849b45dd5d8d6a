// The screen of the games that are played with keys on a picture.

const PAD = { "↑": "up", "←": "left", Space: "stay", "→": "right", "↓": "down" };
const padLabel = (label) => (label === "Space" && mayTap() ? "Stay" : label);

screens.board = {
  sprites: new Map(),
  controls: "",
  last: 0,
  turn: null, // a key press that is held back until its way is open
  due: 0,

  terms({ pace, view, legal }) {
    const labels = view.controls.map(([label]) => padLabel(label)).join(" ");
    const device = mayTap() ? `Tap the buttons ${labels}.` : `Press the keys ${labels}, or click their buttons.`;
    if (!pace) return `${device} The game waits for each of your moves.`;
    const walks = view.idle === null;
    return [
      `${device} The game runs by itself.`,
      walks && "You keep your direction until you choose another.",
      walks && legal && "A turn that you choose early waits until the way is open.",
    ].filter(Boolean).join(" ");
  },

  async draw({ view, step, step_limit }) {
    await Promise.all(Object.entries(view.sprites).map(async ([name, url]) => {
      if (this.sprites.has(name)) return;
      const image = Object.assign(new Image(), { src: url });
      await image.decode();
      this.sprites.set(name, image);
    }));
    const { rows, columns, sprite_size: size } = view;
    const scale = Math.min(1, 2048 / Math.max(columns * size[0], rows * size[1]));
    const [width, height] = size.map((side) => Math.floor(side * scale));
    const pen = Object.assign($("canvas"), { width: columns * width, height: rows * height }).getContext("2d");
    pen.fillStyle = `rgb(${view.background})`;
    pen.fillRect(0, 0, columns * width, rows * height);
    for (const [name, cells] of view.stamps) {
      for (const cell of cells) {
        const [x, y] = [(cell % columns) * width, Math.floor(cell / columns) * height];
        pen.drawImage(this.sprites.get(name), x, y, width, height);
      }
    }
    this.layOut(view.controls);
    $("sideways").hidden = columns < Math.max(16, 1.5 * rows);
    const counters = view.counters ?? []; // with those, a short form fits a phone's line
    const limit = !step_limit ? "" : counters.length ? `/${step_limit}` : ` of at most ${step_limit}`;
    say("count", [...counters, `Step ${step}${limit}`].join(" · "));
  },

  layOut(controls) {
    input.keys = new Map(controls.flatMap(([, keys], action) => keys.map((key) => [key, action])));
    if (this.controls === JSON.stringify(controls)) return;
    this.controls = JSON.stringify(controls);
    const areas = controls.map(([label]) => PAD[label]);
    $("controls").className = !areas.every(Boolean) ? "" : areas.includes("stay") ? "pad" : "pad walk";
    $("controls").replaceChildren(...controls.map(([label], action) => {
      const button = make("button", { tabIndex: -1 }, padLabel(label));
      button.style.gridArea = areas[action] ?? "";
      button.onpointerdown = (event) => {
        event.preventDefault(); // if the button had the focus, it would take Enter and Space
        input.held.set("pointer", action);
        input.press(action, event.timeStamp);
      };
      return button;
    }));
  },

  async answer({ pace, step, view, legal }) {
    if (!pace) return input.oldest();
    let press;
    if (step > 0 && !input.interrupted) {
      await sleep(this.due - performance.now());
      press = input.take();
    }
    if (step === 0 || input.interrupted || document.hidden) {
      const how = mayTap() ? "Tap one of the buttons" : "Press one of the keys";
      say("hint", step ? `Paused. ${how} to go on.` : `${how} to start.`);
      press = await input.next();
      say("hint", "");
      input.interrupted = false;
      this.turn = null;
      this.due = performance.now();
    }
    if (legal && view.idle === null && step > 0) press = this.atJunction(press, legal);
    // Timers run late, so keep to the schedule; but never hurry to make up for a slow answer.
    const period = 1000 / pace;
    this.due = Math.max(this.due, performance.now() - period / 10) + period;
    const held = [...input.held.values()].filter((action) => !legal || legal[action]).at(-1);
    this.last = press?.action ?? (this.turn ? this.last : held ?? view.idle ?? this.last);
    return { action: this.last, time: press?.time };
  },

  /** Hold back a turn into a wall for as long as the way ahead is open, and return the press to play now. */
  atJunction(press, legal) {
    const wanted = press ?? this.turn;
    this.turn = wanted && !legal[wanted.action] && legal[this.last] ? wanted : null;
    return this.turn ? null : wanted;
  },
};
