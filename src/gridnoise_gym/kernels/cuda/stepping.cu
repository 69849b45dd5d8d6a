// The vector env, with a thread for each env.

INLINE void restart(const Table& table, const Envs& envs, i64 i) {
  Stream stream{envs.counters[i]};
  envs.states[i] = start_episode(table, stream);
  envs.counters[i] = stream.counter;
  envs.ages[i] = 0;
  envs.ended[i] = false;
}

INLINE void mark_reported(const View& view, i64 i, bool reported) {
  for (i64 key = 0; key < view.n_keys; ++key) view.reported[key * view.size + i] = reported;
}

INLINE void show(const Table& table, const View& view, i64 i, const Outcome& outcome, bool won) {
  const i64 state = view.indices[i] = outcome.state;
  view.jumped[i] = outcome.jumped;
  view.slipped[i] = outcome.slipped;
  view.won[i] = won;
  mark_reported(view, i, true);
  for (i64 action = 0; action < N_ACTIONS; ++action) {
    view.masks[i * N_ACTIONS + action] = table.masks[state * N_ACTIONS + action];
  }
}

// Fill in the view of an env that this call does not report on. Its infos are zeros.
INLINE void show_without_info(const View& view, i64 i, i64 state) {
  view.indices[i] = state;
  view.jumped[i] = view.slipped[i] = view.won[i] = false;
  mark_reported(view, i, false);
  for (i64 action = 0; action < N_ACTIONS; ++action) view.masks[i * N_ACTIONS + action] = 0;
}

KERNEL reset_episodes(const Reset job) {
  const i64 i = thread_number();
  if (i >= job.envs.size) return;
  if (job.which[i]) {
    restart(job.table, job.envs, i);
    show(job.table, job.view, i, Outcome{job.envs.states[i], 0.0, false}, false);
  } else {
    show_without_info(job.view, i, job.envs.states[i]);
  }
}

// Check the actions before `step_episodes`, which does nothing at all if this finds a fault.
KERNEL check_step(const Step job) {
  const i64 i = thread_number();
  if (i >= job.envs.size) return;
  if (job.actions[i] < 0 || job.actions[i] >= N_ACTIONS) job.verdict->bad_action = 1;
  if (!job.autoreset && job.envs.ended[i]) job.verdict->needs_reset = 1;
}

// Step every env, or restart it if it has ended.
KERNEL step_episodes(const Step job) {
  const i64 i = thread_number();
  const Table& table = job.table;
  const Envs& envs = job.envs;
  if (i >= envs.size || job.verdict->bad_action || job.verdict->needs_reset) return;

  Stream stream{envs.counters[i]};
  const bool restarts = envs.ended[i];
  const Outcome outcome =
      restarts ? Outcome{start_episode(table, stream), 0.0, false}
               : noisy_step(table, envs.states[i], job.actions[i], envs.contexts[i], stream);
  const i64 age = restarts ? 0 : envs.ages[i] + 1;
  const bool terminated = has_ended(table, outcome.state), truncated = age >= envs.time_limit;

  envs.states[i] = outcome.state;
  envs.counters[i] = stream.counter;
  envs.ages[i] = age;
  envs.ended[i] = terminated || truncated;
  job.rewards[i] = outcome.reward;
  job.terminated[i] = terminated;
  job.truncated[i] = truncated;
  show(table, job.view, i, outcome, table.statuses[outcome.state] == WON);
  if ((terminated || truncated) && !job.verdict->some_ended) job.verdict->some_ended = 1;
}

// For same-step autoreset, move the view of each env that has just ended to `last`, and restart it.
KERNEL finish_episodes(const Finish job) {
  const i64 i = thread_number();
  if (i >= job.envs.size) return;
  if (job.envs.ended[i]) {
    const Outcome last{job.envs.states[i], 0.0, job.view.jumped[i], job.view.slipped[i]};
    show(job.table, job.last, i, last, job.view.won[i]);
    restart(job.table, job.envs, i);
    show(job.table, job.view, i, Outcome{job.envs.states[i], 0.0, false}, false);
  } else {
    show_without_info(job.last, i, 0);
  }
}
