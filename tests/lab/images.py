"""The images that the guests run, in one OCI layout: autoheal as it is, its last release, and busybox."""

import hashlib
import json
import os
import shutil
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory

from autoheal.sandbox import programs
from tests.chart.helm import ROOT
from tests.support.images import (
    WITH_FENCE_AGENTS,
    Buildah,
    base_archive,
    cached,
    debian_archive,
    run,
    trusted_certificates,
)

LAYOUT = programs.cache_folder() / "lab-images"
CURRENT, RELEASED, BUSYBOX = "current", "released", "busybox"
REFERENCE = "org.opencontainers.image.ref.name"
PACKAGES = f"{WITH_FENCE_AGENTS} openssh-client"  # the Jobs that need ssh run in this image too


def last_release():
    """Return the checkout of the last release, which the Makefile has unpacked."""
    return Path(os.environ["LAST_RELEASE"]) / "source"


def build():
    key = base_archive().stat().st_mtime, _digest(trusted_certificates().read_bytes())
    buildah = Buildah(cached("lab-buildah", key, lambda it: Buildah(it, "overlay").make_base()), "overlay")
    buildah("rm", "--all")  # what an interrupted build has left
    _make_busybox(buildah)
    for stage in ("dependencies", "system"):  # a tag keeps each from being pruned
        buildah.build(stage, ROOT, "--layers", PACKAGES, f"--target={stage}")
    buildah.build(CURRENT, ROOT, "--layers", PACKAGES)
    buildah.build(
        RELEASED, last_release(), "--layers", f"--file={Path(__file__).with_name('Released.Dockerfile')}"
    )
    buildah("rmi", "--prune")
    shutil.rmtree(LAYOUT, ignore_errors=True)
    for tag in (BUSYBOX, CURRENT, RELEASED):
        buildah("push", "--quiet", tag, f"oci:{LAYOUT}:{tag}")


def descriptor(reference):
    """Return the layout's entry for a tag or for a manifest's digest, or None."""
    listed = json.loads((LAYOUT / "index.json").read_text())["manifests"]
    return next((it for it in listed if reference in (it["digest"], it["annotations"][REFERENCE])), None)


def blob(digest):
    return LAYOUT / "blobs" / "sha256" / digest.removeprefix("sha256:")


def layers(tag):
    """Return each layer's digest, and its chain ID, by which containerd names its snapshot."""
    manifest = json.loads(blob(descriptor(tag)["digest"]).read_text())
    diff_ids = json.loads(blob(manifest["config"]["digest"]).read_text())["rootfs"]["diff_ids"]
    chain_ids = accumulate(diff_ids, lambda below, own: _digest(f"{below} {own}".encode()))
    return list(zip((each["digest"] for each in manifest["layers"]), chain_ids, strict=True))


def _digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def _make_busybox(buildah):
    archive = debian_archive("debian-busybox", "extract", "busybox-static")
    with TemporaryDirectory() as scratch:
        run("tar", "--extract", f"--file={archive}", f"--directory={scratch}", "./bin/busybox")
        run("chroot", scratch, "/bin/busybox", "--install", "-s", "/bin")
        container = buildah("from", "scratch")
        buildah("add", "--quiet", container, scratch, "/")
    buildah("config", '--entrypoint=["/bin/busybox", "sleep", "inf"]', container)
    buildah("commit", "--quiet", "--rm", container, BUSYBOX)
