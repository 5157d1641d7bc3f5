"""The manual: its commands, its links, its length, and its set-up."""

import os
import re
import subprocess
from contextlib import ExitStack

from rig import ROOT
from rig.cluster import named
from rig.demo import running_demo
from rig.dumps import pod
from rig.exporter import Daemon, eventually, run
from rig.node import DOWN, Node
from rig.slurm import fake_squeue
from rig.topologies import switch_id

PAGES = [ROOT / "README.md", *sorted(path for path in (ROOT / "docs").glob("*.md") if path.name != "metrics.md")]


def without_figures(line):
    return re.sub(r"\s+", " ", re.sub(r"[\d.:-]+(m[\d]+s|[smh]|M/s)?", "0", line)).strip()


def commands_of(page):
    """Each with the lines that the page shows as its output."""
    for kind, block in re.findall(r"^```(sh|console)\n(.*?)^```", page.read_text(), re.M | re.S):
        if kind == "console":
            yield from ((command, shown.splitlines()) for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.M))
        else:
            yield from ((command, []) for command in re.findall(r"^(?:sudo )?(infiniband_exporter .*)", block, re.M))


def test_each_command_runs_and_prints_what_the_manual_shows(tmp_path):
    """Figures and times may differ, and a line that ends in ... is cut short. The probe needs a kernel, and is in test_probe.py."""
    commands = [entry for page in PAGES for entry in commands_of(page) if " probe " not in entry[0]]
    assert len(commands) >= 20
    with running_demo(tmp_path) as demo:
        for folder in "ibdiagnet2", "yesterday/ibdiagnet2":
            (demo.home / folder).mkdir(parents=True)
            (demo.home / folder / "ibdiagnet2.db_csv").write_text(pod().text())
        changes = re.compile("^infiniband_exporter (silence|forget) ")
        for command, shown in sorted(commands, key=lambda entry: bool(changes.match(entry[0]))):
            typed = command.replace(":9315", f":{demo.port}") + (" --state.directory=state" if changes.match(command) else "")
            result = subprocess.run(typed, shell=True, env={"PATH": f"{demo.home}:{os.environ['PATH']}"}, cwd=demo.home, capture_output=True, text=True)
            assert result.returncode in (0, 1) and not [line for line in result.stderr.splitlines() if "level=warn" not in line and not line.startswith("Left out")], (command, result.stderr)
            printed = [without_figures(line) for line in result.stdout.splitlines()]
            for line in filter(None, shown):
                assert any(each.startswith(without_figures(line.removesuffix("..."))) for each in printed), (command, line, result.stdout)


def test_each_link_leads_to_a_heading():
    def anchors(path):
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in re.findall(r"^#+ (.*)", path.read_text(), re.M)}

    broken = []
    for page in [*PAGES, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", ROOT / "docs/metrics.md"]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, name, anchor))
    assert broken == []


def test_the_manual_is_short_and_the_readme_leads_to_all_of_it():
    assert sum(len(page.read_text().split()) for page in PAGES) <= 24_000
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name}" not in PAGES[0].read_text()] == []


def test_the_set_up_finds_and_silences_a_fault_of_the_fabric_and_one_of_a_node(fabric, tmp_path):
    of_node, of_head = re.findall(r"```yaml\n(# /etc/infiniband_exporter/config.yml.*?)```", (ROOT / "docs/setup.md").read_text(), re.S)

    def configure(name, text):
        (tmp_path / f"{name}.yml").write_text(text.replace("/var/lib/infiniband_exporter", str(tmp_path / name / "state")))
        return f"--config.file={tmp_path}/{name}.yml"

    nodes = {name: Node(tmp_path / name / "sys") for name in ("gpu001", "gpu002")}
    for node in nodes.values():
        node.rails(8)
    with ExitStack() as stack:
        daemons = [stack.enter_context(Daemon(configure(name, of_node), node.flag, launcher=named(name))) for name, node in nodes.items()]
        head = configure("head", of_head.replace('"http://gpu[001-500]:9315"', ", ".join(f'"http://127.0.0.1:{daemon.port}"' for daemon in daemons)))
        daemon = stack.enter_context(Daemon(head, "--cluster.interval=200ms", fake_squeue(tmp_path, "true"), fabric=fabric))

        def verdict():
            for each in *daemons, daemon:
                each.scrape()
            return run("check", head)

        eventually(lambda: verdict().returncode == 0)
        fabric.set_counters(switch_id(3), 7, SymbolErrorCounter=500)
        nodes["gpu002"].set("mlx5_3", DOWN)
        eventually(lambda: (result := verdict()).returncode == 2 and "leaf0003 port 7" in result.stdout and "gpu002 mlx5_3" in result.stdout)
        for place in "leaf0003/7", "gpu002":
            eventually(lambda: run("silence", place, "--for=7d", "--comment=cable ordered", head).returncode == 0)
        eventually(lambda: verdict().returncode == 0)
