"""RBAC roles and admission webhooks, with which tests deny or alter noderoll's requests."""

from base64 import b64encode
from collections.abc import Callable

from lab.control_plane import RESTRICTED_USER
from lab.harness import Lab
from lab.kube import NODES, Json, name, pod_path
from lab.stub import Reply, Request
from lab.waiting import wait_for

RBAC = "rbac.authorization.k8s.io"
# The resources that `plan` must be able to read.
READ_BY_PLAN = [
    *("nodes", "pods", "poddisruptionbudgets", "persistentvolumes", "namespaces", "events"),
    *("deployments", "replicasets", "statefulsets", "daemonsets", "jobs"),
    *("configmaps", "leases", "rollouts"),
]
# Takes a pod's name, and returns the fields of an AdmissionResponse, or None to drop the
# connection.
type AdmissionHandler = Callable[[str], Json | None]


def allow(lab: Lab, verbs: list[str], resources: list[str]) -> None:
    """Grants RESTRICTED_USER these verbs on these resources, in every API group."""
    role = f"{lab.namespace}-{'-'.join(verbs)}"
    rule = {"apiGroups": ["*"], "verbs": verbs, "resources": resources}
    lab.create(f"/apis/{RBAC}/v1/clusterroles", role, rules=[rule])
    lab.create(
        f"/apis/{RBAC}/v1/clusterrolebindings",
        role,
        roleRef={"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
        subjects=[{"apiGroup": RBAC, "kind": "User", "name": RESTRICTED_USER}],
    )
    asked = {"verb": verbs[0], "resource": resources[0]}
    review = {"spec": {"user": RESTRICTED_USER, "resourceAttributes": asked}}
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    wait_for(f"the role {role}", lambda: lab.kube.create(path, review)["status"]["allowed"])


def intercept_evictions(lab: Lab, handler: AdmissionHandler) -> None:
    """Installs a mutating admission webhook that passes each eviction to `handler`.

    A pod must exist already, because a dry-run eviction of it shows when the webhook is active.
    """

    def answer(request: Request) -> Reply:
        asked = request.json["request"]
        verdict = {"allowed": True} if asked["dryRun"] else handler(asked["name"])
        if verdict is None:
            return None
        return 200, request.json | {"request": None, "response": {"uid": asked["uid"], **verdict}}

    stub = lab.serve(answer, tls=True)
    authority = b64encode(lab.cluster.certificate[0].read_bytes()).decode()
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods/eviction"]}
    webhook = {
        "name": "evictions.lab.test",
        "clientConfig": {"url": stub.url, "caBundle": authority},
        "rules": [rule | {"operations": ["CREATE"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": lab.namespace}},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }
    path = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
    lab.create(path, lab.namespace, webhooks=[webhook])
    pod = lab.cluster.pods.all()[0]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name(pod)}}

    def is_called() -> bool:
        lab.kube.create(f"{pod_path(pod)}/eviction?dryRun=All", eviction)
        return bool(stub.requests)

    wait_for("the webhook to be called", is_called)


def deny_cordons(lab: Lab, node: str) -> None:
    """Installs an admission policy that denies every cordon, and waits until it guards `node`."""
    is_open = "!has(object.spec.unschedulable) || !object.spec.unschedulable"

    def is_denied() -> bool:
        cordon = {"spec": {"unschedulable": True}}
        return not lab.kube.patch(f"{NODES}/{node}?dryRun=All", cordon, ignore=[422])

    check = {"expression": is_open, "message": "no cordons today"}
    _install_policy(lab, "no-cordons", "UPDATE", "nodes", check, is_denied)


def deny_new_pods(lab: Lab) -> None:
    """Installs an admission policy that denies every new pod, as a full quota would."""

    def is_denied() -> bool:
        pod = {"metadata": {"name": "probe"}, "spec": {"containers": [{"name": "a", "image": "a"}]}}
        path = "/api/v1/namespaces/default/pods?dryRun=All"
        return not lab.kube.create(path, pod, ignore=[422])

    check = {"expression": "false", "message": "no pods today"}
    _install_policy(lab, "no-pods", "CREATE", "pods", check, is_denied)


def _install_policy(
    lab: Lab, policy: str, operation: str, resource: str, check: Json, is_denied: Callable[[], bool]
) -> None:
    api = "/apis/admissionregistration.k8s.io/v1"
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation]}
    spec = {
        "matchConstraints": {"resourceRules": [rule | {"resources": [resource]}]},
        "validations": [check],
    }
    binding = {"policyName": policy, "validationActions": ["Deny"]}

    # The API server applies a policy, and drops it, a moment after it has been told to.
    lab.cleanup.callback(wait_for, "the policy to go", lambda: not is_denied())
    lab.create(f"{api}/validatingadmissionpolicies", policy, spec=spec)
    lab.create(f"{api}/validatingadmissionpolicybindings", policy, spec=binding)
    wait_for("the policy to apply", is_denied)
