"""Users' text stays text in the CSV files that we write."""

import csv
import errno
import os
import re

import gymnasium as gym
import pandas as pd
import pytest
from helpers import ROOT
from helpers.study import command

import gridnoise_gym as gn
from gridnoise_gym.core.files import replacing, write_csv


def cells_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("dtype", [object, "string", "category"])
@pytest.mark.parametrize("text", ["=1+1", "+a", "-a", "@a", " \t=a"])
def test_a_formula_stays_text_as_a_cell_and_as_a_header(text, dtype, tmp_path):
    frame = pd.DataFrame({text: pd.Series([text, "a=b", None], dtype=dtype), "n": [-1, 0, 1]})
    write_csv(tmp_path / "t.csv", frame)
    rows = [[f"'{text}", "n"], [f"'{text}", "-1"], ["a=b", "0"], ["", "1"]]
    assert cells_of(tmp_path / "t.csv") == rows
    assert frame[text][0] == text


@pytest.mark.parametrize(("header", "cell"), [("a\r=1+1", "b"), ("a", "b\r=1+1")])
def test_a_carriage_return_begins_no_row(header, cell, tmp_path):
    write_csv(tmp_path / "t.csv", pd.DataFrame({header: [cell], "n": [1]}))
    assert cells_of(tmp_path / "t.csv") == [[header, "n"], [cell, "1"]]


def test_a_labs_column_stays_text_in_the_written_trials(tmp_path):
    trials = gn.simulate_two_stage(gym.make("TwoStageNoisy-v0"), gn.Hybrid(), seed=0)
    trials.assign(**{"=1+1": "x"}).to_csv(tmp_path / "lab.csv", index=False)
    options = "--no-fit", "--write-trials", "--out", tmp_path / "out"
    command("analyze", "two-stage", tmp_path / "lab.csv", *options)
    assert "'=1+1" in cells_of(tmp_path / "out/trials.csv")[0]


def test_a_failed_write_names_the_file_and_keeps_its_old_contents(tmp_path):
    path = tmp_path / "kept.csv"
    path.write_text("old")
    with pytest.raises(OSError, match=r"No space.*kept\.csv'$"), replacing(path):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
    with pytest.raises(FileNotFoundError, match=r"new\.csv'$"):
        write_csv(tmp_path / "missing" / "new.csv", pd.DataFrame())
    with pytest.raises(FileNotFoundError, match="other"), replacing(path):
        (tmp_path / "other").read_text()


def test_one_function_writes_all_csv_files():
    sources = (ROOT / "src").rglob("*.py")
    writers = [p.name for p in sources if re.search(r"to_csv|csv\.\w*[wW]riter", p.read_text())]
    assert writers == ["files.py"]
