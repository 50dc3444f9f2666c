"""The results of `verify`, for a terminal and as JUnit XML."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from xml.etree import ElementTree

from agentrewind_cli.explore.verify.check import Skipped, Verification, VerifyResult
from agentrewind_cli.views.drift import drift_lines
from agentrewind_cli.views.runs import forgiven, how_to_adopt, refusals, without_vault
from agentrewind_cli.views.terminal import count_of, one_line, plain, print_styled, say, some_of
from agentrewind_cli.views.workspace import remarks_on_files, where_all


def print_result(result: VerifyResult) -> None:
    label = ("PASS", "green") if result.ok else ("FAIL", "bold red")
    if result.updated:
        label = ("UPDATED", "yellow")
    reason = "" if result.ok else f": {one_line(result.reason, 500)}"
    print_styled(label, f" {one_line(result.id)} ({result.seconds:.1f} s){reason}")
    for line in _details(result):
        print_styled(f"    {line}")


def say_skipped_sessions(skipped: Sequence[Skipped]) -> None:
    by_reason = defaultdict(list)
    for each in skipped:
        by_reason[each.reason].append(each.id)
    for reason, names in by_reason.items():
        say(f"Skipped, because {reason}: {some_of(names)}.")


def summary(found: Verification) -> str:
    passed = sum(each.ok for each in found.sessions)
    updated = sum(each.updated for each in found.sessions)
    counts = {"passed": passed - updated, "updated": updated, "failed": len(found.sessions) - passed}
    parts = [f"{number} {word}" for word, number in {**counts, "skipped": len(found.skipped)}.items() if number]
    total = count_of(len(found.sessions) + len(found.skipped), "session")
    rules = sum((Counter(each.forgiven) for each in found.sessions), Counter[str]())
    places = where_all([each.workspace for each in found.sessions])
    return f"{total}: {', '.join(parts) or 'none to run'}.{forgiven(rules)}{places}"


def junit(found: Verification) -> bytes:
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root,
        "testsuite",
        name="agentrewind",
        tests=str(len(found.sessions) + len(found.skipped)),
        failures=str(sum(not each.ok for each in found.sessions)),
        errors="0",
        skipped=str(len(found.skipped)),
        time=f"{sum(each.seconds for each in found.sessions):.3f}",
    )
    for result in found.sessions:
        case = _case(suite, result.id, result.seconds)
        if not result.ok:
            ElementTree.SubElement(case, "failure", message=_xml(result.reason)).text = _xml(*_details(result))
    for each in found.skipped:
        ElementTree.SubElement(_case(suite, each.id, 0), "skipped", message=each.reason)
    ElementTree.indent(root)
    data: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return data + b"\n"


def _case(suite: ElementTree.Element, name: str, seconds: float) -> ElementTree.Element:
    return ElementTree.SubElement(suite, "testcase", classname="agentrewind", name=_xml(name), time=f"{seconds:.3f}")


def _xml(*lines: str) -> str:
    return plain("\n".join(lines)).translate({0xFFFE: "\\ufffe", 0xFFFF: "\\uffff"})


def _details(result: VerifyResult) -> list[str]:
    stand_ins = without_vault(result, has_differed=not result.ok)
    remarks = [remark.strip() for remark in (forgiven(result.forgiven), stand_ins) if remark]
    remarks += refusals(result.blocked)
    remarks += remarks_on_files(result.workspace, has_failed=not result.ok)
    if result.ok:
        return remarks
    if not result.drifts:
        return result.output.splitlines() + remarks
    first = result.drifts[0]
    advice = how_to_adopt(result.adopt) + ([f"This looks like noise: {first.suggestion}"] if first.suggestion else [])
    return drift_lines(first)[1:] + plain("\n".join(advice)).splitlines() + remarks
