import matplotlib.pyplot as plt
import pytest

import teachgrad as tg


@pytest.mark.parametrize("size", [(5.5, 3.6), (3.5, 3.2)])
@pytest.mark.parametrize("lr", [0.02, 0.2, 0.45, 0.6])
def test_labels_are_whole_and_clear_of_the_paths_and_the_legend(lr, size):
    u, v = tg.Value(-4), tg.Value(1)
    valley, runs = u**2 / 20 + 2 * v**2, {}
    for momentum in (0, 0.8):
        u.data, v.data = -4, 1
        runs[f"momentum {momentum}"] = tg.descend(
            valley, tg.optim.SGD([u, v], lr, momentum), steps=25
        )
    figure, ax = plt.subplots(figsize=size, layout="constrained")
    tg.plots.descent(valley, [u, v], runs, ax)
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in ax.texts if label.get_text() != "start"]
    paths = [ax.transData.transform_path(line.get_path()) for line in ax.lines]
    legend = ax.get_legend().get_window_extent()
    plt.close(figure)
    assert len(boxes) >= 2
    for box in boxes:
        assert ax.bbox.contains(*box.min) and ax.bbox.contains(*box.max)
        assert not box.overlaps(legend)
        assert not any(path.intersects_bbox(box, filled=False) for path in paths)
