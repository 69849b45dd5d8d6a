// The server.

class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

let token = "";

/** Repeats a request until it is answered. The server counts it once. */
async function request(route, body, onFailure) {
  for (;;) {
    try {
      const response = await fetch(`api/${route}`, {
        method: body ? "POST" : "GET",
        headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
        body: body && JSON.stringify(body),
        signal: AbortSignal.timeout(10000),
        keepalive: route === "event", // it may be the page's last
      });
      if (response.status !== 429 && response.status < 500) {
        if (response.ok) return await response.json();
        const { error } = await response.json().catch(() => ({}));
        throw new Refusal(response.status, error ?? "The server refused the request.");
      }
    } catch (error) {
      if (error instanceof Refusal) throw error;
    }
    onFailure?.();
    await sleep(500);
  }
}

const LATE_MS = 1000; // from here on, a player may well think that their entry was lost
const SLOW_MS = 2000; // and from here on, they may have looked away

const connection = {
  lostWords: "The connection is lost. This page goes on when it is back.",
  wasLate: false, // of the last answer
  waiting: 0, // requests that are late or have failed
};

/** A request that the participant waits for. If it takes long, the page says so and its clocks stop. */
async function call(route, body) {
  let isLate = false;
  let trouble = null;
  const warn = (words) => {
    if (!isLate) connection.waiting += 1;
    isLate = true;
    say("offline", words);
    $("offline").hidden = false;
  };
  const note = (event) => {
    if (trouble !== event) focusLog.add(event);
    trouble = event;
  };
  const timers = [
    setTimeout(() => warn("The connection is slow. Please wait, and do not enter anything again."), LATE_MS),
    setTimeout(() => note("slow"), SLOW_MS),
  ];
  try {
    return await request(route, body, () => {
      timers.forEach(clearTimeout);
      warn(connection.lostWords);
      note("offline");
    });
  } finally {
    timers.forEach(clearTimeout);
    connection.wasLate = isLate;
    if (isLate) connection.waiting -= 1;
    $("offline").hidden = !connection.waiting;
    if (trouble) {
      note("online");
      interrupt("The connection was slow or lost, so the game has waited for you.");
    }
  }
}

/** Sends a step or a form, and tells the participant if another tab was first. */
async function handIn(route, body) {
  say("notice", "");
  const after = await call(route, body);
  if (after.dropped) {
    const words = "You have gone on in another tab or window, so your last entry here was not stored.";
    say("notice", `${words} This page is now up to date.`);
    input.clear(); // what was pressed here was for another state
    interrupt(words);
  }
  return after;
}
