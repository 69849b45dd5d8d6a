// Reading the participant's link, and finding the token that this browser keeps for it.

const query = new URLSearchParams(location.search);

function readLink(study) {
  return {
    participant_id: study.id_parameters.map((name) => query.get(name)?.trim()).find(Boolean) ?? null,
    scripted: navigator.webdriver === true,
    parameters: Object.fromEntries(query),
  };
}

/** Put the letters A to Z of an id in lower case, as the database does when it compares ids. */
const folded = (id) => id.normalize("NFC").replace(/[A-Z]/g, (letter) => letter.toLowerCase());

/**
 * Return the tokens that this browser has stored for an id, or a new one if it has none. There can be
 * several, because earlier releases stored one for each spelling of an id.
 */
function tokensFor(study, id) {
  // Links with no id can still be different people's, so each has a token of its own.
  const others = id === null && String(query) ? `?${query}` : "";
  const prefix = `gridnoise${others}:${study.key}:`;
  const name = prefix + folded(id ?? "");
  try {
    const names = Object.keys(localStorage).filter((key) => key.startsWith(prefix));
    const known = names.filter((key) => prefix + folded(key.slice(prefix.length)) === name).sort();
    if (known.length) return known.map((key) => localStorage.getItem(key));
    const bytes = crypto.getRandomValues(new Uint8Array(16));
    localStorage.setItem(name, Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join(""));
    return [localStorage.getItem(name)];
  } catch {
    throw new Error("This page must save your place in the browser. Allow site data, and reload.");
  }
}

/** Set the token, and ask the server whether the link has joined, may join, or is a preview. */
async function checkLink(study, link) {
  let refusal;
  for (token of tokensFor(study, link.participant_id)) {
    try {
      return await call("check", link);
    } catch (error) {
      refusal = error;
    }
  }
  throw refusal;
}
