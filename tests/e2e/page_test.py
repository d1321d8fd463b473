"""The page that `fgc show -o graph.html` writes, in a real browser."""

import html
import json
import re
import shutil
import subprocess

import pytest

BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome", "chrome"])), None)
pytestmark = pytest.mark.skipif(not BROWSER, reason="there is no chromium or chrome on PATH")

# Uses the page as a person does, through its document alone, and leaves what `steps` returns in #answer.
DRIVER = """<script>{
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((element) => element.textContent);
const box = (title) => all(".box").find((element) => element.querySelector(".title").textContent === title);
const click = (element) => element.dispatchEvent(new MouseEvent("click", { bubbles: true }));
const toggle = (title) => click(box(title).querySelector(".chevron"));
const press = (key) => document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
const type = (value) => Object.assign(all("#search")[0], { value }).dispatchEvent(new Event("input"));
const leave = (answer) => {
  document.body.append(Object.assign(document.createElement("pre"), { id: "answer" }));
  all("#answer")[0].textContent = JSON.stringify(answer);
};
const steps = () => { STEPS };
try { const value = steps(); leave({ value, errors }); } catch (error) { leave({ errors: [...errors, error.stack] }); }
}</script>"""
WATCHER = "<script>const errors = []; addEventListener('error', (event) => errors.push(event.message));</script>"

NET = """func @main(%x: f32[8, 4], %w: f32[4, 6], %v: f32[ROWS, 2]) {
  %a = MatMul(%x, %w) scope "Default/fc-Dense/MatMul-op0" at "net.py":12
  %b = ReLU(%a) scope "Default/fc-Dense/ReLU-op0" at "net.py":13
  %c = MatMul(%b, %v) scope "Default/head-Dense/MatMul-op1" at "net.py":21
  %d = Tanh(%c) scope "Default/head-Dense/Tanh-op0" at "net.py":22
  return %d
}"""
SOUND, BROKEN = NET.replace("ROWS", "6"), NET.replace("ROWS", "7")


def browse(fgc, model, steps, *flags):
    """What the JavaScript `steps` returns on the model's page, which must throw nothing."""
    fgc("show", fgc.write("model.fg", model), "-o", "graph.html", *flags, status=None)
    page = (fgc.folder / "graph.html").read_text(encoding="utf-8")
    fgc.write("driven.html", page.replace("<body>", "<body>" + WATCHER, 1) + DRIVER.replace("STEPS", steps))
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--dump-dom"]
    command = [BROWSER, *options, "--window-size=1400,1000", f"--user-data-dir={fgc.folder / 'browser'}"]
    command.append((fgc.folder / "driven.html").as_uri())
    environment = fgc.environment | {"HOME": str(fgc.folder)}
    document = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", timeout=120, check=True)
    answer = json.loads(html.unescape(re.search(r'<pre id="answer">(.*?)</pre>', document.stdout)[1]))
    assert not answer["errors"]
    return answer["value"]


def chain(length, scope):
    steps = "".join(f'%x{k + 1} = Neg(%x{k}) scope "Default/{scope(k)}Neg-op{k}"\n' for k in range(length - 1))
    return f"func @main(%x0: f32[3]) {{\n{steps}%y = Tanh(%x{length - 1})\nreturn %y }}"


def test_a_layer_folds_and_unfolds(fgc):
    steps = """const look = () => texts(".op .title");
               const before = look(); toggle("fc");
               const folded = look(); press("Enter");
               return [before, folded, look()]"""
    before, folded, after = browse(fgc, SOUND, steps)
    assert before == after == ["MatMul", "ReLU", "MatMul", "Tanh"]
    assert folded == ["MatMul", "Tanh"]


def test_a_graph_that_calls_itself_is_one_group(fgc):
    model = """func @main(%x: i32[]) { %y = @count(%x) return %y }
               func @count(%x) { %c = Less(%x, 9) %f = Switch(%c, @more, @done) %y = %f(%x) return %y }
               func @more(%x) { %n = Add(%x, 1) %y = @count(%n) return %y }
               func @done(%x) { return %x }"""
    steps = """press("u"); const unfolded = texts(".graph .title"); press("c");
               return [unfolded.sort(), texts(".graph .title")]"""
    assert browse(fgc, model, steps) == [["count", "done", "more"], ["count"]]


def test_edges_show_their_shapes(fgc):
    shapes = browse(fgc, SOUND, 'press("c"); return texts(".shape")')
    assert sorted(shapes) == ["f32[4, 6]", "f32[6, 2]", "f32[8, 2]", "f32[8, 4]", "f32[8, 6]"]


def test_a_diagnostic_is_shown_in_place(fgc):
    steps = """const marked = () => texts(".box.error .title, .box.error .badge");
               const atFirst = marked(); press("c");
               const folded = marked(); click(all("#diagnostics button")[0]);
               return [atFirst, folded, marked(), texts(".box.error .message")[0], texts("#details dd")]"""
    at_first, folded, after_jump, message, details = browse(fgc, BROKEN, steps)
    assert at_first == after_jump == ["MatMul", "!"]
    assert folded == ["head", "1"]
    assert message.startswith("E0203")
    assert "net.py:21" in details


def test_search_unfolds_what_it_finds(fgc):
    steps = """const look = () => texts("#tally, .selected .title, .open .title");
               const find = (query) => { press("c"); type(query); return look(); };
               const first = find("matmul"); press("n");
               return [first, look(), ...["head", "f32[8, 6]", "net.py:22", "absent"].map(find)]"""
    assert browse(fgc, SOUND, steps) == [
        ["1 of 2", "fc", "MatMul"],
        ["2 of 2", "head", "MatMul"],
        ["1 of 2", "head", "MatMul"],
        ["1 of 2", "fc", "MatMul"],
        ["1 of 1", "head", "Tanh"],
        ["none", "head"],
    ]


def test_time_by_layer(fgc):
    words = ["bench", fgc.write("model.fg", SOUND), "--seconds", 0, "--profile", "--format", "json"]
    report = json.loads(fgc(*words, stderr=subprocess.DEVNULL))
    times = {"fc": 1.0, "head": 3.0}
    report["layers"] = [report["layers"][0] | {"layer": layer, "ms": ms} for layer, ms in times.items()]
    steps = """press("c");
               const heat = (title) => Number(box(title).style.getPropertyValue("--heat"));
               return [texts(".folded .time"), texts("#profile .name"), heat("fc") < heat("head")]"""
    shown = browse(fgc, SOUND, steps, "--profile", fgc.write("profile.json", json.dumps(report)))
    assert shown == [["1.00 ms · 25.0%", "3.00 ms · 75.0%"], ["head", "fc"], True]


@pytest.mark.parametrize("name", ["</script><img src=x onerror=alert(1)>", "<!--<script>", "/*SCRIPT*/", "__proto__"])
def test_a_name_stays_text(name, fgc):
    model = f'func @main(%"{name}": f32[2]) {{ %y = Neg(%"{name}") return %y }}'
    steps = 'click(all(".input")[0]); return [texts(".input .title, #details h2"), all("img").length]'
    assert browse(fgc, model, steps) == [[name, name + "input"], 0]


@pytest.mark.parametrize(
    "scope", [lambda k: "", lambda k: f"stage{k // 500}-Stage/block{k // 10}-Block/"], ids=["flat", "nested"]
)
def test_five_thousand_nodes(scope, fgc):
    steps = """press("u"); press("f");
               const drawn = all(".op").length; type("tanh");
               return [drawn, texts(".selected .title")]"""
    assert browse(fgc, chain(5000, scope), steps) == [5000, ["Tanh"]]
