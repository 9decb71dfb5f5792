"""EKS: node groups that own Auto Scaling groups, and the cluster's version.

It follows the descriptions in botocore's model of EKS, which also routes and checks each request.
"""

import json
import uuid
import zlib
from collections.abc import Callable
from threading import RLock
from urllib.parse import parse_qsl, unquote, urlsplit

from botocore import xform_name

from lab.aws import ZONES
from lab.aws.faults import Call, ReplyLost
from lab.aws.iam import Policy
from lab.aws.signing import AwsError
from lab.control_plane import ADMIN
from lab.harness import Lab
from lab.kube import Json
from lab.kubelets import Role
from lab.machines import Image
from lab.managed.harness import CLUSTER, PATCH, POOL, PRESENT, Service
from lab.models import aws as models
from lab.stub import Reply, Request, Stream

# How long an operation takes, and how long EKS takes to notice a group's new size, in seconds.
DURATION, SYNC_PERIOD = 0.3, 1.0
OLD, NEW = "20261105", "20261203"
OWN_FIELDS = ("nodegroupName", "status", "resources", "tags", "version", "releaseVersion")


def invalid(message: str) -> AwsError:
    return AwsError(400, "InvalidParameterException", message)


class Eks(Service):
    plugin, pool_label = "eks", "eks.amazonaws.com/nodegroup"

    def __init__(self, lab: Lab) -> None:
        super().__init__(lab)
        self.node_groups: dict[str, Json] = {}
        self.insights: list[Json] = []
        self._latest, self._status = OLD, "ACTIVE"
        self._updates: dict[str, Json] = {}
        self._lock = RLock()
        self._url = lab.serve(self._answer).url
        self.environment = {f"AWS_ENDPOINT_URL_{it}": self._url for it in ("EKS", "SSM")}
        self.client = lab.account.client("eks", lab.aws.keys.issue(ADMIN), self._url)
        lab.timers.every(SYNC_PERIOD, self._notice_sizes)

    def add_pool(self, size: int, tags: Json | None = None) -> None:
        self.client.create_nodegroup(
            clusterName=CLUSTER, nodegroupName=POOL, subnets=["subnet-a", "subnet-b"],
            scalingConfig={"minSize": 1, "maxSize": 2, "desiredSize": size}, diskSize=80,
            nodeRole="arn:aws:iam::123456789012:role/nodes", instanceTypes=["m5.large"],
            labels={"team": "shop"}, updateConfig={"maxUnavailable": 1}, tags=tags or {"cost": "7"},
            taints=[],
        )  # fmt: skip
        self.await_nodes(size)

    def pools(self) -> dict[str, Json]:
        self._notice_sizes()
        pages = self.client.get_paginator("list_nodegroups").paginate(clusterName=CLUSTER)
        found = {}
        for name in pages.search("nodegroups[]"):
            it = self.client.describe_nodegroup(clusterName=CLUSTER, nodegroupName=name)[
                "nodegroup"
            ]
            suspended = self._scaling_group(it)["SuspendedProcesses"]
            own = {"cost": it["tags"].get("cost"), "suspended": suspended}
            found[name] = own | {key: it[key] for key in it.keys() - OWN_FIELDS}
        return found

    def new_image(self) -> Json:
        self._latest = NEW
        return {"releaseVersion": "latest"}

    def allow(self, *uses: str) -> None:
        statements = {"replace": "Replace", "swap": "Swap", "control-plane": "ControlPlane"}
        self.lab.aws.inject(Policy.documented_for_eks(*(statements[use] for use in uses)))

    # The protocol.

    def _answer(self, request: Request) -> Reply:
        url, target = urlsplit(request.path), request.headers.get("X-Amz-Target")
        service = "ssm" if target else "eks"
        action, params = (
            (target.partition(".")[2], request.json)
            if target
            else models.parse_rest(
                service, request.method, unquote(url.path), dict(parse_qsl(url.query)), request.json
            )
        )
        try:
            key = self.lab.aws.keys.verify(
                service, self._url + request.path, request.headers, request.body, request.method
            )
            return 200, self._perform(Call(key, service, {"Action": action}), params)
        except AwsError as error:
            body = json.dumps({"__type": error.code, "message": str(error)}).encode()
            return error.status, Stream([body], {"x-amzn-ErrorType": f"{error.code}:"})
        except ReplyLost:
            return None

    def _perform(self, call: Call, params: Json) -> Json:
        faults = [] if call.user == ADMIN else list(self.lab.aws.faults)
        if call.user != ADMIN:
            self.lab.aws.calls.append(call)
        for fault in faults:
            fault.before(call)
        if call.service == "eks" and params.pop("clusterName", None) not in (CLUSTER, None):
            raise AwsError(404, "ResourceNotFoundException", "No cluster found.")
        with self._lock:
            reply: Json = json.loads(
                json.dumps(getattr(self, f"_{xform_name(call.action)}")(params))
            )
        for fault in faults:
            fault.after(call)
        call.outcome = "ok"
        return reply

    def _later(self, work: Callable[[], object]) -> None:
        def locked() -> None:
            with self._lock:
                work()

        self.lab.timers.after(DURATION, locked)

    # Node groups.

    def _get_parameter(self, params: Json) -> Json:
        for minor, patch in PATCH.items():
            image = "amazon-linux-2023/x86_64/standard/recommended/release_version"
            if params["Name"] == f"/aws/service/eks/optimized-ami/{minor}/{image}":
                return {"Parameter": {"Value": f"{patch}-{self._latest}"}}
        raise AwsError(400, "ParameterNotFound", "")

    def _list_nodegroups(self, params: Json) -> Json:
        names = [it for it in sorted(self.node_groups) if it > params.get("nextToken", "")]
        return {"nodegroups": names[:1], "nextToken": names[0] if names[1:] else None}

    def _describe_nodegroup(self, params: Json) -> Json:
        return {"nodegroup": self._node_group(params)}

    def _create_nodegroup(self, params: Json) -> Json:
        name = params["nodegroupName"]
        if name in self.node_groups:
            raise AwsError(409, "ResourceInUseException", f"NodeGroup already exists with {name}")
        if params.get("version", self.version) != self.version:
            raise invalid("Nodegroup Kubernetes version should be equal to the cluster's")
        if any(key.startswith("aws:") for key in params.get("tags", {})):
            raise invalid("The tag key prefix 'aws:' is reserved")
        _check_scaling(params["scalingConfig"])
        params.pop("clientRequestToken", None)
        defaults = {
            "version": self.version,
            "releaseVersion": f"{PATCH[self.version]}-{self._latest}",
            "amiType": "AL2023_x86_64_STANDARD",
            "capacityType": "ON_DEMAND",
            "health": {"issues": []},
            "status": "CREATING",
        }
        group = self.node_groups[name] = defaults | params
        self.operations.enter(lambda: self._later(lambda: self._provision(group)))
        return {"nodegroup": group}

    def _provision(self, group: Json) -> None:
        name, scaling = f"eks-{group['nodegroupName']}-{uuid.uuid4()}", group["scalingConfig"]
        kubelet = f"v{PATCH[group['version']]}-eks-1"
        ami = f"ami-{zlib.crc32(group['releaseVersion'].encode()):08x}"
        self.lab.kubelets.images[ami] = Image(kubelet_version=kubelet)
        labels = group.get("labels", {}) | {self.pool_label: group["nodegroupName"]}
        self.lab.kubelets.roles[name] = Role(labels)
        self.lab.account.create_group(
            name, "mixed", ami, MinSize=scaling["minSize"], MaxSize=scaling["maxSize"],
            DesiredCapacity=scaling["desiredSize"], AvailabilityZones=ZONES[:2],
            Tags=[
                {"Key": "eks:cluster-name", "Value": CLUSTER},
                {"Key": "eks:nodegroup-name", "Value": group["nodegroupName"]},
            ],
        )  # fmt: skip
        group |= {"status": "ACTIVE", "resources": {"autoScalingGroups": [{"name": name}]}}

    def _update_nodegroup_config(self, params: Json) -> Json:
        """Also writes back the size that EKS knows, which is the worst that it might do."""
        group = self._idle_node_group(params)
        scaling = group["scalingConfig"] | params["scalingConfig"]
        _check_scaling(scaling)

        def finish() -> None:
            self.lab.account.update_group(
                _scaling_group_name(group), MinSize=scaling["minSize"], MaxSize=scaling["maxSize"],
                DesiredCapacity=scaling["desiredSize"],
            )  # fmt: skip
            group.update(status="ACTIVE", scalingConfig=scaling)

        group["status"] = "UPDATING"
        self._later(finish)
        return {"update": {"id": str(uuid.uuid4()), "status": "InProgress"}}

    def _delete_nodegroup(self, params: Json) -> Json:
        group = self._idle_node_group(params)
        name = _scaling_group_name(group)

        def finish() -> None:
            if self._scaling_group(group)["Instances"]:
                return self._later(finish)
            self.lab.account.autoscaling.delete_auto_scaling_group(AutoScalingGroupName=name)
            del self.node_groups[group["nodegroupName"]]

        group["status"] = "DELETING"
        self.lab.account.update_group(name, MinSize=0, MaxSize=0, DesiredCapacity=0)
        self._later(finish)
        return {"nodegroup": group}

    def _notice_sizes(self) -> None:
        with self._lock:
            for group in self.node_groups.values():
                if group["status"] == "ACTIVE":
                    size = self._scaling_group(group)["DesiredCapacity"]
                    group["scalingConfig"]["desiredSize"] = size

    def _scaling_group(self, group: Json) -> Json:
        return self.lab.account.groups(_scaling_group_name(group))[0]

    def _node_group(self, params: Json) -> Json:
        if not (group := self.node_groups.get(params["nodegroupName"])):
            raise AwsError(404, "ResourceNotFoundException", "No node group found.")
        return group

    def _idle_node_group(self, params: Json) -> Json:
        if (group := self._node_group(params))["status"] != "ACTIVE":
            raise AwsError(409, "ResourceInUseException", f"Nodegroup is {group['status']}.")
        return group

    # The control plane.

    def _describe_cluster(self, _: Json) -> Json:
        return {"cluster": {"name": CLUSTER, "version": self.version, "status": self._status}}

    def _list_insights(self, params: Json) -> Json:
        wanted = params["filter"]["statuses"]
        return {"insights": [it for it in self.insights if it["insightStatus"]["status"] in wanted]}

    def _describe_update(self, params: Json) -> Json:
        return {"update": self._updates[params["updateId"]]}

    def _update_cluster_version(self, params: Json) -> Json:
        if (token := params["clientRequestToken"]) in self._updates:
            return {"update": self._updates[token]}
        if self._status != "ACTIVE":
            raise AwsError(409, "ResourceInUseException", "Cluster has an update in progress.")
        if params["version"] != PRESENT or self.version == PRESENT:
            raise invalid("Unsupported Kubernetes minor version update")
        update = self._updates[token] = {"id": token, "status": "InProgress"}

        def finish() -> None:
            if self.fails_upgrades:
                update.update(status="Failed", errors=[{"errorMessage": "no free addresses"}])
            else:
                update["status"] = "Successful"
                self.finish_upgrade()
            self._status = "ACTIVE"

        self._status = "UPDATING"
        self.operations.enter(lambda: self._later(finish))
        return {"update": update}


def _scaling_group_name(group: Json) -> str:
    return str(group["resources"]["autoScalingGroups"][0]["name"])


def _check_scaling(scaling: Json) -> None:
    if not scaling["minSize"] <= scaling["desiredSize"] <= scaling["maxSize"]:
        raise invalid(f"The desired size is outside the minimum and maximum: {scaling}")
