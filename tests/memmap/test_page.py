"""The page in Chromium, used with the mouse and the keyboard."""

import pytest

from memmap.allocations import AWKWARD_NAMES, MIB, Allocations, scattered, small, with_names
from memmap.browser import CTRL, SHIFT


@pytest.fixture
def show(browser, tenon, tmp_path):
    """Opens the page of some plans. Afterwards it must have loaded nothing else and met no error."""
    path = tmp_path / "map.html"

    def open_page(*plans):
        tenon("map", *(plan.save(tmp_path / f"{i}.csv") for i, plan in enumerate(plans)), "-o", path)
        browser.open(path)
        return browser

    yield open_page
    assert browser.evaluate("window.ran") is None
    assert browser.seen("Runtime.exceptionThrown") == []
    assert [event for event in browser.seen("Log.entryAdded") if event["entry"]["level"] == "error"] == []
    assert [event["request"]["url"] for event in browser.seen("Network.requestWillBeSent")] == [path.as_uri()]


def cell(node, mib):
    """The middle of a node and a MiB, in fractions of the small plan's chart."""
    return (node + 0.5) / 8, (mib + 0.5) / 8


def details(page):
    """The heading, under "name", and the facts. Empty while hidden."""
    names, values = page.each("#details dt"), page.each("#details b, #details dd")
    return dict(zip(["name", *names], values, strict=False))


def hover(page, x, y, selector=".plot", index=0):
    page.mouse("Moved", page.point(selector, x, y, index))
    return details(page)


def colour(page, x, y):
    pixel = f"e.getContext('2d').getImageData({x} * e.width, {1 - y} * e.height, 1, 1).data"
    return page.each("canvas.boxes", f"`rgb(${{{pixel}.slice(0, 3).join(', ')}})`")[0]


def axes(page, name):
    return page.each(f".card:not(.by-layer) .{name}-axis", "[...e.children].map((label) => label.innerText)")


def test_a_tensor_is_drawn_in_the_colour_that_the_legend_gives_it(show):
    page = show(small())
    legend = dict(page.each(".legend li", "[e.innerText, e.firstChild.style.background]"))
    assert colour(page, *cell(3, 1)) == legend["q"]
    assert colour(page, *cell(6, 4)) == legend["exp"]
    assert colour(page, *cell(7, 0)) == legend["result"]
    assert colour(page, *cell(3, 6)) not in legend.values()


def test_hovering_gives_details(show):
    page = show(small())
    assert hover(page, *cell(3, 1)) == {
        "name": "q-0",
        "size": "4 MiB (4,194,304 bytes)",
        "offset": "1 MiB (1,048,576 bytes)",
        "op": "MUL_MAT",
        "type": "f32 1048576x1x1x1",
        "storage": "transient",
        "node": "0",
        "alive": "nodes 0 to 5",
        "views": "1",
    }
    assert hover(page, *cell(1, 3))["view of"] == "q-0, from byte 2,097,152"
    assert hover(page, *cell(4, 7))["name"] == "scratch of wide-0"
    assert hover(page, *cell(2, 6)) == {}
    curve = [hover(page, *cell(node, 0), ".curve")["alive"] for node in range(8)]
    assert [text[:5] for text in curve] == [f"{mib} MiB" for mib in (5, 4, 4, 4, 7, 4, 5, 1)]


def test_a_cache_is_shown_by_layer_or_by_address(show):
    page = show(small())
    assert page.each(".by-layer .x-axis span") == ["0", "1", "0", "1"]
    assert hover(page, 0.75, 0.25, index=1)["name"] == "cache_k_l1"
    page.click(page.point(".arrange"))
    assert hover(page, 0.75, 0.25, index=1)["name"] == "cache_k_l0"
    assert hover(page, 2.5 / 8, 0.55, index=1)["name"] == "cache_k_l1 (view)"


def test_search_fades_the_rest_and_goes_through_the_matches(show):
    page = show(small())
    matching, other = colour(page, *cell(3, 1)), colour(page, *cell(6, 4))
    page.type("#search", "mul_mat -0")
    assert page.each("#matches") == ["4 matches, 1 without memory"]
    assert colour(page, *cell(3, 1)) == matching
    assert colour(page, *cell(6, 4)) != other
    for name, storage in ("scores-0", "fused"), ("q-0", "transient"), ("wide-0", "transient"):
        page.press("Enter")
        assert (details(page)["name"], details(page)["storage"]) == (name, storage)
    page.type("#search", "[.*")
    page.press("Enter")
    assert page.each("#matches") == ["0 matches"]


