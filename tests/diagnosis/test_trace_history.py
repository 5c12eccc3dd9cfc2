"""Tracing through the histories, clones and settings that real repositories have."""

import os
import subprocess

import pytest

from autoheal.diagnosis.tracing.git import Repository
from autoheal.errors import Failure
from tests.diagnosis.tracing import changes, deployed, manifest, origin, place, ref, touched

pytestmark = pytest.mark.slow


def run(git, *arguments, stdin=None):
    command = ["git", "-c", "user.name=Ann", "-c", "user.email=ann@shop.invalid", *map(str, arguments)]
    done = subprocess.run(command, cwd=git.folder, input=stdin, capture_output=True, text=True, check=True)
    return done.stdout.strip()


def last_change(git, head, repo=None):
    return origin(deployed(git.url, head, ref("a")), ref("a"), repo).last_change


@pytest.mark.parametrize("after", ["", f"---\n{manifest('b')}"], ids=["at-the-end", "before-another"])
@pytest.mark.parametrize("renamed", [False, True])
def test_deleting_a_manifests_last_line_is_its_last_change(git, after, renamed):
    git.commit({"app/all.yaml": f"{manifest('a')}  debug: 'on'\n{after}"})
    cut = git.commit({"app/all.yaml": manifest("a") + after})
    head = git.commit({"app/all.yaml": f"{manifest('a')}{after}---\n{manifest('c')}"})
    if renamed:
        run(git, "mv", "app/all.yaml", "app/größer.yaml")
        head = git.commit({})
    assert last_change(git, head).sha == cut


def test_a_merge_touches_what_its_branch_did_and_the_last_change_is_the_branchs_commit(git):
    git.commit({"app/all.yaml": f"{manifest('a')}---\n{manifest('b')}"})
    run(git, "switch", "--create", "topic")
    tuned = git.commit({"app/all.yaml": f"{manifest('a', 2)}---\n{manifest('b')}"})
    run(git, "switch", "-")
    git.commit({"app/all.yaml": f"{manifest('a')}---\n{manifest('b', 2)}"})
    run(git, "merge", "--no-edit", "topic")
    merge = run(git, "rev-parse", "HEAD")
    assert last_change(git, merge).sha == tuned
    assert changes(touched(merge, deployed(git.url, merge, ref("a"), ref("b")))) == {"a": "Changed"}


def test_a_shallow_clone_blames_nothing_on_its_oldest_commit(git, tmp_path):
    git.commit({"app/a.yaml": manifest("a")})
    head, shallow = git.commit({"README": "Shop"}), tmp_path / "shallow"
    run(git, "clone", "--depth=1", git.url, shallow)
    app = deployed(git.url, head, ref("a"))

    found = origin(app, ref("a"), shallow)
    assert (found.location.file, found.last_change) == ("app/a.yaml", None)
    assert "git fetch --unshallow" in found.unread[0].message
    with pytest.raises(Failure, match="git fetch --unshallow"):
        touched(head, app, repo=shallow)


def test_an_app_at_an_annotated_tag_is_known_to_deploy_from_the_users_clone(git):
    head = git.commit({"app/a.yaml": manifest("a")})
    run(git, "tag", "--annotate", "v1", "--message", "One")
    app = deployed(git.url, run(git, "rev-parse", "v1"), ref("a"))
    assert changes(touched(head, app, repo=git.folder)) == {"a": "Added"}


@pytest.mark.parametrize(
    "setting", ["safe.bareRepository=explicit", "clone.defaultRemoteName=upstream", "log.follow=true"]
)
def test_the_users_git_settings_change_no_answer(git, monkeypatch, setting):
    first = git.commit({"app/a.yaml": manifest("a")})
    proposed = git.commit({"app/a.yaml": manifest("a", 2)})
    run(git, "update-ref", "refs/pull/1/head", proposed)
    run(git, "update-ref", "HEAD", first)
    for name, value in zip(("COUNT", "KEY_0", "VALUE_0"), ("1", *setting.split("=")), strict=True):
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    assert last_change(git, proposed).sha == proposed


def test_a_commit_with_an_absurd_date_is_still_named(git):
    git.commit({"app/a.yaml": manifest("a")})
    who = "Ann <ann@shop.invalid> 999999999999 +0000"
    text = f"tree {run(git, 'rev-parse', 'HEAD:')}\nauthor {who}\ncommitter {who}\n\nLate\n"
    sha = run(git, "hash-object", "-w", "-t", "commit", "--stdin", stdin=text)
    found = last_change(git, sha, git.folder)
    assert (found.sha, found.subject, found.at) == (sha, "Late", None)


def test_a_file_whose_name_is_not_utf_8_is_still_found(git):
    head = git.commit({os.fsdecode(b"app/gr\xf6\xdfe.yaml"): manifest("a")})
    assert place(deployed(git.url, head, ref("a")), ref("a")) == ("app/gr\ufffd\ufffde.yaml", 1, True)


def test_a_link_is_followed_to_the_file_that_declares_it(git):
    git.commit({"common/a.yaml": manifest("a"), "app/b.yaml": manifest("b")})
    (git.folder / "app" / "a.yaml").symlink_to("../common/a.yaml")
    (git.folder / "app" / "loop.yaml").symlink_to("loop.yaml")
    git.commit({})
    head = git.commit({"common/a.yaml": manifest("a", 2)})
    app = deployed(git.url, head, ref("a"), ref("b"))
    assert place(app, ref("a")) == ("common/a.yaml", 1, True)
    assert changes(touched(head, app)) == {"a": "Changed"}


def test_one_read_serves_many_apps_and_leaves_out_the_files_that_none_uses(git, mocker):
    files = {f"app-{n}/a.yaml": manifest(f"a{n}") for n in range(10)}
    git.commit({**files, "app-0/unused/b.yaml": manifest("unused")})
    head = git.commit({"app-0/a.yaml": manifest("a0", 2)})
    calls = mocker.spy(Repository, "_run")
    apps = [deployed(git.url, head, ref(f"a{n}"), path=f"app-{n}") for n in range(10)]
    assert changes(touched(head, *apps)) == {"a0": "Changed"}
    reads = [each.kwargs["stdin"].split() for each in calls.call_args_list if "--batch" in each.args]
    assert list(map(len, reads)) == [10, 1]
