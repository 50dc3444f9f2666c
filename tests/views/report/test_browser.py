import re

import pytest
from playwright.sync_api import expect

from agentrewind_cli.session.events import Checkpoint, Failure, Message, ToolCall
from support.reports import run_search, write_shop
from support.sessions import chat, user, write_session

pytestmark = pytest.mark.slow

VIEWS = ["Timeline", "Conversation", "Tools", "Tokens and cost", "Rollback", "Annotations", "Side by side"]
NAMELESS = re.compile(r"^\s*- (button|combobox|searchbox|listbox|img):?$", re.M)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def tour(page):
    """Yields the name of each view while it is shown."""
    for number in range(1, page.locator("nav button").count() + 1):
        press(page, str(number))
        page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(() => setTimeout(done))))")
        yield page.locator("nav [aria-current]").text_content()[1:]


def selected_step(page):
    return int(page.locator("[role=option][aria-selected=true] .number").inner_text())


def pair(cli, **options):
    write_shop(cli, **options)
    write_shop(cli, "other", answer=f"Escalated {options.get('words', '')}", **options)
    cli("annotate", "shop", "--step", 6, options.get("words", "Look here."))
    return "shop", "other"


def test_markup_stays_text_in_every_view(cli, show, upstream):
    address = upstream.env["OPENAI_BASE_URL"]
    markup = f'</script><img src="{address}" onerror="window.ran=1"><script>window.ran=1</script><b id=made>'
    page = show(*pair(cli, words=markup))
    with_markup = []
    for view in tour(page):
        with_markup += [view] * ("</script><img" in page.locator("main").inner_text())
        press(page, *"j" * 12)
        assert page.locator("img, #made").count() == 0
    assert with_markup == [view for view in VIEWS if view != "Tokens and cost"]
    press(page, "1", "g", "d")
    expect(page.locator(".detail pre").last).to_have_text(markup)
    page.get_by_role("button", name="About").click()
    expect(page.get_by_role("dialog")).to_contain_text(markup)
    assert page.evaluate("window.ran") is None and upstream.requests == []


