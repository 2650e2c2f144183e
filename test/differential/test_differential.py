"""A quick part of the differential tester, and tests of the tester itself."""

import dataclasses

import pytest

from differential.cases import draw_case
from differential.choices import shrink
from differential.judge import Outcome, judge


@pytest.mark.parametrize("first", range(0, 120, 10))
def test_ten_graphs(first, tmp_path):
    right = 0
    for seed in range(first, first + 10):
        case = draw_case(seed)
        outcome, detail = judge(case, tmp_path / "case")
        assert not outcome.is_fault, f"seed {seed}: {detail}"
        # Only streams may be refused, since the generator lets some need the whole future.
        assert outcome != Outcome.REFUSED or "--stream" in case.flags, f"seed {seed}: {detail}"
        right += outcome == Outcome.RIGHT
    assert right >= 7


def find_case(operator):
    cases = (draw_case(seed, ["native"]) for seed in range(1000))
    return next(
        case
        for case in cases
        if operator in get_operators(case)
        and len(get_operators(case)) > 40
        and case.weight_type == "f32"
        and "--stream" not in case.flags
    )


def get_operators(case):
    return [node.op_type for node in case.model.graph.node]


def test_a_record_replays():
    case = find_case("Scan")
    again = draw_case(case.record, ["native"])
    assert (again.model, again.flags) == (case.model, case.flags)


def test_shrinking_keeps_little_but_the_cause():
    record = shrink(
        find_case("GRU").record, lambda r: "GRU" in get_operators(draw_case(r, ["native"]))
    )
    operators = get_operators(draw_case(record, ["native"]))
    assert "GRU" in operators
    assert len(operators) <= 6


def test_small_errors_are_noticed(tmp_path):
    """Weights that were not made for f16 lose their last 13 bits."""
    case = find_case("Scan")
    flags = ["f16" if flag == "f32" else flag for flag in case.flags]
    assert judge(case, tmp_path).outcome == Outcome.RIGHT
    narrow = dataclasses.replace(case, flags=flags, weight_type="f16")
    assert judge(narrow, tmp_path).outcome == Outcome.WRONG_CODE
