import gzip
import json
import re
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

LLAMA = "scenarios/llama-3-8b-fsdp.json"
CONFIG = {"model_type": "llama", "hidden_size": 512, "intermediate_size": 1024, "num_hidden_layers": 3}
CONFIG |= {"num_attention_heads": 8, "vocab_size": 1000}


def native(*words):
    return json.loads(subprocess.check_output(["build/bin/steptime", *map(str, words), "--json"]))


def field(page, path):
    return page.locator(f'[id="{path}"]')


def downloaded(page, button):
    with page.expect_download() as download:
        page.click(button)
    return Path(download.value.path()).read_text(encoding="utf-8")


def result(page, scenario_has=""):
    """Waits until the JSON has this text and its answer is drawn."""
    page.wait_for_function("text => document.getElementById('json').value.includes(text)", arg=scenario_has)
    expect(page.locator("#playground")).to_have_attribute("data-state", "done")
    return json.loads(downloaded(page, "#save-result"))


def drop(page, name, content):
    script = """([name, bytes]) => {
      const dataTransfer = new DataTransfer();
      dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
      document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
    }"""
    page.evaluate(script, [name, list(content)])


def assert_same(found, expected):
    assert found["step_time_s"] == pytest.approx(expected["step_time_s"], rel=1e-6)
    for key in ("peak_allocated_bytes", "peak_reserved_bytes"):
        assert found["memory"][key] == pytest.approx(expected["memory"][key], rel=1e-6)


def test_every_example_gives_the_native_answer(visit):
    page = visit()
    for path in sorted(Path("scenarios").glob("*.json")):
        page.select_option("#examples", path.stem)
        assert_same(result(page, path.read_text(encoding="utf-8")), native("run", path))


def test_the_site_is_small():
    assert sum(len(gzip.compress(each.read_bytes())) for each in Path("build/web/site").iterdir()) < 2e6


def test_the_answer_follows_a_control_by_keyboard(visit):
    page = visit()
    result(page)
    page.get_by_role("slider", name="Nodes").press("ArrowRight")
    assert_same(result(page, '"nodes": 16'), native("run", LLAMA, "--set", "cluster.nodes=16"))
    field(page, "training.recompute").select_option("full")
    expected = native("run", LLAMA, "--set", "cluster.nodes=16", "--set", "training.recompute=full")
    assert_same(result(page, "recompute"), expected)
    expect(page.locator("#answer .key")).to_contain_text("recompute")
    expect(page.locator("#answer h2", has_text="Memory").first).to_be_visible()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_dropped_config_becomes_the_model_and_travels_in_the_link(visit, encoding, tmp_path):
    page = visit()
    result(page)
    drop(page, "config.json", json.dumps(CONFIG).encode(encoding))
    expected = native("run", LLAMA, "--set", f"model={json.dumps(CONFIG)}")
    assert_same(result(page, "config.json"), expected)
    assert_same(result(visit(page.url), "config.json"), expected)
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    (tmp_path / "scenario.json").write_text(downloaded(page, "#save-scenario"))
    assert_same(native("run", tmp_path / "scenario.json"), expected)
    page.go_back()
    assert_same(result(page, '"llama-3-8b"'), native("run", LLAMA))


def test_a_trainers_config_is_imported_and_asks_for_its_gpu(visit, tmp_path):
    config = Path("docs/examples/trl.yaml")
    page = visit()
    result(page)
    page.set_input_files("#picker", config)
    expect(field(page, "cluster.preset-message")).to_contain_text("is missing")
    field(page, "cluster.preset").select_option("h100-sxm")
    native("import", config, "--set", "cluster.gpu=h100-sxm", "-o", tmp_path / "job.json")
    assert_same(result(page, "h100-sxm"), native("run", tmp_path / "job.json"))

    # Other files that come later join the job, which keeps its GPU.
    files = [config, "docs/examples/accelerate.yaml", "docs/examples/deepspeed.json", tmp_path / "config.json"]
    files[-1].write_text(json.dumps(CONFIG))
    for later in files[1:]:
        page.set_input_files("#picker", later)
    native("import", *files, "--set", "cluster.gpu=h100-sxm", "-o", tmp_path / "job.json")
    assert_same(result(page, "config.json"), native("run", tmp_path / "job.json"))


