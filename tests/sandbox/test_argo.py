from autoheal.kube.resources import DEPLOYMENTS
from autoheal.sandbox.argo_objects import APPLICATION_SETS, APPLICATIONS, NAMESPACE, application
from autoheal.sandbox.workloads import deployment

WEB = DEPLOYMENTS.path("web", "default")


def test_argo_cd_deploys_from_git_heals_drift_and_follows_a_commit(cluster, argo, wait_for):
    repository = argo.new_repository()
    revision = repository.commit({"web.yaml": deployment("web", 3)})
    argo.create_app(application("web", repository.url))
    argo.wait_synced("web", revision)

    cluster.client.patch(WEB, {"spec": {"replicas": 5}})
    wait_for(lambda: cluster.client.get(WEB)["spec"]["replicas"] == 3)
    operation = argo.wait_synced("web")["status"]["operationState"]["operation"]
    assert operation["sync"]["autoHealAttemptsCount"] >= 1

    revision = repository.commit({"web.yaml": deployment("web", 1)})
    argo.refresh("web")
    argo.wait_synced("web", revision)
    assert cluster.client.get(WEB)["spec"]["replicas"] == 1


def test_an_application_set_generates_its_app(cluster, argo, wait_for):
    repository = argo.new_repository()
    repository.commit({"web.yaml": deployment("web", 1)})
    template = {"metadata": {"name": "{{name}}"}, "spec": application("", repository.url)["spec"]}
    argo.start_application_set_controller()
    cluster.client.create(
        APPLICATION_SETS.path(namespace=NAMESPACE),
        {
            "apiVersion": APPLICATION_SETS.api_version,
            "kind": "ApplicationSet",
            "metadata": {"name": "set"},
            "spec": {"generators": [{"list": {"elements": [{"name": "generated"}]}}], "template": template},
        },
    )

    app = wait_for(lambda: cluster.client.find(APPLICATIONS.path("generated", NAMESPACE)))
    assert app["metadata"]["ownerReferences"][0]["name"] == "set"
    wait_for(lambda: cluster.client.find(WEB))
