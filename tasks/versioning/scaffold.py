"""Lays out a new workspace."""

import io
import logging
import shutil
import textwrap
from pathlib import Path

from pydantic import BaseModel
from ruamel.yaml import YAML

import evenodds
from evenodds.config import Settings, SettingsSection
from evenodds.workspace import link_database

TEMPLATES = Path(evenodds.__file__).parent / "templates"

# DVC finds the outputs below data/ already ignored, and so leaves these files alone.
IGNORES = {
    ".gitignore": [
        "/.evenodds/",
        "/dvc_plots/",
        "/study/",
        "/reports/report.html",
        "/reports/gate.json",
        "/reports/monitor.json",
    ],
    "data/.gitignore": ["*", "!.gitignore"],
    "mlruns/.gitignore": ["*", "!.gitignore"],
    ".dvcignore": ["/.venv", "/.evenodds", "/mlruns", "/mlflow.db"],
}


def create_workspace(root: Path, settings: Settings) -> None:
    """Write params.yaml, dvc.yaml and prefect.yaml, and set up DVC, inside a git repository or outside one."""
    root.mkdir(parents=True, exist_ok=True)
    _start_dvc(root)
    for name in ("dvc.yaml", "prefect.yaml"):
        if not (root / name).exists():
            shutil.copyfile(TEMPLATES / name, root / name)
    for name, patterns in IGNORES.items():
        _ignore(root / name, patterns)
    link_database(root)
    (root / "params.yaml").write_text(render_settings(settings), encoding="utf-8")


def render_settings(settings: Settings) -> str:
    """params.yaml: every setting under its description."""
    return "\n".join(_lines(settings, "")).replace("\n\n\n", "\n\n").strip() + "\n"


def _lines(section: BaseModel, indent: str) -> list[str]:
    lines = []
    plain = section.model_dump(mode="json")
    for name, field in type(section).model_fields.items():
        value, key = getattr(section, name), field.alias or name
        if isinstance(value, SettingsSection):
            lines += ["", f"{key}:", *_lines(value, indent + "  ")]
        else:
            comment = f"{indent}# "
            lines += textwrap.wrap(field.description or "", 110, initial_indent=comment, subsequent_indent=comment)
            lines.append(textwrap.indent(_yaml({key: plain[name]}), indent).rstrip())
    return lines


def _yaml(value: object) -> str:
    yaml, stream = YAML(), io.StringIO()
    yaml.width = 10_000
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(value, stream)
    return stream.getvalue()


def _start_dvc(root: Path) -> None:
    from dvc.repo import Repo

    logging.getLogger("dvc").setLevel(logging.WARNING)
    if not (root / ".dvc").is_dir():
        git_root = next(
            (folder for folder in (root.resolve(), *root.resolve().parents) if (folder / ".git").exists()), None
        )
        in_git = git_root is not None and not _ignored_by_git(git_root, root / ".dvc")
        Repo.init(str(root), no_scm=not in_git, subdir=in_git and git_root != root.resolve()).close()
    with Repo(str(root)) as repo, repo.config.edit() as config:
        config["core"].update(analytics=False, check_update=False)
    # Outside git DVC writes no ignore file, and a later `git init` would then commit the data's cache.
    _ignore(root / ".dvc" / ".gitignore", ["/config.local", "/tmp", "/cache"])


def _ignored_by_git(git_root: Path, path: Path) -> bool:
    from dvc.scm import Git

    with Git(str(git_root)) as git:
        return bool(git.is_ignored(str(path.resolve())))


def _ignore(path: Path, patterns: list[str]) -> None:
    path.parent.mkdir(exist_ok=True)
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    path.write_text("\n".join([*lines, *(line for line in patterns if line not in lines)]) + "\n", encoding="utf-8")
