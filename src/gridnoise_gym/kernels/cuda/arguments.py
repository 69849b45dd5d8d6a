"""The arguments of the CUDA kernels. Each kernel takes one struct, and `KERNELS` says which.

The structs are declared once, here, for both the CUDA source and its launches.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from gridnoise_gym.kernels import weights
from gridnoise_gym.kernels.jit import Array

_C_NAMES = {np.dtype(bool): "bool", np.dtype(float): "double", np.dtype(np.float32): "float"}
_C_NAMES |= {np.dtype(f"{sign}{size}"): f"{sign}{8 * size}" for sign in "iu" for size in (1, 4, 8)}

# An addresser returns the address of a device array, which must hold elements of the given type.
Addresser = Callable[[Any, np.dtype[Any]], int]


class Pointer(NamedTuple):
    """A field that points to a device array of numbers or of a `Struct`."""

    element: Any
    writable: bool = False


class Struct:
    """A C struct whose fields are NumPy types, `Pointer`s or other structs."""

    def __init__(self, name: str, /, **fields: Any) -> None:
        self.name, self.fields = name, fields
        self.dtype = np.dtype([(key, dtype_of(kind)) for key, kind in fields.items()], align=True)

    def declaration(self) -> str:
        """Return the C++ declaration of this struct, which a CUDA kernel takes as an argument.

        The text fails to compile if the struct's size in C++ differs from its size in NumPy.
        """
        members = "".join(f"  {c_name(kind)} {key};\n" for key, kind in self.fields.items())
        return (
            f"struct {self.name} {{\n{members}}};\n"
            f'static_assert(sizeof({self.name}) == {self.dtype.itemsize}, "NumPy disagrees");\n'
        )

    def pack(self, values: Mapping[str, Any], address: Addresser) -> Array:
        """Pack the values of the struct's fields into a NumPy array of one record, for a launch.

        An inner struct is given as a mapping or as a NumPy record.
        """
        return np.array([self._record(values, address)], self.dtype)

    def _record(self, values: Any, address: Addresser) -> tuple[Any, ...]:
        record = []
        for key, kind in self.fields.items():
            value = values[key]
            if isinstance(kind, Pointer):
                value = address(value, dtype_of(kind.element))
            elif isinstance(kind, Struct):
                value = kind._record(value, address)
            record.append(value)
        return tuple(record)


def dtype_of(kind: Any) -> np.dtype[Any]:
    """Return the NumPy dtype that stores a C struct's field: a number, a pointer or a struct."""
    if isinstance(kind, Struct):
        return kind.dtype
    return np.dtype(np.uint64 if isinstance(kind, Pointer) else kind)


def c_name(kind: Any) -> str:
    """Return the C++ type name of a C struct's field: a number, a pointer or a struct."""
    if isinstance(kind, Pointer):
        return f"{'' if kind.writable else 'const '}{c_name(kind.element)}*"
    return kind.name if isinstance(kind, Struct) else _C_NAMES[np.dtype(kind)]


i8, u8, i32, u32, i64, u64 = np.int8, np.uint8, np.int32, np.uint32, np.int64, np.uint64


def _output(element: Any) -> Pointer:
    return Pointer(element, writable=True)


CONTEXT = Struct("Context", **{name: weights.CONTEXT[name] for name in weights.CONTEXT.names or ()})

# This mirrors `kernels.table.Table`, and adds the sizes that NumPy's arrays carry with them.
TABLE = Struct(
    "Table",
    statuses=Pointer(i8),
    poses=Pointer(u32),
    items=Pointer(u32),
    masks=Pointer(i8),
    firsts=Pointer(i64),
    ends=Pointer(i64),
    successors=Pointer(i32),
    rewards=Pointer(float),
    first_targets=Pointer(i64),
    n_targets=Pointer(i64),
    jump_successors=Pointer(i32),
    jump_rewards=Pointer(float),
    start_row=i64,
    n_columns=i64,
)

ROWS = Struct(
    "Rows",
    context=CONTEXT,
    n_rows=i64,
    n_targets=i64,
    sources=Pointer(i64),
    actions=Pointer(i64),
    scales=_output(float),  # the factor by which each row's weights are multiplied
    out=_output(float),
)

