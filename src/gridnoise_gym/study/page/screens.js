// A screen has draw(state), and answer(state), which waits for an action and its time. It may have
// terms(state), which gives words about its controls; chosen(state, press), which is called as the
// answer is sent; and feedback(before, after, press). After a missed deadline, press is null.
// A state, or its feedback, is shown again if the player was interrupted. If that took a new
// page, press has only the action, as the env got it.

const screens = {};

/** For the scripts of a study's screens, which the server puts after this one. */
function addScreen(kind, markup, screen) {
  $("board").after(make("div", { id: kind, hidden: true, innerHTML: markup }));
  screens[kind] = screen;
}
