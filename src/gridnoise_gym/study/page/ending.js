// The last screen, and the way back to the recruiter.

let redirectTimer;

/**
 * Prepare the form that submits the code to MTurk, and return whether this link has such a form. The address
 * in the link is trusted only if the study lists it.
 */
function offerTurkSubmit(study, code) {
  const site = query.get("turkSubmitTo")?.replace(/\/+$/, "");
  if (!code || !query.get("assignmentId") || !study.turk_submit_to.includes(site)) return false;
  $("turk").action = `${site}/mturk/externalSubmit`;
  const fields = Object.entries({ assignmentId: query.get("assignmentId"), completion_code: code });
  for (const old of $("turk").querySelectorAll("input")) old.remove();
  $("turk").append(...fields.map(([name, value]) => make("input", { type: "hidden", name, value })));
  return true;
}

// The button is disabled so that a double click posts the form once. It is enabled again if the browser's
// Back button brings the page back.
$("turk").onsubmit = () => { $("turk-submit").disabled = true; };
addEventListener("pageshow", () => { $("turk-submit").disabled = false; });

/** Redirect to an address after some seconds. If a dialog is open by then, start again once it closes. */
function leaveAfter(seconds, address) {
  redirectTimer = setTimeout(async () => {
    if (!openedDialog()) return location.assign(address);
    nowAwaiting(null);
    await dialogsClosed();
    nowAwaiting("done");
    return leaveAfter(seconds, address);
  }, 1000 * seconds);
}

function showFailure(error) {
  say("reason", error.message);
  showSection("failure");
}

function showEnding(study, { status, completion_code: code, ending }) {
  focusLog.isOn = false;
  const mayWithdraw = !$("stop").hidden && status !== "withdrawn";
  $("stop").hidden = !mayWithdraw;
  if (mayWithdraw) say("stop-code", "You keep your code."); // someone who declines may yet take part
  sayHtml("ending", ending.text);
  say("verdicts", (ending.practice ?? []).map((each) => verdict(each, each.games)).join("\n"));
  say("data", sentences([ending.data, mayWithdraw && "To take your data out, choose Withdraw at the top of this page."]));
  sayHtml("debrief", ending.debrief);
  say("code", code ?? "");

  const submits = offerTurkSubmit(study, code);
  const { redirect, redirect_after: seconds } = ending;
  $("turk-submit").hidden = !submits;
  $("redirect").hidden = submits || !redirect;
  $("redirect").href = redirect ?? "";
  $("reconsider").hidden = status !== "declined";
  const hasButton = submits || redirect;
  say("code-words", !code ? "There is no completion code." : hasButton
    ? "Use the button below to finish. If you are asked for a code, it is:"
    : "Copy this code before you close the page, and enter it where you found the study:");
  const leaves = !$("redirect").hidden && seconds !== null;
  say("leaving", leaves ? `This page takes you back by itself after ${counted(seconds, "second")}.` : "");
  if (leaves) leaveAfter(seconds, redirect);
  showSection("done");
  nowAwaiting("done");
}
