// The rules of an enumerated task, looked up in tables. A state is stored as its index.

struct Outcome {
  i64 state;
  double reward;
  bool jumped;
  bool slipped = false;
};

INLINE Outcome look_up(const Table& table, i64 row, Stream& stream) {
  const i64 value = roll(stream);
  i64 k = table.firsts[row];
  while (value >= table.ends[k]) ++k;  // a row's last end is above every roll
  return {table.successors[k], table.rewards[k], false};
}

INLINE i64 start_episode(const Table& table, Stream& stream) {
  return look_up(table, table.start_row, stream).state;
}

INLINE Outcome clean_step(const Table& table, i64 state, i64 action, Stream& stream) {
  return look_up(table, state * N_ACTIONS + action, stream);
}

INLINE Outcome land(const Table& table, i64 state, i64 support, i64 target) {
  if (table.statuses[state] != PLAYING) return {state, 0.0, false};  // the episode ended at once
  const i64 k = table.items[state] * table.n_columns + table.first_targets[support] + target;
  return {table.jump_successors[k], table.jump_rewards[k], true};
}

INLINE bool has_ended(const Table& table, i64 state) { return table.statuses[state] != PLAYING; }
