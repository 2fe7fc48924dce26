import pytest

from tests.deployment import image, podman
from tests.harness import conda
from tests.kubernetes import control_plane
from tests.kubernetes.helm import Release

# KEDA's own definition is not ours to ship. This one lets the API server store the object, and
# checks none of its fields.
SCALED_OBJECTS = {
    "metadata": {"name": "scaledobjects.keda.sh"},
    "spec": {
        "group": "keda.sh",
        "scope": "Namespaced",
        "names": {"kind": "ScaledObject", "plural": "scaledobjects"},
        "versions": [
            {
                "name": "v1alpha1",
                "served": True,
                "storage": True,
                "schema": {
                    "openAPIV3Schema": {
                        "type": "object",
                        "x-kubernetes-preserve-unknown-fields": True,
                    }
                },
            }
        ],
    },
}


@pytest.fixture(scope="module")
def plane(outside):
    with control_plane.running(outside) as running:
        running.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", SCALED_OBJECTS)
        running.kubectl("wait", "--for=condition=Established", "--timeout=2m", "crd", "--all")
        yield running


@pytest.fixture(scope="package")
def engine(outside):
    """A container engine that has built the project's image."""
    with podman.engine(outside) as made:
        image.build(made, outside, cached=True)
        yield made


@pytest.fixture
def helm_version():
    return 4


@pytest.fixture
def release(outside, plane, helm_version):
    made = Release(conda.programs(outside, f"kubernetes-helm={helm_version}"), plane)
    yield made
    made.helm("uninstall", flags=["--ignore-not-found"])