# A gather sets `out[i] = rows[indices[i]]` where `which[i]` is true, and zeros elsewhere.
GATHER = Struct(
    "Gather",
    size=i64,
    row_bytes=i64,
    rows=Pointer(u8),
    indices=Pointer(i64),
    which=Pointer(bool),
    out=_output(u8),
)

ENVS = Struct(
    "Envs",
    size=i64,
    time_limit=i64,
    contexts=Pointer(CONTEXT),
    states=_output(i64),
    counters=_output(u64),  # the counter of each env's random stream
    ages=_output(i64),
    ended=_output(bool),
)
VIEW = Struct(
    "View",
    size=i64,
    indices=_output(i64),
    masks=_output(i8),
    jumped=_output(bool),
    slipped=_output(bool),
    won=_output(bool),
    n_keys=i64,
    reported=_output(bool),  # [key of the info, env]: whether the env has a value for it
)
# The verdict records what a step found. Any thread may set a field, and none clears one.
VERDICT = Struct("Verdict", bad_action=i32, needs_reset=i32, some_ended=i32)
RESET = Struct("Reset", table=TABLE, envs=ENVS, view=VIEW, which=Pointer(bool))
STEP = Struct(
    "Step",
    table=TABLE,
    envs=ENVS,
    view=VIEW,
    actions=Pointer(i64),
    autoreset=bool,
    rewards=_output(float),
    terminated=_output(bool),
    truncated=_output(bool),
    verdict=_output(VERDICT),
)
FINISH = Struct("Finish", table=TABLE, envs=ENVS, view=VIEW, last=VIEW)

# These three mirror `selection.Selection`, `learning.Tuning` and `team.TrainingPlan`.
SELECTION = Struct(
    "Selection",
    mode=i64,
    n_options=i64,
    options=Pointer(CONTEXT),
    given=Pointer(bool),
    starts=Pointer(i64),
    widths=Pointer(float),
    new_noise_seed=bool,
)
LEARNER = Struct(
    "Tuning",
    on_policy=bool,
    boltzmann=bool,
    step_size=float,
    discount=float,
    temperature=float,
    epsilon=float,
)
PLAN = Struct(
    "TrainingPlan",
    selection=SELECTION,
    base=CONTEXT,
    test_contexts=Pointer(CONTEXT),
    n_tests=i64,
    rounds=i64,
    train_games=i64,
    test_games=i64,
    time_limit=i64,
)
STREAM = Struct("Stream", counter=u64)
# This holds all of an agent but its tables, so that a launch can end at any step and the next one
# can go on from there.
AGENT = Struct(
    "Agent",
    seed_mask=i64,
    first_counter=u64,  # the first counter of `world`
    tests_key=u64,
    choices=STREAM,
    world=STREAM,  # the env's stream in training, put aside during tests
    stream=STREAM,  # the stream of the env that is being played
    context=CONTEXT,
    rounds_done=i64,
    stage=i64,  # 0 in training, and then each test's number, from 1
    episodes_done=i64,  # in this stage
    total=float,  # the sum of those episodes' returns
    train_steps=i64,
    steps=i64,
    next_switch=i64,
    playing=bool,
    state=i64,
    action=i64,
    age=i64,
    score=float,
)
TRAINING = Struct(
    "Training",
    table=TABLE,
    test_table=TABLE,
    learner=LEARNER,
    plan=PLAN,
    n_agents=i64,
    n_states=i64,
    turns=i64,  # the most steps of one agent in this launch
    agents=_output(AGENT),
    q=_output(float),
    tried=_output(bool),
    returns=_output(float),
    unfinished=_output(i32),
)

# Each struct comes after the structs that it contains.
STRUCTS = (
    *(CONTEXT, TABLE, ROWS, GATHER, ENVS, VIEW, VERDICT, RESET, STEP, FINISH),
    *(SELECTION, LEARNER, PLAN, STREAM, AGENT, TRAINING),
)
KERNELS = {
    "normalise_rows": ROWS,
    "fill_rows": ROWS,
    "gather_bytes": GATHER,
    "gather_words": GATHER,
    "reset_episodes": RESET,
    "check_step": STEP,
    "step_episodes": STEP,
    "finish_episodes": FINISH,
    "train_agents": TRAINING,
}
