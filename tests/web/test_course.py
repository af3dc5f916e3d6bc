import json
import subprocess

from playwright.sync_api import expect


def native(*words):
    return json.loads(subprocess.check_output(["build/bin/steptime", "lesson", "--json", *words]))


def table_in(place):
    return place.locator("table").first.evaluate(
        "grid => [...grid.rows].map(row => [...row.cells].map(each => each.textContent))"
    )


def first_table(lesson):
    return next(part["table"] for part in lesson["parts"] if "table" in part)


def test_the_course_is_finished_with_the_terminals_figures(visit):
    page = visit("#lesson=")
    page.locator(".lessons a").first.click()
    for entry in native():
        lesson = native(entry["name"])
        right = next(part["right"] for part in lesson["parts"] if "right" in part)
        expect(page.locator("#course h1")).to_contain_text(entry["title"])
        expect(page.locator(".choices")).to_be_visible()
        assert page.locator("#course table").count() == 0
        assert ("Stored results" in page.inner_text("#course header")) == entry["trains"]
        page.locator(".choices button").nth(right).press("Enter")
        expect(page.locator(".verdict")).to_have_text("Right.")
        assert table_in(page.locator("#course")) == first_table(lesson)

        exercise = page.locator(".exercise").first
        exercise.get_by_role("button").click()
        changed = native(entry["name"], *(f"--set={each}" for each in lesson["exercises"][0]["try"]))
        assert table_in(exercise) == first_table(changed)
        page.click(".ways a")
    expect(page.locator(".lessons small", has_text="done")).to_have_count(len(native()))


def test_the_ring_sums_every_chunk_in_six_steps(visit):
    page = visit("#lesson=ring", reduced_motion="reduce")
    # Each of four ranks finishes one chunk in the third step, and gets one more in each later step.
    for step, finished in enumerate([0, 0, 4, 8, 12, 16], start=1):
        page.get_by_role("button", name="Next step").click()
        expect(page.locator(".caption")).to_contain_text(f"Step {step} of 6")
        expect(page.locator(".exchange > .chunk")).to_have_count(0)
        expect(page.locator(".shelf .whole")).to_have_count(finished)


def test_a_wrong_prediction_and_a_bad_change_are_explained(visit):
    page = visit("#lesson=overlap")
    page.locator(".choices button").first.click()
    expect(page.locator(".verdict")).to_contain_text("Not quite")
    own = page.locator(".exercise").last
    own.locator("input").fill("cluster.node=2")
    own.locator("input").press("Enter")
    expect(own.locator(".message")).to_contain_text('did you mean "nodes"')
    page.get_by_role("button", name="Open its scenario").click()
    expect(page.locator("#answer")).to_contain_text("explicit layers")
