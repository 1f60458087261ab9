import numpy as np
import pytest
from graphs import programs
from hypothesis import given

import teachgrad as tg
from teachgrad import Value

PYTHON = str.maketrans("×÷−", "*/-")


@pytest.mark.parametrize(
    "source",
    [
        "(a + b) * c",
        "a + b * c",
        "a - (b - c)",
        "a - b - c",
        "a / (b * c)",
        "a / b * c",
        "(-a)**2",
        "-a**2",
        "-(a + b)",
        "(a**b)**c",
        "a**b**c",
        "a**(-1)",
        "a * (-3)",
        "M @ (M * M)",
        "(M + M)[0, 1:]",
    ],
)
def test_brackets_are_minimal(source):
    scope = {name: Value(2, name) for name in "abc"} | {"M": Value(np.ones((2, 2)), "M")}
    y = eval(source, scope)
    assert tg.formula(y).text.translate(PYTHON) == f"y = {source}"


@given(programs(tensors=False))
def test_the_text_computes_the_value(case):
    program, args = case
    y = program(tg, *(Value(x, name) for x, name in zip(args, "abc", strict=True)))
    scope = vars(np) | dict(zip("abc", args, strict=True))
    exec(tg.formula(y).text.translate(PYTHON), scope)
    assert scope["y"] == pytest.approx(y.data)


@pytest.mark.parametrize("step", [lambda y: y * y, tg.sin], ids=["shared", "deep"])
def test_size_is_linear(step):
    y = Value(1)
    for _ in range(3000):
        y = step(y)
    formula = tg.formula(y)
    assert len(formula.text) < 30 * 3000 and len(formula.latex) < 60 * 3000


def test_latex():
    x1, rate = Value(1), Value(2, "λ")
    y = tg.sqrt(x1) / (rate + Value(1, "a_%")) ** 2
    expected = r"y &= \frac{\sqrt{x_{1}}}{{\left({\lambda} + \mathrm{a\_\%}\right)}^{2}}"
    assert expected in tg.formula(y).latex


def test_two_values_with_one_label_are_told_apart():
    y = Value(1, "w") - Value(2, "w") * Value(3, "w#2") + Value(4, "w")
    assert tg.formula(y).text == "y = w − w#3 × w#2 + w#4"
