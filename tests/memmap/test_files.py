"""The picture, and how outputs are written."""

from xml.etree import ElementTree

import pytest

from memmap.allocations import AWKWARD_NAMES, Allocations, scattered, small, with_names

SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture
def picture(tenon, tmp_path):
    def draw(plan):
        assert tenon("map", plan.save(tmp_path / "plan.csv"), "-o", tmp_path / "map.svg") == ""
        return ElementTree.parse(tmp_path / "map.svg").getroot()

    return draw


def rectangles(root):
    """Left, top, width and height by title."""
    titled = [shape for shape in root.iter(f"{SVG}rect") if len(shape)]
    return {shape[0].text: [float(shape.get(name)) for name in ("x", "y", "width", "height")] for shape in titled}


def test_rectangles_are_addresses_against_time(picture):
    root = picture(small())
    shapes = rectangles(root)
    left, top, node, mib = shapes["tokens, 1 MiB"]

    def place(first, nodes, offset, size):
        return pytest.approx([left + first * node, top - (offset + size - 1) * mib, nodes * node, size * mib], abs=0.6)

    assert shapes["q-0, 4 MiB"] == place(0, 6, 1, 4)
    assert shapes["scratch of wide-0, 1 MiB"] == place(4, 1, 7, 1)
    assert shapes["result, 1 MiB"] == place(6, 2, 0, 1)
    assert shapes["a gap of 1 MiB"] == place(4, 1, 0, 1)
    assert root.find(f"{SVG}path[@class='view']")[0].text == "q-0 (view), a view of q-0"


def test_a_weight_has_its_layers_column_and_an_area_like_its_size(picture):
    shapes = rectangles(picture(small()))
    embedding, query, up, next_up = (
        shapes[title]
        for title in (
            "token_embd.weight, 3 MiB",
            "blk.0.attn_q.weight, 512 KiB",
            "blk.0.ffn_up.weight, 1.5 MiB",
            "blk.1.ffn_up.weight, 1.5 MiB",
        )
    )
    assert embedding[0] < query[0] == up[0] < next_up[0]
    assert embedding[2] * embedding[3] == pytest.approx(6 * query[2] * query[3], rel=0.01)


def test_a_long_graph_gets_a_close_up(picture):
    plan = scattered(400, 0)
    plan.add("logits", "MUL_MAT", 100, 1000, (410, 410))
    root = picture(plan)
    assert "Around the peak" in root.itertext()
    assert rectangles(root)["logits, 1000 B"][2] == pytest.approx(6)
    assert "Around the peak" not in picture(small()).itertext()


def test_names_stay_text(picture):
    root = picture(with_names(AWKWARD_NAMES))
    assert list(rectangles(root)) == [f"{name}, 1 MiB" for name in AWKWARD_NAMES.values()]
    assert {shape.tag.removeprefix(SVG) for shape in root.iter()} == {"svg", "style", "rect", "path", "text", "title"}


def test_an_empty_graph_and_an_endless_one(picture):
    assert "0 B in 0 buffers; 0 tensors, 0 nodes." in picture(Allocations()).itertext()
    plan = Allocations()
    plan.add("x", "ADD", 2**53 - 1, 2**53 - 1, (2**52, 2**53 - 1))
    assert "x, 8 PiB" in rectangles(picture(plan))


def test_never_overwrites_an_input(tenon, tmp_path):
    first, second = small().save(tmp_path / "first.csv"), small().save(tmp_path / "second.svg")
    (tmp_path / "soft.html").symlink_to(second)
    (tmp_path / "hard.html").hardlink_to(second)
    for name in "second.svg", "soft.html", "hard.html":
        assert "would overwrite the input" in tenon.refuses("map", first, second, "-o", tmp_path / name)
    with second.open() as stdin:
        assert b"would overwrite the input" in tenon.attempt("map", "-", "-o", second, stdin=stdin).stderr
    assert second.read_text() == small().text()


def test_a_failure_leaves_the_output_as_it_was(tenon, tmp_path):
    good, output = small().save(tmp_path / "good.csv"), tmp_path / "map.html"
    output.write_text("old")
    assert "cannot open" in tenon.refuses("map", good, tmp_path / "absent.csv", "-o", output)
    assert "cannot write" in tenon.refuses("map", good, "-o", tmp_path / "absent" / "map.html")
    assert "ends in .html or .svg" in tenon.refuses("map", good, "-o", tmp_path / "map.png", status=2)
    assert "PATH is required" in tenon.refuses("map", "-o", output, status=2)
    assert output.read_text() == "old"
    assert sorted(tmp_path.iterdir()) == [good, output]
