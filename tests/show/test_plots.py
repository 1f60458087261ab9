import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure

import teachgrad as tg
from teachgrad import Value
from teachgrad.show.charts import plots

POINTS, LABELS = [[-1, 0], [-2, 1], [1, 0], [2, -1]], np.array([0, 0, 1, 1])


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.draw_without_rendering()  # some faults show only when the figure is drawn
    plt.close("all")


def texts(items):
    return [item.get_text() for item in items]


def test_loss(ax):
    x = Value(1)
    history = tg.descend(x**2, x, 0.25, steps=8)
    assert plots.loss({"$a^$": history, 0.5: [3, Value(2)]}, ax=ax) is ax
    assert [list(line.get_ydata()) for line in ax.lines] == [history.losses, [3, 2]]
    assert texts(ax.get_legend().texts) == [r"\$a^\$", "0.5"]
    assert ax.get_yscale() == "log"
    assert plots.loss([1, -1]).get_yscale() == "linear"


def test_descent_is_pure_and_names_its_axes(ax):
    w, b = Value(3), Value(2)
    bowl = w**2 + 4 * b**2
    history = tg.descend(bowl, [w, b], steps=5)
    before = w.data, w.grad, bowl.data
    assert plots.descent(bowl, [w, b], history, ax) is ax
    assert (w.data, w.grad, bowl.data) == before
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_title()) == ("w", "b", "Contours of bowl")
    np.testing.assert_array_equal(ax.lines[0].get_xydata(), history.path)
    (contours,) = ax.collections
    u, v = contours.get_paths()[6].vertices[0]
    assert u**2 + 4 * v**2 == pytest.approx(contours.levels[6], rel=0.01)
    with pytest.raises(ValueError, match="same order"):
        plots.descent(bowl, [b, w], history, ax)


def test_descent_over_a_vector_with_a_run_that_diverges(ax):
    p = Value([1, 1])
    y = (p**2).sum()
    plots.descent(y, p, {"wild": tg.descend(y, p, 1.5, steps=50)}, ax)
    assert ax.get_xlabel() == "p[0]" and max(ax.get_xlim()) < 20


def test_descent_near_the_edge_of_the_domain(ax):
    p = Value([0.1, 3])
    y = (p - p.log()).sum()
    plots.descent(y, p, tg.descend(y, p, steps=20), ax)
    assert ax.get_xlim()[0] < 0 and np.isfinite(ax.collections[0].levels).all()


@pytest.mark.parametrize(
    ("model", "labels", "ending"),
    [
        (lambda x: x @ [[-1, 1], [0, 0]], LABELS, ""),
        (lambda x: (x @ [[1], [0]]).sigmoid(), LABELS, ", cutting at 0.5"),
        (lambda x: 0.3 * x[:, 0] + 0.5, LABELS, ", cutting at 0.5"),  # least squares
        (lambda x: 0.3 * x[:, 0] + 1.5, LABELS + 1, ", cutting at 1.5"),
        (lambda x: x[:, 0], 2 * LABELS - 1, ", cutting at 0"),
        (lambda x: 3 * x[:, 0], LABELS, ", cutting at 0"),  # a logit
        (lambda x: 0.3 * x[:, 0], LABELS, ", cutting at 0"),  # a timid one
    ],
)
def test_boundary(ax, model, labels, ending):
    assert plots.boundary(model, POINTS, labels, ax) is ax
    assert ax.get_title() == f"4 of 4 right{ending}"
    left, line, right, _ = (c.get_paths()[0].vertices[:, 0] for c in ax.collections[2:])
    assert left.max() < 0.01 and right.min() > -0.01 and np.abs(line).max() < 0.01


def test_boundary_at_a_cut_of_your_own(ax):
    plots.boundary(lambda x: x[:, 0], POINTS, LABELS, ax, cut=1.5)
    assert ax.get_title() == "3 of 4 right, cutting at 1.5"
    np.testing.assert_allclose(ax.collections[3].get_paths()[0].vertices[:, 0], 1.5)


