// The counter-based random stream of one env. A table needs only the value of a roll.

INLINE u64 next_bits(Stream& stream) {
  stream.counter += GAMMA;
  return mix(stream.counter);
}

INLINE double uniform(Stream& stream) { return to_unit(next_bits(stream)); }

INLINE i64 roll(Stream& stream) { return top_53(next_bits(stream)); }

// Draw a whole number from 0 to n-1, exactly uniformly (Lemire 2019).
INLINE i64 below(Stream& stream, u64 n) {
  while (true) {
    const u64 bits = next_bits(stream), low = bits * n;
    if (low >= n || low >= (0 - n) % n) return i64(__umul64hi(bits, n));
  }
}
