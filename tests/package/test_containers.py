"""The Dockerfile and the manifests. Nothing here builds an image or runs Kubernetes."""

import json
import re
from pathlib import Path
from typing import Any

import pytest

from harness import ROOT, run_puku
from harness.programs import run

TOOLS = ROOT / "build" / "validators" / "bin"
DOCKERFILE = ROOT / "deploy" / "Dockerfile"
KUBERNETES = ROOT / "deploy" / "kubernetes"


def read_yaml(path: Path) -> list[Any]:
    convert = "import json, sys, yaml; json.dump(list(yaml.safe_load_all(sys.stdin)), sys.stdout)"
    return list(json.loads(run([TOOLS / "python", "-c", convert], stdin=path.read_text()).stdout))


def manifests() -> list[Path]:
    [kustomization] = read_yaml(KUBERNETES / "kustomization.yaml")
    return [KUBERNETES / name for name in kustomization["resources"]]


def test_hadolint_is_content() -> None:
    run([TOOLS / "hadolint", DOCKERFILE])


def test_the_image_is_this_release() -> None:
    version = run_puku("--version").stdout.split()[1]
    assert read_yaml(KUBERNETES / "kustomization.yaml")[0]["images"][0]["newTag"] == version
    assert f"puku:{version} " in DOCKERFILE.read_text()


@pytest.mark.parametrize("version", ["1.29", "1.37"])
def test_the_manifests_fit_the_schemas(version: str, tmp_path: Path) -> None:
    validate = [str(TOOLS / "kubernetes-validate"), "--strict", "-k", version]
    assert run([*validate, *manifests()]).stdout.count("INFO") == 7
    spoiled = tmp_path / "spoiled.yaml"
    spoiled.write_text(manifests()[-1].read_text().replace("readinessProbe", "readyProbe"))
    assert "readyProbe" in run([*validate, spoiled], status=1).stdout


@pytest.mark.parametrize("role", ["master", "tserver"])
def test_the_servers_accept_their_pods_arguments(role: str, tmp_path: Path) -> None:
    service, budget, stateful_set = read_yaml(KUBERNETES / f"{role}s.yaml")
    pod = stateful_set["spec"]["template"]
    assert service["spec"]["selector"] == pod["metadata"]["labels"]
    assert budget["spec"]["selector"]["matchLabels"] == pod["metadata"]["labels"]
    assert f"USER {pod['spec']['securityContext']['runAsUser']}:" in DOCKERFILE.read_text()

    [command] = re.findall(
        r"^puku certs .*",
        (ROOT / "docs" / "deploying.md").read_text().split("## Kubernetes")[1],
        re.M,
    )
    run_puku("certs", tmp_path, *command.replace("'", "").split()[3:])
    [container] = pod["spec"]["containers"]
    values = {each["name"]: each.get("value", f"puku-{role}-0") for each in container["env"]}
    arguments = [re.sub(r"\$\((\w+)\)", lambda name: values[name[1]], a) for a in container["args"]]
    [secret] = [each["mountPath"] for each in container["volumeMounts"] if each["name"] == "tls"]
    run_puku(*(each.replace(secret, str(tmp_path / "puku")) for each in arguments), "--check")

    for port, flag in zip(container["ports"], ("--listen", "--http"), strict=True):
        assert f"{flag}=0.0.0.0:{port['containerPort']}" in arguments
