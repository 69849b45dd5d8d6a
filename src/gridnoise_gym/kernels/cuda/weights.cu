// The frozen weights. The order of the operations decides their last bits, so it must stay the same
// as in numba's kernels.

INLINE void derive(Context& context) {
  context.key = absorb(NOISE_ROOT, context.noise_seed);
  if (context.distribution == POISSON) {
    double k = 0.0, term = 1.0, total = 0.0;
    while (total + term > total) {
      total += term;
      k += 1.0;
      term *= context.mean / k;
    }
    context.w_max = k - 1.0;
    context.exp_mean = total;
  } else {
    context.w_max = context.mean + context.std * Z_MAX;
    context.exp_mean = 0.0;
  }
}

INLINE u64 row_key(const Context& context, i64 source, i64 action) {
  return absorb(absorb(context.key, source), action);
}

INLINE bool can_jump(const Context& context, u64 key) {
  return context.density == 1.0 || to_unit(absorb(key ^ DENSITY_ROOT, 0)) < context.density;
}

INLINE i64 count_branches(const Context& context, i64 n_targets) {
  return context.branching ? context.branching : n_targets;
}

INLINE i64 target_of(const Context& context, u64 key, i64 branch, i64 n_targets) {
  if (!context.branching) return branch;
  return i64(__umul64hi(absorb(key ^ BRANCH_ROOT, branch), u64(n_targets)));
}

INLINE double gaussian_weight(const Context& context, u64 bits, int quarter) {
  const u64 quantile = (bits >> (16 * quarter)) & ((1 << Z_BITS) - 1);
  return fabs(context.mean + context.std * double(Z[quantile]));
}

INLINE double poisson_weight(const Context& context, u64 bits) {
  const double threshold = to_unit(bits) * context.exp_mean;
  double k = 0.0, term = 1.0, total = 1.0;
  while (total <= threshold && k < context.w_max) {
    k += 1.0;
    term *= context.mean / k;
    total += term;
  }
  return k;
}

INLINE double weight(const Context& context, u64 key, i64 branch) {
  if (context.distribution == POISSON) return poisson_weight(context, absorb(key, branch));
  return gaussian_weight(context, absorb(key, branch >> 2), int(branch & 3));
}
