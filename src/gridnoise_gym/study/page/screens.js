// A screen has draw(state), and answer(state), which waits for an action and its time. It may also have
// terms(state), which describes its controls; chosen(state, press), which is called as the answer is sent;
// and feedback(before, after, press). After a missed deadline, press is null. If the player was interrupted,
// a state or its feedback is shown again. If the page was reloaded meanwhile, press has only the action, in
// the form in which the env got it.

const screens = {};

/** Register a screen and add its markup to the page. The scripts of a study's own screens call this. */
function addScreen(kind, markup, screen) {
  $("board").after(make("div", { id: kind, hidden: true, innerHTML: markup }));
  screens[kind] = screen;
}
