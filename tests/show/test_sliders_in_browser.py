"""Sliders in a real JupyterLab. The tests share one page, with a panel for each."""

import numpy as np
import pytest
from playwright.sync_api import expect

expect.set_options(timeout=60_000)
START = "import numpy as np, teachgrad as tg; from teachgrad import Value"
CELLS = {
    "untidy": "tg.sliders(lambda a, b, c: a * b + c, a=2.25, b=3.14, c=9.81)",
    "matrix": "W = Value(np.random.default_rng(0).normal(size=(2, 2)))\n"
    "x = Value([1 / 3, 255]); y = (W @ x).sum(); matrix = tg.sliders(y); matrix",
    "ask": "print([c.value for c in matrix.controls.values()] == [*W.data.flat, *x.data])\n"
    "matrix.controls['x[1]'].value = 123.456",
    "area": "tg.sliders(lambda side: side * side, side=(0, 6))",
    "branch": "def f(x): return x if x > 0 else 0\ntg.sliders(f, x=1)",
    "log": "tg.sliders(lambda x, w: tg.log(x) * w, x=0.03, w=3)",
    "names": "tg.sliders(lambda learning_rate, learning_time_of_the_second_hidden_layer_in_hours:\n"
    "    learning_rate * learning_time_of_the_second_hidden_layer_in_hours)",
    "many": "tg.sliders(sum(Value(k, f'<b>{k}') for k in range(32)), gradients=False)",
}


class Panel:
    def __init__(self, page, name):
        self.page, self.cell = page, page.locator(".jp-Cell").nth(list(CELLS).index(name) + 1)
        self.cell.scroll_into_view_if_needed()
        self.drawing = self.cell.locator(".tg-pane > svg")
        self.sentence, self.problem = map(self.cell.locator, (".tg-move", ".tg-problem"))
        self.result = self.cell.locator(".tg-result output")
        expect(self.drawing).to_be_visible()

    def bar(self, name):
        return self.cell.get_by_role("slider", name=name, exact=True)

    def field(self, name):
        return self.cell.get_by_label(f"Value of {name}", exact=True)

    def numbers(self):
        return [field.input_value() for field in self.cell.get_by_label("Value of").all()]

    def drag(self, name, *stops):
        bar = self.bar(name)
        bar.hover()
        box = bar.bounding_box()
        low, high, now = bar.evaluate("bar => [bar.min, bar.max, bar.value].map(Number)")
        ends = box["x"] + 8, box["x"] + box["width"] - 8  # of the handle's centre
        first, *rest = np.interp([now, *stops], (low, high), ends)
        self.page.mouse.move(first, y := box["y"] + box["height"] / 2)
        self.page.mouse.down()
        for x in rest:
            self.page.mouse.move(x, y, steps=6)
        self.page.mouse.up()

    def type(self, name, words):
        self.field(name).fill(words)
        self.field(name).press("Enter")

    def reset(self):
        self.cell.get_by_role("button", name="Reset").click()
        expect(self.sentence).to_contain_text("Move a slider")


@pytest.fixture(scope="module")
def page(server):
    page = server.run(START, *CELLS.values(), height=4000)
    yield page
    page.context.close()


def test_the_start_is_shown_as_given_and_reset_returns_to_it(page):
    panel = Panel(page, "untidy")
    panel.drag("c")  # a press on the handle moves nothing
    first = panel.drawing.text_content()
    assert panel.numbers() == ["2.25", "3.14", "9.81"] and "c = 9.81" in first
    expect(panel.result).to_have_text("y = 16.875")
    expect(panel.sentence).to_have_text("Move a slider to test the gradient.")
    panel.cell.get_by_label("Zoom in").click()
    zoomed = panel.drawing.bounding_box()["width"]
    assert zoomed > float(panel.drawing.get_attribute("width"))
    panel.drag("a", 4)
    panel.drag("b", -10)
    expect(panel.result).to_have_text("y = −30.19")
    panel.reset()
    expect(panel.result).to_have_text("y = 16.875")
    assert panel.numbers() == ["2.25", "3.14", "9.81"] and panel.drawing.text_content() == first
    assert panel.drawing.bounding_box()["width"] == zoomed


def test_a_key_moves_one_step_and_a_drag_can_find_the_start(page):
    panel = Panel(page, "untidy")
    panel.bar("a").press("ArrowUp")
    expect(panel.sentence).to_contain_text("a moved by 0.1: the gradient predicted Δy = 0.314,")
    assert panel.numbers()[0] == "2.35"
    panel.drag("a", -3, 2.25)
    expect(panel.result).to_have_text("y = 16.875")
    panel.reset()


