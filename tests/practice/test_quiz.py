import math

import numpy as np
import pytest
from graphs import op_cases, weighted
from playwright.sync_api import expect

import teachgrad as tg
from teachgrad import Value

GRAPH = """
import teachgrad as tg
a, b, c = tg.Value(2), tg.Value(3), tg.Value(-4)
h = a * b
p = h + a
q = c - h
y = p * q
"""
ANSWERS = [1, -10, 8, 8, -8, -18, -10, -64, -36]  # y, p, q, c, h so far, h, a so far, a, b
ONE_CASE_AN_OP = {op.name: pytest.param(f, x, id=op.name) for _, op, f, _, x in op_cases()}


@pytest.fixture
def scope():
    names = {}
    exec(GRAPH + "quiz = tg.quiz(y)", names)
    return names


def test_each_number_is_hidden_until_it_is_predicted(scope):
    quiz = scope["quiz"]
    assert quiz.total == len(ANSWERS)
    for answer in ANSWERS:
        assert not quiz.done
        if answer == -64:
            assert "What is ∂y/∂a now?" in quiz.question
            assert "−64" not in quiz.svg + str(quiz.get_state()).replace("\\u2212", "−")
        assert quiz.answer(answer).correct
    assert quiz.done and quiz.score == 9 and "−64" in quiz.svg
    assert quiz.question.startswith("Score: 9 of 9")
    assert scope["a"].grad == 0 and scope["a"].label is None


@pytest.mark.parametrize(
    "index, answer, id",
    [
        (0, -80, "seed-value"),
        (1, 8, "product-unswapped"),
        (4, 8, "minus-lost"),
        (5, -10, "overwrite"),
        (5, 80, "multiply-at-fork"),
        (5, -13, "sum-halves"),
        (8, 2, "local-only"),
        (8, -16, "add-along-chain"),
    ],
)
def test_a_wrong_prediction_is_diagnosed_and_can_be_tried_again(scope, index, answer, id):
    quiz = scope["quiz"]
    for _ in range(index):
        quiz.reveal()
    found = quiz.answer(answer)
    assert found.mistakes == [id] and found.message in quiz.message
    assert quiz.index == index
    assert quiz.answer(ANSWERS[index]).correct and quiz.score == 0


def test_the_score_forgives_what_cannot_be_read(scope):
    quiz = scope["quiz"]
    for answer in ("", "one", "1", "3", "−10"):
        quiz.answer(answer)
    while not quiz.done:
        quiz.reveal()
    assert quiz.question == "Score: 1 of 9 right at the first try, 1 on a later try, 7 revealed."
    with pytest.raises(RuntimeError, match="restart"):
        quiz.answer(1)
    quiz.restart()
    assert (quiz.index, quiz.score) == (0, 0) and "−64" not in quiz.svg


def test_later_changes_to_the_graph_do_not_reach_the_quiz(scope):
    scope["a"].data = 50
    scope["y"].forward()
    scope["quiz"].reveal()
    assert scope["quiz"].answer(8).mistakes == ["product-unswapped"]


def test_small_tensors_are_asked_for_and_large_ones_filled_in():
    b = Value([1, 2])
    quiz = tg.quiz((np.ones((20, 2)) + b).sum())
    assert quiz.total == 2 and quiz.answer(1)
    assert "broadcast-unsummed" in quiz.answer("[1, 1]").mistakes
    assert quiz.answer("[20, 20]") and quiz.done


def at_question(y, index):
    quiz = tg.quiz(y)
    for _ in range(index):
        quiz.reveal()
    return quiz


@pytest.mark.parametrize(
    "f, x, worked",
    [
        (tg.tanh, 3, 1 - 0.9951**2),
        (tg.tanh, 3, "0.00978"),
        (tg.tanh, 6, 0),  # shown as 1.000
        (tg.sigmoid, 7, 0.9991 * (1 - 0.9991)),
        (tg.exp, 123.456, np.exp(123.5)),
        (tg.sin, 3.14159, np.cos(3.142)),
        (tg.cos, 3.14159, -np.sin(3.142)),
    ],
)
def test_work_from_the_numbers_shown_is_right(f, x, worked):
    quiz = at_question(f(Value(x)), 1)
    assert quiz.answer(worked).correct and quiz.score == 1 and quiz.message.startswith("✓")


def test_rounding_is_allowed_for_in_tensors_and_in_a_total_that_nearly_cancels():
    quiz = at_question(tg.tanh(Value([3, -0.5])).sum(), 2)
    assert quiz.answer([1 - 0.9951**2, 1 - 0.4621**2]).correct
    x = Value(2)
    assert at_question(x * 1.23456 + x * -1.23149, 4).answer(1.235 - 1.231).correct