@pytest.mark.parametrize("given", [False, True], ids=["own axes", "low axes"])
def test_64_bars_have_labels_that_do_not_overlap(ax, given):
    weights = np.random.default_rng(0).normal(size=64)
    ax = plots.attribution(
        tg.attribute(lambda x: x @ weights, np.ones(64)), ax=ax if given else None
    )
    ax.figure.draw_without_rendering()
    for labels in ax.get_yticklabels(), ax.texts:
        boxes = [label.get_window_extent() for label in labels]
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert len(ax.get_yticks()) >= 10 if given else len(ax.get_yticks()) == len(ax.texts) == 64
    assert f"x[{np.abs(weights).argmax()}]" in texts(ax.get_yticklabels())


def test_gradients_by_layer(ax):
    model = tg.nn.MLP([2, 3, 2], seed=0)
    unused = Value(1)
    y = tg.cross_entropy(model(POINTS), LABELS) + 0 * unused
    assert plots.gradients(y, ax) is ax
    assert texts(ax.get_xticklabels()) == ["layer 1", "layer 2", "unused"]
    first = np.concatenate([g.ravel() for g in tg.gradients(y, model[0].parameters())])
    assert ax.lines[0].get_ydata()[0] == pytest.approx(np.sqrt(np.mean(first**2)))
    assert texts(ax.texts) == ["0"] and not model[0].weight.grad.any()


@pytest.mark.parametrize("steps", [25, 300])
def test_gradients_of_groups_with_no_variables(ax, steps):
    W, h = Value(0.4 * np.eye(3), "W"), tg.const([0.1, 0.2, 0.3])
    with tg.group("all"):
        for k in range(steps):
            with tg.group(f"step {k}"):
                h = tg.tanh(h @ W)
    plots.gradients(h.sum(), ax)
    labels, sizes = texts(ax.get_xticklabels()), ax.lines[1].get_ydata()
    assert labels[:2] == ["W", "all / step 0"] and len(labels) <= 17
    assert len(sizes) == steps and sizes[-1] == 1
    assert sizes[0] == pytest.approx(0.4 ** (steps - 1), rel=0.01, abs=0)


def test_attribution(ax):
    result = tg.attribute(lambda x: x @ [2, -3], [1, 1])
    assert plots.attribution(result, ["size", "age"], ax) is ax
    assert [bar.get_width() for bar in ax.patches] == [2, -3]
    assert texts(ax.get_yticklabels()) == ["size", "age"]
    (image,) = plots.attribution(tg.attribute(tg.sum, [[1, 2], [3, -1]])).images
    assert image.get_array().tolist() == [[1, 2], [3, -1]] and image.get_clim() == (-3, 3)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: plots.loss(), TypeError, "nothing to plot"),
        (lambda: plots.loss(Value(1)), TypeError, "history"),
        (lambda: plots.loss([]), tg.ShapeError, "empty"),
        (lambda: plots.loss([1], ax="left"), TypeError, "Axes"),
        (lambda: plots.descent(x := Value(1), x, [1]), tg.ShapeError, "exactly two"),
        (lambda: plots.boundary(tg.sum, [1, 2], [0, 1]), tg.ShapeError, r"\(n, 2\)"),
        (lambda: plots.boundary(tg.sum, POINTS, LABELS), tg.ShapeError, "for each point"),
        (lambda: plots.boundary(tg.exp, POINTS, LABELS + 1), ValueError, "from 0 to 1"),
        (lambda: plots.boundary(tg.exp, POINTS, LABELS, cut=0), ValueError, "one output"),
        (lambda: plots.boundary(tg.exp, POINTS, LABELS, cut="0"), TypeError, "a number"),
        (lambda: plots.boundary(None, POINTS, LABELS), TypeError, "model"),
        (lambda: plots.boundary(tg.exp, np.eye(11, 2), range(11)), tg.TooLargeError, "10 classes"),
        (lambda: plots.gradients(sum(map(Value, range(101)))), tg.TooLargeError, "tg.group"),
        (lambda: plots.gradients(tg.const(1)), ValueError, "no variable"),
        (lambda: plots.attribution([1, 2]), TypeError, "tg.attribute"),
        (lambda: plots.attribution(tg.attribute(tg.sum, [1]), "ab"), tg.ShapeError, "one name"),
        (lambda: plots.attribution(tg.attribute(tg.sum, [1] * 101)), tg.ShapeError, "100 bars"),
    ],
)
def test_bad_input_leaves_no_empty_figure(call, error, words):
    plt.close("all")
    with pytest.raises(error, match=words):
        call()
    assert not plt.get_fignums()
