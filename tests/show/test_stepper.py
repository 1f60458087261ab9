import numpy as np
import pytest
from pictures import geometry, lines

import teachgrad as tg
from teachgrad import Value
from teachgrad.show.widgets.timeline import Timeline


def test_the_drawing_fills_in_and_never_moves():
    a, b, c = Value(2), Value(3), Value(-4)
    h = a * b
    y = (h + a) * (c - h)
    stepper = tg.stepper(y)
    start = stepper.svg
    assert stepper.last == 13 and {"a = 2", "h = ·", "∂y/∂h = ·"} <= set(lines(start))
    stepper.index = 10
    assert {"∂y/∂h = −18", "∂y/∂a = ·"} <= set(lines(stepper.svg))
    assert "−8 + (−10) = −18" in stepper.sentence and 'stroke-width="3"' in stepper.svg
    assert geometry(stepper.svg) == geometry(start)
    stepper.index = 0
    assert stepper.svg == start
    with pytest.raises(IndexError, match="0 to 13"):
        stepper.index = 14


def test_a_learning_rate_adds_a_round_on_a_copy():
    w = Value(3)
    loss = w * w
    stepper = tg.stepper(loss, lr=0.25)
    stepper.index = stepper.last
    assert {"w = 1.5", "loss = 2.25", "∂loss/∂w = 3"} <= set(lines(stepper.svg))
    assert (w.data, w.grad, loss.data) == (3, 0, 9)


def test_the_second_round_says_that_it_replays_the_recorded_branch():
    w = Value(1)
    stepper = tg.stepper(w * w if w > 0 else -w, lr=1)
    stepper.index = 6
    assert "w = −1" in lines(stepper.svg) and "replays the recorded branch" in stepper.sentence


def test_each_step_has_the_numbers_that_its_picture_shows():
    w = Value(3)
    timeline = Timeline(w * w, lr=0.25)
    w, y = timeline.painter.diagram.order
    steps = range(len(timeline.beats))
    assert [timeline.numbers(w, k) for k in steps] == [
        *[(3, None)] * 3,
        *[(3, 3), (3, 6), (1.5, 6)],
        *[(1.5, None)] * 3,
        *[(1.5, 1.5), (1.5, 3), (1.5, 3)],
    ]
    assert [timeline.numbers(y, k)[0] for k in steps] == [None, *[9] * 5, None, *[2.25] * 5]


def test_a_page_is_saved_under_the_home_folder(tmp_path, monkeypatch):
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(tmp_path))
    tg.stepper(Value(3) * 2).save("~/lecture.html")
    assert (tmp_path / "lecture.html").exists()


def test_heat_maps_follow_the_step():
    W = Value(np.ones((8, 8)))
    stepper = tg.stepper(W.sum())
    stepper.selected = "n0"
    assert "W (8×8)" in stepper.detail and "gradient" not in stepper.detail
    stepper.index = stepper.last
    assert "gradient of W" in stepper.detail


def test_memory_is_linear_and_large_graphs_are_refused():
    x = Value(1)
    short, long = (len(tg.stepper(sum([x] * n)).beats) for n in (30, 120))
    assert long < 4.5 * short
    with pytest.raises(tg.TooLargeError, match="300 boxes"):
        tg.stepper(sum([x] * 400))