def test_bad_input_is_named_beside_its_field_and_loses_nothing(visit):
    page = visit()
    before = result(page)
    field(page, "cluster.nodes").fill("many")
    expect(field(page, "cluster.nodes-message")).to_contain_text("many")
    expect(field(page, "cluster.nodes")).to_have_attribute("aria-invalid", "true")
    expect(page.locator("#save-result")).to_be_disabled()
    field(page, "cluster.nodes").fill("8")
    assert_same(result(page, '"nodes": 8'), before)
    expect(field(page, "cluster.nodes-message")).to_be_empty()

    text = page.input_value("#json")
    for name, content, cause in (("notes.txt", b"Dear all", "notes.txt"), ("a.json", b'{"b": 1}', "a.json")):
        drop(page, name, content)
        expect(page.locator("#notice")).to_contain_text(cause)
    assert page.input_value("#json") == text
    page.fill("#json", '{"model": "gpt2",\n "cluster": }')
    expect(page.locator("#json-message")).to_contain_text("line 2")
    expect(visit(page.url[:-9]).locator("#notice")).to_contain_text("damaged or cut off")


def test_a_name_stays_text_in_the_page_the_link_and_the_report(visit, tmp_path):
    words = '</textarea></script><img src=x onerror="document.title=1"> & é'
    scenario = json.loads(Path(LLAMA).read_text()) | {"description": words}
    scenario["model"] = {"preset": "llama-3-8b", "name": words}
    page = visit()
    result(page)
    page.fill("#json", json.dumps(scenario))
    expect(page.locator("#answer header")).to_contain_text(words)
    for each in (page, visit(page.url)):
        expect(each.locator("#answer header")).to_contain_text(words)
        assert each.locator("img").count() == 0
    (tmp_path / "job.json").write_text(json.dumps(scenario))
    html = subprocess.check_output(["build/bin/steptime", "run", tmp_path / "job.json", "--html", "-"], text=True)
    saved, written = (
        re.split(r'(?<=application/json">)(.*)(?=</script>)', each) for each in (downloaded(page, "#save-report"), html)
    )
    assert saved[::2] == written[::2]
    assert json.loads(saved[1]) == json.loads(written[1])


def test_a_pinned_scenario_is_compared(visit):
    page = visit()
    result(page)
    page.click("#pin")
    expect(page.locator("#compare")).to_be_visible()
    field(page, "training.recompute").select_option("full")
    expect(page.locator("#answer")).to_contain_text("training.recompute")
    expect(visit(page.url).locator("#answer")).to_contain_text("training.recompute")


def test_a_plan_shows_progress_stops_and_is_the_native_one(visit):
    page = visit()
    page.select_option("#examples", "llama-3.1-405b-megatron")
    result(page, "405b")
    page.click("#plan")
    expect(page.locator("#share")).to_be_visible()
    page.click("#stop")
    expect(page.locator("#notice")).to_contain_text("Stopped")

    page.select_option("#examples", "gpt2-ddp")
    result(page, "gpt2")
    page.click("#plan")
    expect(page.locator("#use-plan")).to_be_visible()
    expect(visit(page.url).locator("#answer .decision")).to_have_text(
        page.inner_text("#answer .decision"), use_inner_text=True
    )
    page.click("#use-plan")
    expect(page.locator("#run")).to_have_attribute("aria-pressed", "true")
    best = native("plan", "scenarios/gpt2-ddp.json", "--free", "all")["candidates"][0]
    assert result(page)["step_time_s"] == pytest.approx(best["step_time_s"], rel=1e-6)


def test_a_phone_shows_the_answer_without_scrolling_sideways(visit):
    page = visit(viewport={"width": 375, "height": 700}, is_mobile=True, has_touch=True)
    result(page)
    field(page, "model.preset").scroll_into_view_if_needed()
    expect(page.locator("#summary")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
