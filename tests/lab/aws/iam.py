"""The IAM policies in docs/plugins/aws.md and eks.md."""

import json
import re
from dataclasses import dataclass

from lab.aws.faults import Call, Fault
from lab.aws.signing import AwsError
from lab.runs import REPOSITORY

# What the policy of release 0.1 lacks.
ADDED_SINCE_0_1 = {
    "CreateOrUpdateTags", "DeleteTags", "DescribeInstances", "DescribeLifecycleHooks",
    "DescribeScheduledActions", "DescribeWarmPool", "GetInstanceTypesFromInstanceRequirements",
    "LaunchInstances", "PutWarmPool", "SetInstanceProtection",
}  # fmt: skip


@dataclass
class Policy(Fault):
    """Rejects each call whose action it does not allow."""

    actions: set[str]

    @staticmethod
    def documented(*statements: str) -> "Policy":
        """Returns the documented policy, with these of the statements for other uses."""
        manual = (REPOSITORY / "docs/plugins/aws.md").read_text()
        base, others = map(json.loads, re.findall(r"```json\n(.*?)```", manual, re.DOTALL))
        chosen = base["Statement"] + [it for it in others if it["Sid"] in statements]
        return Policy(set(re.findall(r"\w+:\w+", str([it["Action"] for it in chosen]))))

    @staticmethod
    def documented_for_eks(*statements: str) -> "Policy":
        manual = (REPOSITORY / "docs/plugins/eks.md").read_text()
        [policy] = map(json.loads, re.findall(r"```json\n(.*?)```", manual, re.DOTALL))
        chosen = [it for it in policy["Statement"] if it["Sid"].startswith(statements)]
        return Policy(set(re.findall(r"\w+:\w+", str([it["Action"] for it in chosen]))))

    @staticmethod
    def of_release_0_1() -> "Policy":
        actions = Policy.documented().actions
        return Policy({it for it in actions if it.partition(":")[2] not in ADDED_SINCE_0_1})

    def before(self, call: Call) -> None:
        if (action := f"{call.service}:{call.action}") not in self.actions:
            code = "UnauthorizedOperation" if call.service == "ec2" else "AccessDenied"
            raise AwsError(403, code, f"{call.user} is not authorized to perform: {action}")
