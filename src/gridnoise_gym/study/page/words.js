// What the page says about the course of a study.

const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const sentences = (parts, between = " ") => parts.filter(Boolean).join(between);

/** Format a score with as many digits as it takes to show on which side of the pass mark it lies. */
function beside(value, mark) {
  let text = points(value);
  for (let digits = 2; mark !== null && Number(text) >= mark !== value >= mark; digits++) {
    text = fixed(value, digits);
  }
  return text;
}

function blockName({ stage, block_count: [block, blocks], game_count: [, games] }) {
  if (stage === "practice") return blocks > 1 ? `Practice ${block} of ${blocks}` : "Practice";
  return blocks > 1 ? `Part ${block} of ${blocks}` : games ? `Main game${games > 1 ? "s" : ""}` : "";
}

function timeLeft({ seconds_left: seconds }) {
  if (seconds === null) return "";
  return seconds ? `${Math.ceil(seconds / 60)} min left` : "Time is up after this game";
}

function progressWords(state) {
  const [game, games] = state.game_count;
  const count = games === null ? `Game ${game}` : games > 1 && `Game ${game} of ${games}`;
  return sentences([blockName(state), count, !state.over && timeLeft(state)], " · ");
}

function announcement(state) {
  const games = state.game_count[1];
  const isFirstReal = state.follows_practice && state.block_count[0] === 1;
  return sentences([
    state.stage === "practice" && "This is practice, and its points do not count towards your result.",
    isFirstReal && "The practice is over. The real games begin now, and your points count.",
    games > 1 && `This part has ${counted(games, "game")}.`,
    state.seconds_left && `You have ${timeLeft(state)} for all the real games.`,
  ]);
}

/** Return what a player must know besides the instructions: the controls, any deadline and pass mark. */
function terms(state) {
  const { pass_mark: mark, game_count: [, games] } = state;
  return sentences([
    screens[state.screen].terms?.(state),
    state.deadline && `You have ${counted(state.deadline, "second")} for each choice. If you are too slow, that trial earns nothing. A pause stops the clock.`,
    state.notice,
    mark !== null && `To pass this practice, you need ${games > 1 ? "an average" : "a"} score of ${mark} or more.`,
  ], "\n\n");
}

function verdict({ mean_score: mean, pass_mark: mark }, games) {
  const what = games > 1 ? `average over the ${games} games` : "score";
  return `Your ${what} is ${beside(mean, mark)}, and the pass mark is ${mark}.`;
}

function resultWords(state) {
  const { pass_mark: mark, passed, game_count: [game, games] } = state;
  const isJudged = mark !== null && passed !== null;
  return sentences([
    state.result,
    !(isJudged && games === 1) && `You scored ${beside(state.score, mark)}.`,
    isJudged && verdict(state, games),
    isJudged && (passed ? "You passed this practice." : "You did not pass this practice."),
    mark !== null && !isJudged && game > 1 && `Your average so far is ${beside(state.mean_score, mark)}.`,
  ]);
}
