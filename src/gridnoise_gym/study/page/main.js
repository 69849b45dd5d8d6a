// The page's main loop, which leads a participant from the consent to the ending.

async function main() {
  const study = await call("study");
  document.title = study.title;
  say("title", study.title);
  sayHtml("contact", study.html.contact);

  const link = readLink(study);
  const { preview, joined } = await checkLink(study, link);
  if (preview) return showWelcome(study, true);
  const asksConsent = study.consent !== null;
  if (asksConsent && !joined) await consent(study, link);
  let state = joined ? null : await call("join", link);
  if (asksConsent) offerMenu(study); // even a game that cannot go on can be withdrawn
  state ??= await call("state");
  if (!asksConsent) offerRestart();
  connection.lostWords = study.is_stored
    ? "The connection is lost. Your game is saved, and goes on when it is back."
    : "The connection is lost. Free play stores nothing, so it ends with the server.";
  focusLog.isOn = study.log_focus;
  focusLog.sendKept();
  focusLog.add("load");
  await showUnseenOutcome();

  while (state.screen !== "done") state = await (state.screen === "form" ? fillIn(state) : playOn(state));
  await call("check", link); // another tab may have moved the code to another assignment
  return showEnding(study, state);
}

main().catch(showFailure);
