// Choosing an episode's context, as a pure function of a key and two counters.

INLINE i64 choose_option(const Selection& selection, u64 key, i64 episode, i64 step) {
  if (selection.mode == FIXED) return 0;
  if (selection.mode == ROUND_ROBIN) return episode % selection.n_options;
  if (selection.mode == RANDOM) return i64(absorb(key, FOR_OPTION) % u64(selection.n_options));
  const i64 now = selection.mode == BY_EPISODE ? episode : step;
  i64 chosen = 0;
  while (now >= selection.starts[chosen + 1]) ++chosen;
  return chosen;
}

// Set the fields of `context` that are not derived, and return the number of the chosen option.
INLINE i64 select_context(
    const Selection& selection, const Context& base, u64 first_counter, i64 episode, i64 step,
    Context& context) {
  const u64 key = absorb(absorb(first_counter, SELECTION_ROOT), episode);
  const i64 chosen = choose_option(selection, key, episode, step);
  const Context& option = selection.options[chosen];
  const bool* given = selection.given + chosen * N_FIELDS;
  context = base;
#define TAKE(name, place) if (given[place]) context.name = option.name;
  EACH_FIELD(TAKE)
#define DRAW(name, place) \
  context.name += selection.widths[place] * to_unit(absorb(key, FOR_LEVELS[place]));
  EACH_LEVEL_FIELD(DRAW)
  if (selection.new_noise_seed) context.noise_seed = i64(absorb(key, FOR_SEED) >> 16);
  return chosen;
}

// Return the step at which a schedule next changes the context, even within an episode.
INLINE i64 next_switch(const Selection& selection, i64 chosen) {
  return selection.mode == BY_STEP ? selection.starts[chosen + 1] : NEVER;
}
