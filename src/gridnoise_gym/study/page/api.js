// Requests to the server, and what the page does when they are slow or fail.

class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

let token = "";

/** Send a request to the server, and repeat it until it is answered. The server acts on it only once. */
async function request(route, body, onFailure) {
  for (;;) {
    try {
      const response = await fetch(`api/${route}`, {
        method: body ? "POST" : "GET",
        headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
        body: body && JSON.stringify(body),
        signal: AbortSignal.timeout(10000),
        keepalive: route === "event", // the page may be closing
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

const LATE_MS = 1000; // after this long, a player may think that their entry was lost
const SLOW_MS = 2000; // after this long, a player may have looked away

const connection = {
  lostWords: "The connection is lost. This page goes on when it is back.",
  wasLate: false, // whether the last answer was late
  waiting: 0, // the number of requests that are late or have failed
};

/** Send a request that the participant waits for. If it takes long, say so and stop the game's clocks. */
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

/** Send a step or a form to the server, and tell the participant if another tab had already sent one. */
async function handIn(route, body) {
  say("notice", "");
  const after = await call(route, body);
  if (after.dropped) {
    const words = "You have gone on in another tab or window, so your last entry here was not stored.";
    say("notice", `${words} This page is now up to date.`);
    input.clear(); // the waiting presses were meant for a state that has passed
    interrupt(words);
  }
  return after;
}
