// One noisy step, which takes the same random draws as numba's sampler.

constexpr i64 NO_JUMP = -1;

// Draw the target of a jump, or NO_JUMP, by rejection sampling. A round ends in the clean step with
// a chance proportional to 1, and on target j with one proportional to w_j / N.
INLINE i64 draw_jump(
    const Table& table, i64 state, i64 action, const Context& context, Stream& stream) {
  while (true) {
    const double height = uniform(stream) * (1.0 + context.w_max) - 1.0;
    if (height < 0.0) return NO_JUMP;
    const i64 source = context.support == STATES ? state : i64(table.poses[state]);
    const u64 key = row_key(context, source, action);
    if (!can_jump(context, key)) return NO_JUMP;
    const i64 n_targets = table.n_targets[context.support];
    const i64 branch = below(stream, count_branches(context, n_targets));
    if (height < weight(context, key, branch)) return target_of(context, key, branch, n_targets);
  }
}

// Draw uniformly among the legal actions, or among all actions if none is legal.
INLINE i64 random_action(const Table& table, i64 state, Stream& stream) {
  const i8* legal = table.masks + state * N_ACTIONS;
  int count = 0;
  for (int action = 0; action < N_ACTIONS; ++action) count += legal[action] != 0;
  i64 rank = below(stream, count ? count : N_ACTIONS);
  for (int action = 0; action < N_ACTIONS; ++action) {
    rank -= legal[action] || !count;
    if (rank < 0) return action;
  }
  return 0;
}

INLINE Outcome noisy_step(
    const Table& table, i64 state, i64 action, const Context& context, Stream& stream) {
  const bool slipped = context.slip > 0.0 && uniform(stream) < context.slip;
  if (slipped) action = random_action(table, state, stream);
  const i64 target = draw_jump(table, state, action, context, stream);
  Outcome outcome = target == NO_JUMP ? clean_step(table, state, action, stream)
                                      : land(table, state, context.support, target);
  outcome.slipped = slipped;
  return outcome;
}
