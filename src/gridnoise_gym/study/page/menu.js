// Pausing, rereading the consent, and withdrawing. Each is a dialog that stops the game.

async function openDialog(id) {
  interrupt();
  input.clear();
  focusLog.add("pause");
  $(id).showModal();
  if (isFramed) scrollToTop(); // in a frame, both the dialog and the game are at the top
  await once($(id), "close");
  if (isFramed) scrollToTop();
  focusLog.add("resume");
  // Enter and Space belong to the game again, and not to the button that opened the dialog.
  if (document.activeElement.closest("nav")) document.activeElement.blur();
}

async function dialogsClosed() {
  while (openedDialog()) await once(openedDialog(), "close");
}

/** Pause the game, unless a dialog is already open, and wait for the player to go on. */
async function pause(reason = "") {
  if (!openedDialog()) {
    say("pause-reason", reason);
    openDialog("paused");
  }
  await dialogsClosed();
}

// A click on the menu leaves the cursor where the game has it.
document.querySelector("nav").onmousedown = (event) => event.preventDefault();
$("pause").onclick = () => pause();
addEventListener("keydown", (event) => {
  if (event.code !== "Escape" || $("play").hidden || openedDialog()) return;
  event.preventDefault();
  pause();
});

/** Ask the participant whether to withdraw. If they do, `first` is awaited before the withdrawal is sent. */
function askToWithdraw(words = "", first = async () => {}) {
  say("stop-reason", words);
  $("withdraw").onclick = async (event) => {
    event.preventDefault(); // the dialog stays, and the game stays stopped, until the server has it
    $("stay").disabled = $("withdraw").disabled = true;
    $("stopping").onclose = () => openDialog("stopping"); // Escape cannot take the request back
    say("stop-status", "Sending your withdrawal. It counts once the server has it, so keep this page open.");
    connection.lostWords = "The connection is lost. This page keeps trying.";
    $("stop-status").after($("offline")); // a dialog covers the banner
    try {
      await first();
      await call("withdraw", {});
      location.reload();
    } catch (error) {
      say("stop-status", `You have not withdrawn. ${error.message}`);
      $("banners").append($("offline"));
      $("stopping").onclose = null;
      $("stay").disabled = $("withdraw").disabled = false;
    }
  };
  return openDialog("stopping");
}

/** Set up the menu of free play, which has no consent or withdrawal but lets the player start a new game. */
function offerRestart() {
  for (const id of ["preview", "agreed", "stopping"]) $(id).remove();
  $("restart").onclick = async () => {
    $("restart").disabled = true;
    interrupt();
    await call("next", { game: focusLog.at.game }).then(() => location.reload(), showFailure);
  };
  $("restart").hidden = false;
}

/** Show the menu with which a participant who has agreed can reread the consent or withdraw. */
function offerMenu(study) {
  sayHtml("agreed-text", study.html.consent);
  $("agreed-boxes").replaceChildren(...study.agreements.map((text) => make("li", {}, text)));
  $("reread").onclick = () => openDialog("agreed");
  $("stop").onclick = () => askToWithdraw();
  $("reread").hidden = $("stop").hidden = false;
}