def test_the_policy_would_stop_a_request_or_markup_that_got_in(cli, show, upstream):
    page = show(write_shop(cli).id)
    assert page.evaluate("url => fetch(url).then(() => 'sent', () => 'refused')", upstream.env["OPENAI_BASE_URL"]) == (
        "refused"
    )
    with pytest.raises(Exception, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>'")
    assert upstream.requests == [] and any("Content Security Policy" in fault for fault in page.faults)
    page.faults.clear()


def test_the_keyboard_reaches_everything(cli, show):
    page = show(*pair(cli), permissions=["clipboard-read", "clipboard-write"])
    expect(page.locator("main")).to_contain_text("share 1 step, then differ at step 1")
    press(page, "n")
    expect(page.locator("article:focus del")).to_contain_text("Refunded")
    press(page, "1")
    for keys, step in (("e", 2), ("d", 3), ("d", 4), ("D", 3), ("a", 6), ("G", 7), ("Home", 0), ("e", 2), ("j", 3)):
        press(page, keys)
        assert selected_step(page) == step, keys
    press(page, "c")
    expect(page.get_by_role("status")).to_have_text("Copied.")
    assert "notes.txt" in page.evaluate("navigator.clipboard.readText()")

    expect(page).to_have_url(re.compile("step=3"))
    page.reload()
    assert selected_step(page) == 3
    press(page, "/", *"DECLINED", "Enter")
    expect(page.get_by_role("listbox").get_by_role("option")).to_have_count(1)
    assert selected_step(page) == 2
    press(page, "r")
    expect(page.get_by_label("Run", exact=True)).to_have_value("other")
    press(page, "?")
    expect(page.get_by_role("dialog")).to_contain_text("Next or previous failure")
    press(page, "Escape", "3")
    page.get_by_role("button", name="bash").press("Enter")
    expect(page.get_by_role("listbox").get_by_role("option")).to_have_count(1)


def test_a_click_in_the_lanes_or_a_chart_selects_its_step(cli, show):
    page = show(write_shop(cli).id)
    box = page.locator("canvas").bounding_box()
    page.locator("canvas").click(position={"x": box["width"] / 2 + 48, "y": box["height"] - 8})
    assert selected_step(page) == 4
    press(page, "+", "-", "4")
    page.locator(".bar").nth(1).click()
    assert selected_step(page) == 1


CONTRASTS = """() => {
  const style = getComputedStyle(document.body), pen = new OffscreenCanvas(1, 1).getContext("2d");
  const light = (name) => {
    pen.fillStyle = style.getPropertyValue(`--${name}`);
    const [r, g, b] = pen.fillStyle.match(/\\w\\w/g).map((hex) => ((parseInt(hex, 16) / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  return ["ink", "muted", "model", "tool", "user", "other", "failed", "warning"].flatMap((text) =>
    ["paper", "panel", "chosen"].map((ground) => [`${text} on ${ground}`, light(text) / light(ground)]));
}"""


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_each_theme_is_legible_and_fits_a_phone(cli, show, theme):
    page = show(*pair(cli, words="long" * 60), color_scheme=theme, viewport={"width": 360, "height": 740})
    ratios = dict(page.evaluate(CONTRASTS))
    assert all(ratio >= 4.5 if theme == "dark" else ratio <= 1 / 4.5 for ratio in ratios.values()), ratios
    for view in tour(page):
        assert page.evaluate("document.documentElement.scrollWidth") == 360, view
        assert not NAMELESS.search(page.locator("body").aria_snapshot()), view
    press(page, "m")
    assert (dict(page.evaluate(CONTRASTS))["ink on paper"] > 1) == (theme == "light")


def test_a_search_shows_its_tree_and_leads_to_its_rollouts(cli, show, upstream):
    found = run_search(cli, upstream)
    page = show(found["searchId"])
    rollouts = page.get_by_role("listbox").get_by_role("option")
    expect(rollouts).to_have_count(found["rollouts"])
    expect(rollouts.filter(has_text="winner").locator(".took")).to_have_text("1")
    expect(page.locator(".detail h2")).to_contain_text("Bold › Calm")
    page.get_by_role("button", name="Compare with the original").click()
    expect(page.locator("ins").first).to_have_text("bold")
    page.get_by_role("button", name="Search").click()
    page.get_by_role("button", name="Open its timeline").click()
    expect(page.locator("h1")).to_have_text(found["best"]["sessionId"])


def test_a_borrowed_text_is_whole_and_control_characters_are_spelled_out(cli, show):
    states = ["".join(f"😀 line {n} of a state that grows and grows\n" for n in range(40 + 9 * k)) for k in range(30)]
    events = [Message(role="user", text="a\x1b[2J\u202eb"), *(Checkpoint(name="c", state=each) for each in states)]
    page = show(write_session(cli.store / "a", events).id)
    expect(page.locator(".detail pre")).to_have_text("a␛[2J⟨U+202E⟩b")
    press(page, "G")
    page.get_by_role("button", name="Show all").click()
    assert page.locator(".detail pre").text_content() == states[-1]


def test_a_long_session_keeps_few_elements(cli, show):
    def call(n):
        error = Failure(message="the needle") if n == 29_000 else None
        return ToolCall(name="read", args={"n": n}, result=f"r{n}", error=error, time=1e12 + 9 * n, duration_ms=8)

    page = show(write_session(cli.store / "long", map(call, range(30_000))).id)
    for view in tour(page):
        press(page, "g", "e")
        expect(page.locator("main pre.error").first).to_be_in_viewport()
        page.wait_for_timeout(200)
        expect(page.locator("main pre.error").first).to_be_in_viewport()
        assert page.locator("*").count() < 4000, view


def test_a_session_with_no_steps_opens(cli, show):
    page = show(write_session(cli.store / "empty").id)
    press(page, *"jeG+c")
    expect(page.locator("main")).to_contain_text("No step to show.")


@pytest.mark.parametrize("source", ["claude", "codex", "gemini"])
def test_the_largest_real_log_opens_in_every_view(show, shared, source):
    page = show(max((shared / "logs" / source).rglob("*.json*"), key=lambda path: path.stat().st_size))
    for view in tour(page):
        press(page, *"jedG")
        assert not re.search(r"\b(NaN|undefined)\b", page.locator("header").inner_text()), view
        assert len(page.locator("main").inner_text()) > 100, view


def test_the_totals_by_model_leave_out_what_was_replayed(cli, show):
    calls = [chat([user("a")], usage=(900, 90), provenance="recorded"), chat([user("b")]), chat([], usage=None)]
    write_session(cli.store / "run", calls)
    page = show("run")
    page.locator("nav button", has_text="Tokens and cost").click()

    cells = page.locator("tr", has_text="gpt-4o").first.locator("th, td").all_inner_texts()
    assert cells[:3] == ["gpt-4o", "2", "10+"]
