// These kernels compute whole rows of weights. Hashing a weight twice costs less than storing it
// and reading it back, so one kernel only sums, and the other writes each entry once.

// Add up a row's weights with the same four running sums as numba's kernel, in the same order.
INLINE double sum_of_weights(const Context& context, u64 key, i64 n_branches) {
  double a = 0.0, b = 0.0, c = 0.0, d = 0.0;
  const i64 fours = context.distribution == POISSON || context.branching ? 0 : n_branches / 4;
  for (i64 group = 0; group < fours; ++group) {
    const u64 bits = absorb(key, group);
    a += gaussian_weight(context, bits, 0);
    b += gaussian_weight(context, bits, 1);
    c += gaussian_weight(context, bits, 2);
    d += gaussian_weight(context, bits, 3);
  }
  for (i64 branch = 4 * fours; branch < n_branches; ++branch) a += weight(context, key, branch);
  return (a + b) + (c + d);
}

INLINE u64 key_of(const Rows& rows, i64 row) {
  return row_key(rows.context, rows.sources[row], rows.actions[row]);
}

// Divide each row's scale by N + sum(w), with a thread for each row.
KERNEL normalise_rows(const Rows rows) {
  const i64 row = thread_number();
  if (row >= rows.n_rows) return;
  const i64 n_branches = count_branches(rows.context, rows.n_targets);
  const double total = sum_of_weights(rows.context, key_of(rows, row), n_branches);
  rows.scales[row] /= double(n_branches) + total;
}

// Write the scaled weights. Each row has a warp, so neighbouring threads write neighbouring
// entries.
KERNEL fill_rows(const Rows rows) {
  const i64 row = thread_number() / WARP, lane = thread_number() % WARP;
  if (row >= rows.n_rows) return;
  const u64 key = key_of(rows, row);
  const Context& context = rows.context;
  const double scale = can_jump(context, key) ? rows.scales[row] : 0.0;
  double* out = rows.out + row * rows.n_targets;
  for (i64 target = lane; target < rows.n_targets; target += WARP) {
    out[target] = context.branching ? 0.0 : weight(context, key, target) * scale;
  }
  if (!context.branching) return;
  // Each thread adds up the branches that lead to its own targets, so none waits for another.
  for (i64 branch = 0; branch < context.branching; ++branch) {
    const i64 target = target_of(context, key, branch, rows.n_targets);
    if (target % WARP == lane) out[target] += weight(context, key, branch);
  }
  for (i64 target = lane; target < rows.n_targets; target += WARP) out[target] *= scale;
}
