import os
import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from graphs import op_cases, weighted
from pictures import lines

import teachgrad as tg
from teachgrad import Value
from teachgrad.show.graph import render
from teachgrad.show.graph.frames import FILL_AND_BORDER, GREY

BLUE = FILL_AND_BORDER["output"][0]


def test_names_values_gradients_and_local_derivatives():
    a, b = Value(2), Value(-3)
    h = a * b
    y = h + 10
    assert "∂y/∂a = ·" in lines(tg.draw(y).svg)
    y.backward()
    assert sorted(lines(tg.draw(y).svg)) == sorted(
        ["a = 2", "b = −3", "h = −6", "10", "y = 4", "×", "+", "×(−3)", "×2", "×1"]
        + ["∂y/∂a = −3", "∂y/∂b = 2", "∂y/∂h = 1", "∂y/∂y = 1"]
    )


def test_zero_is_not_tiny():
    a, b = Value(1), Value(1)
    y = 0 * a + 1e-6 * b
    y.backward()
    assert {"∂y/∂a = 0", "∂y/∂b = 1e−6"} <= set(lines(tg.draw(y).svg))


def test_operands_are_told_apart_and_repeated():
    x = Value(7)
    minus = tg.draw(x - Value(4)).svg
    assert minus.count("<ellipse") == 1 and {"−", "1st", "2nd"} <= set(lines(minus))
    assert tg.draw(x * x).dot.source.count("n0 -> ") == 2


def test_only_a_single_output_is_blue():
    x = Value(1)
    assert BLUE in tg.draw(x + 1).svg and BLUE not in tg.draw(x + 1, x * 2).svg


def test_tensors_show_numbers_or_a_summary():
    small, large = Value([[1, 2], [3, 4]]), Value(np.arange(20).reshape(2, 10))
    y = (small @ large).sum()
    y.backward()
    expected = {"small (2×2)", "3  4", "45  145", "large (2×10)", "from 0 to 19"}
    assert expected | {"∂y/∂large: rms 5.099"} <= set(lines(tg.draw(y).svg))


def test_stale_and_summed_numbers_are_flagged():
    x, w = Value([1.0]), Value(5)
    y = x[0] * w
    y.backward()
    assert not lines(tg.draw(y).svg, fill=GREY)
    y.backward()
    assert "grad = 2" in lines(tg.draw(y).svg) and "sum of 2 backward passes" in tg.draw(y).svg
    x.data[0] = 3
    grey = lines(tg.draw(y).svg, fill=GREY)
    assert "y = 5" in grey and "w = 5" not in grey
    grey = lines(tg.draw(y.forward()).svg, fill=GREY)
    assert "y = 15" not in grey and "grad = 2" in grey


def test_another_outputs_gradient_is_not_passed_off_as_this_ones():
    x = Value(2)
    h = x * 3
    (h * h).backward()
    assert "grad = 36" in lines(tg.draw(h).svg) and "another output" in tg.draw(h).svg


LABELS = [
    "w_{1}",
    "x<0",
    "a&b",
    "θ₁",
    "重み",
    "&amp;",
    r"\N\\",
    '"]]><b>',
    "{n0.v:text}",
    "2",
    "a  b",
]


def test_labels_are_shown_as_typed(tmp_path):
    drawing = tg.draw(tg.stack([Value(1, label) for label in [*LABELS, "a\n\0", " "]]).sum())
    assert {f"{label} = 1" for label in [*LABELS, r"a\n\x00"]} <= set(lines(drawing.svg))
    by_graphviz = lines(render.render(drawing.dot.source, "svg"))
    assert set(LABELS[:-1]) <= set(by_graphviz)


@pytest.mark.parametrize(
    "name, start",
    [("a.svg", b"<svg"), ("a.PNG", b"\x89PNG"), ("a.pdf", b"%PDF"), ("a.dot", b"digraph")],
)
def test_save(tmp_path, name, start):
    tg.draw(Value(1) + 2).save(tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)


def test_every_op_draws():
    outputs = [
        weighted(f)(*map(Value, args)) for name, _, f, _, args in op_cases() if name[-1] == "0"
    ]
    for y in outputs:
        y.backward()
    assert tg.draw(outputs).svg.count("<ellipse") >= 3 * len(outputs)


def test_with_no_dot_it_is_quiet_and_gives_the_same_bytes():
    code = (
        "import teachgrad as tg; a, b = tg.Value(2), tg.Value(3); y = a * b - a / b; y.backward();"
        "d = tg.draw(y, mark={a, b}); print(ascii(d.svg + d.dot.source))"
    )
    envs = [os.environ | {"PATH": "", "PYTHONHASHSEED": seed} for seed in "12"]
    one, two = (
        subprocess.run([sys.executable, "-c", code], env=e, capture_output=True) for e in envs
    )
    assert b"<svg" in one.stdout and one.stdout == two.stdout and one.stderr == b""