@pytest.mark.parametrize(
    "x, wrong", [(3, 0.0097), (3, 0.01), (3, -0.009776), (3, 1 - 0.9951), (3, 0), (6, -2.458e-5)]
)
def test_the_allowance_for_rounding_lets_no_other_answer_in(x, wrong):
    assert not at_question(tg.tanh(Value(x)), 1).answer(wrong).correct


@pytest.mark.parametrize("f, args", ONE_CASE_AN_OP.values())
def test_a_wrong_answer_is_marked_wrong_at_every_op(f, args):
    quiz = tg.quiz(weighted(f)(*map(Value, args)) + Value(0))  # some ops pass no gradient
    while not quiz.done:
        assert not quiz.answer(-98765).correct
        quiz.reveal()


def test_a_number_that_is_shown_outside_its_ops_domain():
    gap = tg.Elementwise("gap", lambda x: math.log(abs(1 - x)), lambda x, out: 1 / (x - 1))
    assert not at_question(gap(Value(0.99999)), 1).answer(7).correct


@pytest.mark.parametrize("index, complete", [(4, -18), (6, -64)])
def test_the_complete_gradient_given_too_soon_is_told_so_and_costs_nothing(scope, index, complete):
    quiz = at_question(scope["y"], index)
    assert not quiz.answer(complete).correct
    assert quiz.message.startswith("That is the complete ∂y/∂") and quiz.index == index
    assert quiz.answer(ANSWERS[index]).correct and quiz.score == 1


def test_a_matrix_question_shows_its_form_and_a_slip_of_form_costs_nothing():
    quiz = at_question((Value(np.ones((2, 3))) * [[1, 2, 3], [4, 5, 6]]).sum(), 2)
    form = "[[#, #, #], [#, #, #]]"
    assert form in quiz.question
    for slip in "[1, 2, 3, 4, 5, 6]", "1 2 3 4 5 6", "[1 2 3; 4 5 6]", "[[1, 2, 3], [4, 5, 6]", "1":
        assert not quiz.answer(slip).correct
        assert form in quiz.message and "✗" not in quiz.message
    assert quiz.answer("[[1, 2, 3], [4, 5, 6]]").correct and quiz.score == 1


def test_a_wrong_shape_that_a_known_mistake_gives_does_cost():
    quiz = at_question((np.ones((2, 2)) + Value([1, 2])).sum(), 2)
    assert "broadcast-unsummed" in quiz.answer("[[1, 1], [1, 1]]").mistakes
    assert quiz.answer("[2, 2]").correct and quiz.score == 0


@pytest.mark.parametrize("level", [1, 2, 3, 4])
def test_a_problem_can_be_taken_as_a_quiz(level):
    problem = tg.problem("Ada", level)
    quiz = tg.quiz(problem)
    assert quiz.svg == tg.quiz(problem.output).svg
    questions = []
    while not quiz.done:
        assert not quiz.answer(123456).correct
        questions.append(quiz.question)
        quiz.reveal()
    assert any(f"∂y/∂{problem.wrt.label}" in question for question in questions)


def test_bad_outputs():
    x = Value(1)
    for y, error in [
        (3.0, TypeError),
        (x * [1, 2], tg.ShapeError),
        (tg.const(2) * 3, ValueError),
        (sum([x] * 400, x), tg.TooLargeError),
    ]:
        with pytest.raises(error):
            tg.quiz(y)


def test_in_jupyterlab(lab):
    widget = lab.run(GRAPH + "tg.quiz(y)").locator(".tg-canvas")
    field = widget.get_by_label("Your answer")
    field.click()
    widget.page.keyboard.type("-80\n")  # real keys, which are also JupyterLab's shortcuts
    expect(widget).to_contain_text("started from the value of y", timeout=30_000)
    field.clear()
    for k, answer in enumerate(ANSWERS[:-1], 2):
        widget.page.keyboard.type(f"{answer}\n" if k < 9 else str(answer))
        if k == 9:
            widget.get_by_label("Check").click()
        expect(widget).to_contain_text(f"Question {k} of 9", timeout=30_000)
    widget.get_by_label("Reveal").click()
    expect(widget).to_contain_text("Score: 7 of 9", timeout=30_000)
    widget.get_by_label("Start again").click()
    expect(widget).to_contain_text("Question 1 of 9", timeout=30_000)