def test_zooming_and_panning(show):
    page = show(small())
    whole = axes(page, "x"), axes(page, "y")
    assert whole == ([list("01234567")], [["0 B", "2 MiB", "4 MiB", "6 MiB", "8 MiB"]])

    page.drag(page.point(".plot", 0.5, 0.5), page.point(".plot", 0.75, 0.5))
    assert (axes(page, "x"), axes(page, "y")) == ([["4", "5"]], whole[1])
    assert hover(page, 0.1, 6 / 8)["name"] == "wide-0"
    page.drag(page.point(".plot", 0.75), page.point(".plot", 0.25), SHIFT)
    assert axes(page, "x") == [["5", "6"]]
    page.click(page.point(".reset"))
    assert (axes(page, "x"), axes(page, "y")) == whole

    for _ in range(5):
        page.mouse("Wheel", page.point(".plot", *cell(4, 7)), deltaX=0, deltaY=-100, modifiers=CTRL)
    assert hover(page, *cell(4, 7))["name"] == "scratch of wide-0"
    assert "0 B" not in axes(page, "y")[0]
    page.click(page.point(".plot"), count=2)
    assert (axes(page, "x"), axes(page, "y")) == whole

    page.press("+")
    assert axes(page, "x") == [list("2345")]
    page.press("ArrowRight")
    assert axes(page, "x") == [list("3456")]


def test_two_plans_side_by_side_share_scale_and_zoom(show):
    page = show(small(), with_names("ab"), with_names("c"))
    left, right = page.point(".plot"), page.point(".plot", index=1)
    assert left["x"] < right["x"] and left["y"] == right["y"]
    assert page.each(".card h2")[:2] == ["CPU compute: 8 MiB", "CPU compute: 2 MiB"]
    assert hover(page, 0.9, 1.5 / 8, index=1)["name"] == "b"
    page.drag(page.point(".plot", 0.5, 0.1), page.point(".plot", 0.5, 0.3))
    assert axes(page, "y")[0] == axes(page, "y")[1] == ["1 MiB", "1.25 MiB", "1.5 MiB", "1.75 MiB", "2 MiB", "2.25 MiB"]

    page.click(page.point("#link input"))
    assert [labels[-1] for labels in axes(page, "y")] == ["8 MiB", "2 MiB"]
    page.each("select:last-of-type", "e.ariaLabel == 'Right plan' && e.focus()")
    page.call("Input.dispatchKeyEvent", type="keyDown", key="ArrowDown", windowsVirtualKeyCode=40)
    assert page.each(".card h2")[:2] == ["CPU compute: 8 MiB", "CPU compute: 1 MiB"]


def test_names_stay_text(show):
    plan = with_names(AWKWARD_NAMES)
    markup = "<img src=x onerror=window.ran=1></script>"
    for row in plan.rows:
        row.update(buffer_name=markup, op=markup, type=markup, shape=markup)
    page = show(plan)
    names = list(AWKWARD_NAMES.values())
    assert [hover(page, 0.5, (i + 0.5) / len(names))["name"] for i in range(len(names))] == names
    assert page.each("td:first-child") == names
    assert page.each(".card h2") == [f"{markup} compute: 7 MiB"]
    assert page.evaluate("[document.scripts.length, document.images.length]") == [2, 0]


def test_a_peak_of_one_step_in_thousands_can_be_seen_and_hovered_over(show):
    plan = scattered(3000, 0)
    plan.add("logits", "MUL_MAT", 100, 1000, (3010, 3010))
    page = show(plan)
    assert colour(page, 0.997, 0.5) == page.each(".legend .swatch", "e.style.background")[0]
    assert hover(page, 0.997, 0.5)["name"] == "logits"


def test_an_empty_graph(show):
    assert show(Allocations()).each(".caption") == ["0 B in 0 buffers; 0 tensors, 0 nodes."]


def test_one_tensor_among_twenty_thousand_can_be_found(show):
    plan = scattered(20_000, 0, MIB)
    plan.rows[12_345].update(tensor_name="needle", offset=100 * MIB, size=64)
    page = show(plan)
    assert page.evaluate("document.querySelectorAll('*').length") < 300
    page.type("#search", "needle")
    page.press("Enter")
    assert "12,340" in axes(page, "x")[0]
    assert hover(page, 0.5, 16.5 / 17)["name"] == "needle"