def test_with_no_graphviz_it_says_what_to_install(tmp_path, monkeypatch):
    (tmp_path / "pygraphviz.py").write_text("raise ImportError('no libX11')")
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(tg.TeachgradError, match="apt install graphviz.*no libX11"):
        render.render("digraph {}", "svg")


@pytest.mark.skipif(os.name != "posix", reason="the stand-in for dot is a shell script")
def test_the_systems_dot_comes_first_and_has_a_time_limit(tmp_path, monkeypatch):
    (tmp_path / "dot").write_text("#!/bin/sh\nexec sleep 60")
    (tmp_path / "dot").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(render, "TIME_LIMIT", 0.2)
    with pytest.raises(tg.TooLargeError, match="did not finish"):
        render.render("digraph {}", "svg")


@pytest.mark.skipif(os.name != "posix", reason="the stand-in for dot is a shell script")
@pytest.mark.parametrize(
    "script", ["#!/bin/sh\nexit 1", "#!/bin/sh\necho dotfiles", "#!/no/such/shell", "\0"]
)
def test_a_broken_dot_gives_way_to_the_bundled_graphviz(tmp_path, monkeypatch, script):
    (tmp_path / "dot").write_text(script)
    (tmp_path / "dot").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    assert b"<title>apple</title>" in render.render("digraph {apple}", "svg")


def test_save_in_the_home_folder(tmp_path, monkeypatch):
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(tmp_path))
    tg.draw(Value(1) + 2).save("~/x.png")
    assert (tmp_path / "x.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("join", [sum, tg.sum], ids=["deep", "wide"])
def test_a_large_graph_shows_the_part_nearest_the_output(join):
    loss = join([Value(k) for k in range(3000)])
    svg, size = tg.draw(loss).svg, len(tg.topological_order(loss))
    assert f"{size - 300:,} of {size:,} nodes" in svg and "loss = 4.498e6" in lines(svg)


def test_arrows_that_would_span_a_long_graph_start_at_a_name_tag():
    x = Value(1)
    shown = lines(tg.draw(sum([x] * 2000)).svg)
    assert shown.count("x = 1") == 1 and shown.count("from x") > 200


def test_groups_fold_by_depth_and_by_themselves():
    x = Value([1, 1])
    with tg.group("model"):
        with tg.group("layer"):
            h = Value(np.ones((3, 2))) @ x
        out = h * 2
    y = out.sum()
    y.backward()
    folded = {"model", "2 numbers → 3 numbers", "6 parameters", "gradient rms 2"}
    assert folded <= set(lines(tg.draw(y, depth=1).svg))
    assert {"layer", "out (3 numbers)"} <= set(lines(tg.draw(y, depth=2).svg))
    assert "h (3 numbers)" in lines(tg.draw(y).svg)
    with tg.group("long"):
        long = sum([y] * 100)
    assert "long" in lines(tg.draw(long * 2).svg)


@pytest.mark.parametrize(
    "attempt, words",
    [
        (lambda: tg.draw(3.0), "Expected a Value"),
        (lambda: tg.draw(), "needs a Value"),
        (lambda: tg.draw(Value(1), mark="a"), "Expected a Value"),
        (lambda: tg.draw(Value(1), mark=Value(1)), "not in this graph"),
        (lambda: tg.draw(Value(1)).save("a.jpg"), r"\.png"),
    ],
)
def test_bad_input(attempt, words):
    with pytest.raises((TypeError, ValueError), match=words):
        attempt()


def test_an_edited_gradient_is_not_passed_off_as_the_derivative():
    w = Value([1, 2])
    y = (w * w).sum()
    y.backward()
    w.grad[0] = 99
    assert "∂y/∂w" not in lines(tg.draw(y).svg)
    w.grad[:] = 0
    y.backward()
    assert "∂y/∂w" in lines(tg.draw(y).svg)


def test_other_graphs_do_not_make_this_one_stale():
    x = Value(2)
    (y := x * x).backward()
    Value(0).data = 1
    assert not lines(tg.draw(y, x + 1).svg, fill=GREY)


def test_folding_keeps_the_names_of_other_views():
    with tg.group("part"):
        h = tg.sin(Value(1) * 3)
    y = tg.exp(h * 0 + 5)
    assert "v4 = 5" in lines(tg.draw(y, depth=1).svg) and "v4 = v3 + 5" in repr(tg.steps(y))


def test_arrows_stop_at_the_edge_of_a_long_name():
    picture = ElementTree.fromstring(tg.draw(tg.cross_entropy(Value([1, 2]), 0)).svg)
    oval = picture.find(".//{*}ellipse").attrib
    ends = [re.findall(r"([\d.]+),", p.get("d")) for p in picture.findall(".//{*}path")]
    gaps = [abs(float(x) - float(oval["cx"])) for xs in ends for x in xs]
    assert min(gaps) >= float(oval["rx"]) > float(oval["ry"])
