// Tabular learning, with a thread for each agent. An illegal action has the value minus infinity.
//
// numba nests its loops: rounds, episodes, steps. Here that would make a warp wait for its longest
// episode each time. So there is one loop, in which every agent takes its next step, at any stage.

constexpr i64 TRAINING_STAGE = 0;

// Compute exp(-x) for x >= 0 by addition and multiplication alone, to match numba bit for bit.

INLINE double exp_of_minus(double x) {
  x = x < CUT_OFF ? x : double(CUT_OFF);
  const int knot = int(x * KNOTS_PER_UNIT + 0.5);
  const double r = knot * (1.0 / KNOTS_PER_UNIT) - x, r2 = r * r;
  const double tail = 1.0 / 24 + r * (1.0 / 120) + r2 * (1.0 / 720);
  return KNOTS[knot] * ((1.0 + r) + r2 * ((1.0 / 2 + r * (1.0 / 6)) + r2 * tail));
}

// One agent's part of the arrays of a `Training`.
struct Memory {
  double* q;
  bool* tried;
  double* returns;

  INLINE double* values(i64 state) const { return q + state * N_ACTIONS; }
};

INLINE double best_value(const double* values) {
  double best = values[0];
  for (int action = 1; action < N_ACTIONS; ++action) {
    best = values[action] > best ? values[action] : best;
  }
  return best;
}

// Draw uniformly among the actions whose value is at least `least`.
INLINE int any_reaching(const double* values, double least, Stream& stream) {
  int count = 0;
  for (int action = 0; action < N_ACTIONS; ++action) count += values[action] >= least;
  const i64 rank = count > 1 ? below(stream, count) : 0;
  int chosen = 0, passed = 0;
  for (int action = 0; action < N_ACTIONS - 1; ++action) {
    passed += values[action] >= least;
    chosen += passed <= rank;
  }
  return chosen;
}

INLINE int boltzmann(const double* values, double temperature, Stream& stream) {
  const double best = best_value(values), coldness = 1.0 / temperature;
  const auto share = [=](int action) { return exp_of_minus((best - values[action]) * coldness); };
  double total = 0.0;
  for (int action = 0; action < N_ACTIONS; ++action) total += share(action);
  const double threshold = uniform(stream) * total;
  double passed = 0.0;
  int chosen = 0;
  for (int action = 0; action < N_ACTIONS - 1; ++action) {
    passed += share(action);
    chosen += passed <= threshold;
  }
  return chosen;
}

INLINE int explore(const Tuning& learner, const double* values, Stream& stream) {
  if (learner.boltzmann) return boltzmann(values, learner.temperature, stream);
  const double least = uniform(stream) < learner.epsilon ? LOWEST_VALUE : best_value(values);
  return any_reaching(values, least, stream);
}

// Update `value` from one step, and choose the next action. `value` may be one of `next_values`.
INLINE int update_and_choose(
    const Tuning& learner, double& value, double reward, const double* next_values,
    bool terminated, Stream& stream) {
  int next_action = 0;
  double future = 0.0;
  if (!terminated) {
    if (learner.on_policy) next_action = explore(learner, next_values, stream);
    future = learner.on_policy ? next_values[next_action] : best_value(next_values);
  }
  value += learner.step_size * (reward + learner.discount * future - value);
  if (!terminated && !learner.on_policy) next_action = explore(learner, next_values, stream);
  return next_action;
}

INLINE void make_context_own(Agent& agent) {
  agent.context.noise_seed ^= agent.seed_mask;
  derive(agent.context);
}

INLINE void select_training_context(const TrainingPlan& plan, Agent& agent) {
  const i64 episode = i64(u64(agent.rounds_done) * plan.train_games + agent.episodes_done);
  const i64 chosen = select_context(
      plan.selection, plan.base, agent.first_counter, episode, agent.train_steps, agent.context);
  make_context_own(agent);
  agent.next_switch = next_switch(plan.selection, chosen);
}

// Move an agent on from training to its first test, from one test to the next, or from the last
// test to a new round.
INLINE void next_stage(const TrainingPlan& plan, const Memory& memory, Agent& agent) {
  if (agent.stage == TRAINING_STAGE) {
    agent.world = agent.stream;
  } else {
    memory.returns[(agent.stage - 1) * plan.rounds + agent.rounds_done] =
        agent.total / double(plan.test_games);
  }
  agent.episodes_done = 0;
  agent.total = 0.0;
  if (agent.stage < plan.n_tests) {
    agent.context = plan.test_contexts[agent.stage++];
    make_context_own(agent);
    agent.stream.counter = absorb(agent.tests_key, agent.rounds_done);
  } else {
    agent.stage = TRAINING_STAGE;
    agent.stream = agent.world;
    ++agent.rounds_done;
  }
}

INLINE void end_episode(Agent& agent) {
  agent.playing = false;
  agent.total += agent.score;
  ++agent.episodes_done;
}

INLINE const Table& table_of(const Training& job, const Agent& agent) {
  return agent.stage == TRAINING_STAGE ? job.table : job.test_table;
}

INLINE void begin_episode(const Training& job, const Memory& memory, Agent& agent) {
  agent.playing = true;
  agent.state = start_episode(table_of(job, agent), agent.stream);
  agent.age = 0;
  agent.score = 0.0;
  if (agent.stage == TRAINING_STAGE) {
    select_training_context(job.plan, agent);
    agent.action = explore(job.learner, memory.values(agent.state), agent.choices);
  } else if (has_ended(job.table, agent.state)) {
    end_episode(agent);
  }
}

INLINE void take_step(const Training& job, const Memory& memory, Agent& agent) {
  const bool learns = agent.stage == TRAINING_STAGE;
  double* values = memory.values(agent.state);
  if (!learns) {
    agent.action = any_reaching(values, best_value(values), agent.stream);
  } else if (agent.train_steps == agent.next_switch) {
    select_training_context(job.plan, agent);
  }
  const Outcome outcome =
      noisy_step(table_of(job, agent), agent.state, agent.action, agent.context, agent.stream);
  const bool terminated = has_ended(job.table, outcome.state);
  if (learns) {
    memory.tried[agent.state * N_ACTIONS + agent.action] = true;
    agent.action = update_and_choose(
        job.learner, values[agent.action], outcome.reward, memory.values(outcome.state),
        terminated, agent.choices);
    ++agent.train_steps;
  }
  agent.state = outcome.state;
  agent.score += outcome.reward;
  ++agent.steps;
  ++agent.age;
  if (terminated || agent.age == job.plan.time_limit) end_episode(agent);
}

// Advance each agent through the plan by at most `job.turns` steps.
KERNEL train_agents(const Training job) {
  const i64 i = thread_number();
  if (i >= job.n_agents) return;
  const TrainingPlan& plan = job.plan;
  const i64 first_value = i * job.n_states * N_ACTIONS;
  const Memory memory{
      job.q + first_value, job.tried + first_value, job.returns + i * plan.n_tests * plan.rounds};

  Agent agent = job.agents[i];
  for (i64 turn = 0; turn < job.turns && agent.rounds_done < plan.rounds; ++turn) {
    const i64 envs = agent.stage == TRAINING_STAGE ? plan.train_games : plan.test_games;
    if (agent.episodes_done == envs) {
      next_stage(plan, memory, agent);
    } else if (!agent.playing) {
      begin_episode(job, memory, agent);
    }
    if (agent.playing) take_step(job, memory, agent);
  }
  job.agents[i] = agent;
  if (agent.rounds_done < plan.rounds) *job.unfinished = 1;
}
