"""The page as Chromium lays it out, on a phone and on a desktop."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from tests import packages
from tests.support import ROOT

pytestmark = pytest.mark.interop

# A headless window cannot be as narrow as a phone, but a frame can.
FRAME = """<iframe style="border: 0; width: WIDTHpx; height: 800px" srcdoc="PAGE" onload="measure(this)"></iframe>"""
MEASURE = """<script>
function measure(frame) {
  const page = frame.contentDocument, width = page.documentElement.clientWidth;
  const box = (element) => element.getBoundingClientRect();
  const all = (selector) => [...page.querySelectorAll(selector)];
  all("details").forEach((folded) => { folded.open = true; });
  const labels = all(".chart text");
  const touch = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  const cutOff = (one) => box(one).left < 0 || box(one).right > width;
  document.title = JSON.stringify({
    scrolls: page.documentElement.scrollWidth > width,
    cutOff: all("h1, p, li, td, th, .whole, .chart text").filter(cutOff).map((one) => one.textContent),
    smallestLabel: Math.min(...labels.map((one) => box(one).height)),
    overlapping: labels.filter((a) => labels.some((b) => a !== b && touch(box(a), box(b)))).map((a) => a.textContent),
    curves: all("polyline").map((one) => box(one).width / box(page.querySelector("h1")).width),
    rivals: [".pubsub .bar", ".managed-kafka .bar"]
      .map((bar) => box(page.querySelector(bar)).width / box(page.body).width),
    text: page.body.innerText,
  });
}
</script>"""
LONG_NAME = "warehouse_" * 12


@pytest.fixture(scope="module")
def chromium():
    if not shutil.which("chromium"):
        for words in ("update -qq", "install -qq --no-install-recommends chromium fonts-liberation"):
            subprocess.run(["apt-get", *words.split()], env=packages.online(), check=True)
    # No name resolves and there is no proxy, so the browser reaches no host.
    command = ["chromium", "--headless", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command += ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    command += ["--disable-component-update", "--disable-sync"]
    return [*command, "--no-sandbox"] if os.geteuid() == 0 else command


@pytest.mark.parametrize("width", [390, 1280])
@pytest.mark.parametrize(
    "tables", [ROOT / "migrations" / "tables.csv", "huge.csv", "tiny.csv"], ids=["usual", "huge", "tiny"]
)
def test_everything_can_be_read(cli, chromium, tables, width):
    header = "table,changes_per_second,change_bytes\n"
    (cli.folder / "huge.csv").write_text(f"{header}s.{LONG_NAME},9000000,20000\ns.b,1,1\n")
    (cli.folder / "tiny.csv").write_text(f"{header}s.t,0.001,100\n")
    cli("cost", "--tables", tables, "--snapshot-rows", "1e9", "--budget", "1000", "--html", "page.html")
    page = html.escape((cli.folder / "page.html").read_text(encoding="utf-8"))
    frame = cli.folder / "frame.html"
    frame.write_text(MEASURE + FRAME.replace("WIDTH", str(width)).replace("PAGE", page), encoding="utf-8-sig")
    command = [*chromium, f"--user-data-dir={cli.folder / 'profile'}", "--dump-dom", frame.as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout
    seen = json.loads(html.unescape(re.search(r"<title>(\{.*?)</title>", dom, re.DOTALL)[1]))
    assert (seen["scrolls"], seen["cutOff"], seen["overlapping"]) == (False, [], [])
    assert seen["smallestLabel"] >= 12
    assert seen["curves"] == pytest.approx([1, 1], abs=0.02)
    assert max(seen["rivals"]) > 0.7
    assert "a month" in seen["text"]
    assert not re.search(r"--[a-z]", seen["text"])
