// SplitMix64, the hash behind both the frozen noise and the trajectories.

INLINE u64 mix(u64 x) {
  x = (x ^ (x >> 30)) * FIRST_MULTIPLIER;
  x = (x ^ (x >> 27)) * SECOND_MULTIPLIER;
  return x ^ (x >> 31);
}

INLINE u64 absorb(u64 key, u64 value) { return mix(key + (value + 1) * GAMMA); }

INLINE i64 top_53(u64 bits) { return i64(bits >> 11); }

INLINE double to_unit(u64 bits) { return double(top_53(bits)) * 0x1p-53; }
