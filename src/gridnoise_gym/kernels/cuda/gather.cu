// These kernels copy rows of a table, such as each state's observation. Each thread copies one byte
// or one word.

template <typename Unit>
INLINE void gather(const Gather& job) {
  const i64 width = job.row_bytes / i64(sizeof(Unit)), place = thread_number();
  const i64 i = place / width, column = place % width;
  if (i >= job.size) return;
  const Unit* row = reinterpret_cast<const Unit*>(job.rows) + job.indices[i] * width;
  reinterpret_cast<Unit*>(job.out)[place] = job.which[i] ? row[column] : Unit(0);
}

KERNEL gather_bytes(const Gather job) { gather<u8>(job); }

KERNEL gather_words(const Gather job) { gather<u32>(job); }
