// The first screen, on which a visitor reads about the study and gives or refuses consent.

function showWelcome(study, isPreview) {
  sayHtml("consent", study.html.consent);
  sayHtml("overview", study.html.instructions);
  $("overview-heading").hidden = !study.html.instructions;
  $("preview").hidden = !isPreview;
  $("decision").hidden = isPreview;
  showSection("welcome");
}

/**
 * Handle a visitor's refusal to take part, which stores nothing. If their link already has data, from another
 * tab or from before its id was released, offer to withdraw instead.
 */
async function decline(study, link) {
  const { joined, stored } = await call("check", link).catch((error) => {
    if (error.status !== 403) throw error;
    return {}; // the study has filled up, and has nothing of this link
  });
  if (!stored) return showEnding(study, study.declined);
  return askToWithdraw(
    "You agreed to take part earlier, and what you did then is stored. To take it out, you can withdraw.",
    async () => joined || call("join", link),
  );
}

/** Show the consent form, and wait until the participant has ticked every box and begins. */
async function consent(study, link) {
  $("agreements").replaceChildren(...study.agreements.map((text, number) =>
    tick({ type: "checkbox", id: number ? `agree-${number + 1}` : "agree" }, text)));
  $("agreements").onchange = () => {
    $("begin").disabled = Boolean($("agreements").querySelector("input:not(:checked)"));
  };
  $("decline").onclick = async () => {
    $("decision").inert = true;
    await decline(study, link).catch(showFailure);
    $("decision").inert = false;
  };
  $("reconsider").onclick = () => {
    clearTimeout(redirectTimer);
    nowAwaiting(null);
    showSection("welcome");
  };
  showWelcome(study, false);
  await once($("begin"), "click");
  $("begin").disabled = $("decline").disabled = true;
}
