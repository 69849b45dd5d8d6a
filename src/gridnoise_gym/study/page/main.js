// The course of a study.

async function main() {
  const study = await call("study");
  document.title = study.title;
  say("title", study.title);
  say("offline", study.is_stored
    ? "The connection is lost. Your game is saved, and goes on when it is back."
    : "The connection is lost. Free play stores nothing, so it ends with the server.");
  sayHtml("contact", study.html.contact);

  const link = readLink(study);
  const { preview, joined } = await checkLink(study, link);
  if (preview) return showWelcome(study, true);
  const asksConsent = study.consent !== null;
  if (asksConsent && !joined) await consent(study);
  let state = joined ? null : await call("join", link);
  if (asksConsent) offerMenu(study); // even a game that cannot go on can be withdrawn
  state ??= await call("state");
  focusLog.isOn = study.log_focus;
  focusLog.add("load");

  while (state.screen !== "done") state = await (state.screen === "form" ? fillIn(state) : playOn(state));
  return showEnding(study, state);
}

main().catch((error) => {
  say("reason", error.message);
  showSection("failure");
});
