"""One way to train and to score any learner, for all kinds of experiment.

`entries` turns a learner's name into a `LearnerEntry`, and `trainer.trainer_for` picks its
`Trainer`: `tabular`, `batched` or `objects`. A trainer takes agents through a curriculum in a
`World`, and gives each one's `Policy` at each checkpoint. `scoring` finds that policy's return.
"""
