// One state of a game: announcing it, drawing it, and sending the answer.

const MISSES_BEFORE_PAUSE = 3;
let shownGame = null;
let misses = 0; // trials missed in a row

function showRules(state) {
  sayHtml("instructions", state.instructions_html);
  say("terms", terms(state));
  for (const id of ["briefing-rules", "paused-rules"]) {
    sayHtml(id, state.instructions_html);
    $(id).append(make("p", { className: "text" }, terms(state)));
  }
}

/** Show the instructions and wait for a click: before a block, and where a reload would start a deadline. */
async function brief(state) {
  const isFreePlay = state.game_count[1] === null;
  const opensBlock = state.game_count[0] === 1 && state.step === 0;
  if (state.over || !(opensBlock || state.deadline) || (isFreePlay && !isCompact() && !state.deadline)) return;
  say("briefing-heading", blockName(state));
  say("announcement", opensBlock ? announcement(state) : "");
  say("start", state.step ? "Go on" : "Start");
  showSection("briefing");
  await deliberateClick("start", `${state.game}:briefing`);
  input.interrupted = false;
}

/** Pause if the player is away or has been interrupted, so that no deadline runs without them. */
async function waitForPlayer(reason = "") {
  if (!reason && !input.interrupted && !openedDialog() && document.hasFocus()) return;
  await pause(reason || input.reason);
  input.interrupted = false;
}

/** Wait for the player's press. Return null if the deadline passes, or undefined if its clock is stopped. */
async function answerInTime(state, shownAt) {
  const answer = screens[state.screen].answer(state);
  if (!state.deadline) return answer;
  if (input.interrupted) return undefined;
  const over = new AbortController();
  const stopped = new Promise((resolve) => addEventListener("interruption", () => resolve(), { signal: over.signal }));
  const press = await Promise.race([answer, stopped, sleep(1000 * state.deadline).then(() => null)]);
  over.abort();
  return press && press.time - shownAt > 1000 * state.deadline ? null : press;
}

/** Show the outcome of a step. It is brief, so repeat it if the player was interrupted meanwhile. */
async function showFeedback(screen, before, after, press) {
  do {
    if (input.interrupted) await waitForPlayer();
    await screen.feedback(before, after, press);
  } while (input.interrupted);
  localStorage.setItem(seenKey(), placeOf(after));
}

const seenKey = () => `gridnoise-seen:${token}`;
const placeOf = ({ game, step }) => `${game}:${step}`;

/** Show the outcome of the last stored step, if the page was closed before the player could see it. */
async function showUnseenOutcome() {
  if (!Object.values(screens).some((screen) => screen.feedback)) return;
  // A failure is ignored here, because it must not keep anyone from their completion code.
  const { before, after, action } = await call("last").catch(() => ({}));
  const screen = screens[after?.screen];
  if (!screen?.feedback || localStorage.getItem(seenKey()) === placeOf(after)) return;
  focusLog.at = { game: before.game, step: before.step };
  showRules(before);
  await drawState(before);
  screen.chosen?.(before, { action });
  interrupt("Your last choice was stored. When you go on, you will see what came of it.");
  await showFeedback(screen, before, after, { action });
}

async function drawState(state) {
  await screens[state.screen].draw(state);
  say("progress", progressWords(state));
  say("score", beside(state.score, state.pass_mark));
  say("hint", "");
  showOnly(Object.keys(screens), state.screen);
  showSection("play");
  showFocus();
}

async function leave(state) {
  say("hint", resultWords(state));
  $("continue").hidden = false;
  await deliberateClick("continue", `${state.game}:over`);
  const next = await call("next", { game: state.game });
  $("continue").hidden = true;
  return next;
}

async function playOn(state) {
  const screen = screens[state.screen];
  const at = { game: state.game, step: state.step };
  focusLog.at = at;
  if (state.game !== shownGame) {
    showRules(state);
    await brief(state);
    input.clear(); // what was pressed for the last game is not meant for this one
    shownGame = state.game;
    window.focus(); // a frame gets no keys until it has the focus
  }
  if (state.deadline && !state.over) {
    await waitForPlayer(misses >= MISSES_BEFORE_PAUSE && `You missed ${misses} trials in a row.`);
    misses %= MISSES_BEFORE_PAUSE;
  }
  await drawState(state);
  if (state.over) return leave(state);

  const shownAt = performance.now();
  nowAwaiting(`${state.game}:${state.step}`);
  const press = await answerInTime(state, shownAt);
  nowAwaiting(null);
  if (press === undefined) return state; // the step is shown again, with its full time
  if (!state.pace) input.interrupted = false;
  screen.chosen?.(state, press);
  const response_ms = press?.time === undefined ? null : Math.round((press.time - shownAt) * 10) / 10;
  const after = await (press ? handIn("step", { ...at, action: press.action, response_ms }) : handIn("miss", at));
  if (after.dropped) return after;
  if (!press) misses += 1;
  else if (after.starts_trial) misses = 0;
  if (connection.wasLate && !state.pace && input.waiting.length) {
    input.clear(); // the player may have repeated the entry while waiting
    say("notice", "The connection was slow, so only your first entry was played, and none that you made while waiting.");
  }
  if (screen.feedback && after.game === state.game) await showFeedback(screen, state, after, press);
  // If the study's last step had to be sent twice, the answer is the ending and lacks the outcome.
  else if (screen.feedback) await showUnseenOutcome();
  if (after.step !== state.step + 1) input.clear(); // another tab has played on since this step
  return after;
}

/** Warn the player while the game's frame lacks the focus, because it then gets no keys. */
function showFocus() {
  $("unfocused").hidden = !isFramed || document.hasFocus() || matchMedia("(pointer: coarse)").matches;
}
for (const type of ["blur", "focus"]) addEventListener(type, showFocus);
// The pad and the menu do not take the focus themselves, so any click gives it to the window.
addEventListener("pointerdown", () => window.focus());
