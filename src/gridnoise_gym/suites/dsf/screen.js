const markup = `
  <div class="vessel"><div id="water"></div><div id="scale"></div><div id="goal-line"><span id="goal"></span></div></div>
  <form id="flows">
    <dl>
      <dt>Level now</dt><dd id="level"></dd>
      <dt>Flowed in by itself</dt><dd id="inflow"></dd>
      <dt>Your flow that took effect</dt><dd id="flow"></dd>
      <dt>Points for the last step</dt><dd id="earned"></dd>
    </dl>
    <label>Add <input id="add" inputmode="decimal" autocomplete="off"></label>
    <label>Remove <input id="remove" inputmode="decimal" autocomplete="off"></label>
    <button id="submit" class="primary">Next step</button>
    <p id="flow-error" class="error" aria-live="polite"></p>
  </form>`;

// This is the id of the field that should have the cursor.
let field = "add";
let maxFlow = 0;

/**
 * Choose round numbers for the tank's scale. It runs from 0 to 20, and grows to fit the level and the goal.
 */
function ticksFor({ level, goal }) {
  const [low, high] = [Math.min(0, goal - 4, level - 1), Math.max(20, goal + 4, level + 1)];
  const power = 10 ** Math.floor(Math.log10((high - low) / 5));
  const gap = [1, 2, 5, 10].map((factor) => factor * power).find((each) => (high - low) / each <= 6);
  const [first, last] = [Math.floor(low / gap), Math.ceil(high / gap)];
  return Array.from({ length: last - first + 1 }, (_, k) => (first + k) * gap);
}

function drawTank(view) {
  const ticks = ticksFor(view);
  const height = (value) => `${(100 * (value - ticks[0])) / (ticks.at(-1) - ticks[0])}%`;
  $("scale").replaceChildren(...ticks.map((value) => {
    const label = value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 8 });
    const mark = make("div", {}, make("span", {}, label));
    mark.style.bottom = height(value);
    return mark;
  }));
  $("water").style.height = height(view.level);
  $("goal-line").style.bottom = height(view.goal);
}

/** Return the net flow that the player has typed, or a message that says what is wrong with the entry. */
function readFlow() {
  const texts = ["add", "remove"].map((id) => $(id).value.trim());
  const [add, remove] = texts.map((text) => typedNumber(text || "0"));
  const [addsLess, removesLess] = texts.map((text) => /^[-−–]/.test(text));
  if (addsLess) return "To take water out, enter the amount under Remove, with no minus sign.";
  if (removesLess) return "Leave out the minus sign: what you enter under Remove is taken out.";
  // The second click of a double click finds the fields empty, and must not count as a step.
  if (!texts.some(Boolean)) return "Enter an amount, or 0 to do nothing.";
  if (add.fault || remove.fault) return add.fault || remove.fault;
  const flow = add.value - remove.value;
  return Math.abs(flow) > maxFlow ? `You can add or remove at most ${maxFlow} in a step.` : flow;
}

addScreen("tank", markup, {
  terms: () => `Enter how much to add or to remove, or 0 to do nothing. Then ${mayTap() ? "tap Next step" : "press Enter"}.`,

  // Drawing leaves the fields alone, because the player may already be typing the next step's amount.
  draw({ view, step, over, reward }) {
    drawTank(view);
    say("submit", "Next step");
    say("goal", `Goal ${view.goal}`);
    say("level", fixed(view.level, 2));
    const last = { inflow: view.inflow, flow: view.flow, earned: reward };
    for (const [id, value] of Object.entries(last)) say(id, step ? fixed(value, 2) : "–");
    say("count", `Step ${Math.min(step + 1, view.steps)} of ${view.steps}`);
    for (const control of $("flows").elements) control.disabled = over;
    if (over) {
      $("flows").reset();
      say("flow-error", "");
    }
    maxFlow = view.max_flow;
    input.keys = new Map();
  },

  answer({ step }) {
    if (step || !mayTap()) $(field).focus({ preventScroll: true }); // a phone's keyboard would hide the tank
    return input.oldest();
  },

  // The fields are empty by now, so the button shows that the entry was taken.
  chosen(state, { action: flow }) {
    say("submit", `Sending: ${flow < 0 ? "remove" : "add"} ${Number(Math.abs(flow).toPrecision(12))} …`);
  },
});

for (const id of ["add", "remove"]) {
  $(id).onfocus = () => { field = id; };
  $(id).oninput = () => say("flow-error", "");
}
$("submit").onmousedown = (event) => event.preventDefault(); // the cursor stays in its field
$("flows").onsubmit = (event) => {
  event.preventDefault();
  const flow = readFlow();
  say("flow-error", typeof flow === "string" ? flow : "");
  if (typeof flow === "number") {
    $("flows").reset();
    input.press(flow, event.timeStamp);
  }
  $(field).focus({ preventScroll: true });
};