def test_a_graph_keeps_its_numbers_and_python_moves_the_sliders(page):
    panel = Panel(page, "matrix")
    expect(panel.field("x[1]")).to_have_value("123.456")
    panel.reset()
    assert panel.numbers() == ["0.125730", "−0.132105", "0.640423", "0.104900", "0.333333", "255"]
    for key, words in ("ArrowRight", "moved by 0.01"), ("ArrowLeft", "moved by −0.01"):
        panel.bar("x[0]").press(key)
        expect(panel.sentence).to_contain_text(words)
    ask = page.locator(".jp-Cell").nth(list(CELLS).index("ask") + 1)
    ask.locator(".cm-content").click()
    page.keyboard.press("Control+Enter")
    expect(panel.field("x[1]")).to_have_value("123.456")
    expect(ask.locator(".jp-OutputArea")).to_have_text("True")


def test_a_prediction_is_for_the_whole_drag(page):
    panel = Panel(page, "area")
    panel.drag("side", 5.5, 4)
    expect(panel.sentence).to_have_text(
        "side moved by 1: the gradient predicted Δy = 6, the actual Δy = 7."
    )
    panel.drag("side", 5)
    expect(panel.sentence).to_contain_text("predicted Δy = 8, the actual Δy = 9.")
    for _ in range(5):  # a held key
        page.keyboard.down("ArrowRight")
    page.keyboard.up("ArrowRight")
    expect(panel.sentence).to_contain_text("predicted Δy = 5, the actual Δy = 5.25.")


def test_typed_numbers_are_kept_or_refused(page):
    panel = Panel(page, "area")
    panel.type("side", " 1.2345 ")
    expect(panel.result).to_have_text("y = 1.52399025")
    for words, why in ("2,5", "a point for decimals"), ("", "one number"), ("7", "from 0 to 6"):
        panel.type("side", words)
        assert why in panel.field("side").evaluate("field => field.validationMessage")
    panel.field("side").blur()
    assert panel.numbers() == ["1.2345"]
    panel.reset()


def test_a_drag_into_the_other_branch(page):
    panel = Panel(page, "branch")
    panel.drag("x", -2)
    expect(panel.sentence).to_contain_text("x moved by −3: the gradient predicted Δy = −3")
    expect(panel.sentence).to_contain_text("different branch")
    expect(panel.drawing).to_contain_text("∂y/∂x = 0")
    expect(panel.problem).to_be_hidden()


def test_steps_reach_exactly_0_where_log_has_no_value_and_no_gradient(page):
    panel = Panel(page, "log")
    expect(panel.drawing).to_contain_text("∂y/∂x = 100")
    for _ in range(3):
        panel.bar("x").press("PageDown")
    expect(panel.result).to_have_text("y has no value here")
    assert panel.numbers()[0] == "0"
    panel.drag("x", -0.1)
    expect(panel.drawing).to_contain_text("x = −0.1")
    expect(panel.problem).to_contain_text("log")
    expect(panel.drawing).to_contain_text("∂y/∂x = ·")
    panel.reset()
    expect(panel.problem).to_be_hidden()
    expect(panel.drawing).to_contain_text("∂y/∂x = 100")


def test_names_show_whole(page):
    panel, long = Panel(page, "names"), "learning_time_of_the_second_hidden_layer_in_hours"
    names = panel.cell.locator(".tg-rows span")
    expect(names).to_have_text(["learning_rate", long])
    assert names.evaluate_all("names => names.every((e) => e.scrollWidth <= e.clientWidth)")
    panel.bar(long).press("End")
    chart = panel.cell.locator(".tg-chart > svg")
    inner, outer = chart.get_by_text(long).bounding_box(), chart.bounding_box()
    assert outer["x"] <= inner["x"] <= outer["x"] + outer["width"] - inner["width"]


def test_inputs_left_out_are_counted_and_names_stay_text(page):
    panel = Panel(page, "many")
    expect(panel.cell.locator(".tg-rows span").last).to_have_text("<b>23")
    expect(panel.cell.locator(".tg-said")).to_contain_text("8 inputs with no slider: <b>24, ")
    expect(panel.cell.locator(".tg-chart")).to_contain_text("<b>0")


@pytest.mark.parametrize("control", [Panel.bar, Panel.field])
def test_the_cell_can_be_run_from_a_control(page, control):
    panel = Panel(page, "area")
    panel.type("side", "2")
    expect(panel.result).to_have_text("y = 4")
    control(panel, "side").press("Control+Enter")
    expect(panel.result).to_have_text("y = 9")
