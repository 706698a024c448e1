"""Local wheels and git repositories, so that pinning is tested without an index."""

import difflib
import hashlib
import os
import subprocess
import zipfile


def make_wheel(folder, name, version, files, *, requires=(), tag="py3-none-any", script=None):
    """Write a wheel into `folder`, and return its entry for a lock."""
    stem = f"{name.replace('-', '_')}-{version}"
    info = f"{stem}.dist-info"
    metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"]
    files = files | {
        f"{info}/METADATA": "".join(metadata + [f"Requires-Dist: {one}\n" for one in requires]),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{script}\n" if script else "",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{stem}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for inner, text in files.items():
            wheel.writestr(zipfile.ZipInfo(inner), text)
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    return {"name": name, "version": version, "sha256": [digest]}


def only_wheels_in(folder):
    """The variables that keep pip to one folder."""
    return {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(folder)}


def git(folder, *arguments):
    who = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    argv = ["git", "-C", str(folder), *who, *arguments]
    return subprocess.run(argv, env=env, check=True, capture_output=True, text=True).stdout.strip()


def git_repository(folder, files, version="1.0.0"):
    """Commit `files` in `folder`, which may be a repository already, and return their lock."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git(folder, "init", "--quiet")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message", "A commit")
    commit, tree = git(folder, "rev-parse", "HEAD", "HEAD^{tree}").split()
    return {
        "sut": folder.name,
        "sut_repository": str(folder),
        "sut_commit": commit,
        "sut_tree": tree,
        "sut_version": version,
    }


def diff(name, before, after):
    lines = before.splitlines(keepends=True), after.splitlines(keepends=True)
    return "".join(difflib.unified_diff(*lines, f"a/{name}", f"b/{name}"))
