// The quiz and the questionnaires.

const tick = (properties, text) => make("label", { className: "tick" }, make("input", properties), text);

function fieldsOf({ type, options, min, required, question: ariaLabel }, name) {
  if (type === "choice") return options.map((value) => tick({ type: "radio", name, value, required }, value));
  // A field of type "number" drops a decimal comma, and a phone's decimal keys have no minus sign.
  const inputMode = min < 0 ? "text" : "decimal";
  if (type === "number") return [make("input", { name, inputMode, enterKeyHint: "next", autocomplete: "off", required, ariaLabel })];
  return [make("textarea", { name, required, ariaLabel })]; // maxLength would cut pasted text short
}

/** Return the answer in a question's field, and a message if something is wrong with it. */
function readAnswer({ type, min, max }, text, maxText) {
  if (!text?.trim()) return [null];
  const { length } = [...text];
  if (length > maxText && type !== "choice") return [text, `This has ${length} characters, and ${maxText} is the most.`];
  if (type !== "number") return [text];
  const { value, fault } = typedNumber(text);
  return [value, fault || (value < min && `Enter ${min} or more.`) || (value > max && `Enter ${max} or less.`)];
}

/** Return a form's answers by name. If any is faulty, show each fault at its question and return null. */
function readForm({ questions, max_text: maxText }) {
  const given = new FormData($("answers"));
  const read = questions.map((question, number) => readAnswer(question, given.get(`q${number}`), maxText));
  $("questions").querySelectorAll(".fault").forEach((line, number) => { line.textContent = read[number][1] || ""; });
  const first = read.findIndex(([, fault]) => fault);
  if (first < 0) return Object.fromEntries(questions.map(({ name }, number) => [name, read[number][0]]));
  $("answers").elements[`q${first}`].focus();
  return null;
}

function drawForm(state) {
  say("form-title", state.title);
  sayHtml("form-text", state.text);
  sayHtml("form-instructions", state.instructions_html ?? "");
  $("form-help").hidden = !state.instructions_html;
  $("form-help").open = state.attempt === 1;
  const left = state.attempts - state.attempt + 1;
  say("attempts", state.attempts === null ? "" : sentences([
    state.attempt > 1 && "Not all answers were right.",
    `You have ${counted(left, state.attempt > 1 ? "more attempt" : "attempt")} to get them all right. Otherwise the study ends.`,
  ]));
  say("form-error", "");
  $("questions").disabled = false;
  $("questions").replaceChildren(...state.questions.map((question, number) => make(
    "fieldset",
    {},
    make("legend", {}, question.question, question.required ? "" : " (optional)"),
    make("p", { className: "error" }, question.wrong ? `Your answer was not right. ${question.hint}` : ""),
    ...fieldsOf(question, `q${number}`),
    make("p", { className: "error fault", role: "alert" }),
  )));
  showSection("form");
  scrollToTop();
}

/**
 * Save a form's entries until the tab is closed, to survive a reload. Return a function that forgets them.
 */
function keepDraft({ form, attempt }) {
  const key = `gridnoise-draft:${token}:${attempt}:${form}`;
  const { elements } = $("answers");
  for (const [name, value] of JSON.parse(sessionStorage.getItem(key)) ?? []) elements[name].value = value;
  $("answers").oninput = () => sessionStorage.setItem(key, JSON.stringify([...new FormData($("answers"))]));
  return () => sessionStorage.removeItem(key);
}

async function fillIn(state) {
  focusLog.at = {};
  drawForm(state);
  const forgetDraft = keepDraft(state);
  // The wait keeps a double click from handing in a form whose questions are all optional.
  await sleep(SETTLE_MS);
  for (;;) {
    $("hand-in").disabled = false;
    nowAwaiting(`${state.form}:${state.attempt}`);
    await once($("answers"), "submit");
    const answers = readForm(state);
    if (!answers) continue;
    $("hand-in").disabled = $("questions").disabled = true; // a later change would not be stored
    nowAwaiting(null);
    try {
      const after = await handIn("answers", { form: state.form, attempt: state.attempt, answers });
      forgetDraft();
      return after;
    } catch (error) {
      if (error.status !== 422) throw error;
      say("form-error", error.message);
      $("questions").disabled = false;
    }
  }
}

$("hand-in").disabled = true;
$("answers").addEventListener("submit", (event) => event.preventDefault());
// Enter in a field goes to the next question. By default the browser would hand in the whole form.
$("questions").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing || !event.target.matches("input")) return;
  event.preventDefault();
  const next = event.target.closest("fieldset").nextElementSibling;
  (next?.querySelector(":checked") ?? next?.querySelector("input, textarea") ?? $("hand-in")).focus();
});
