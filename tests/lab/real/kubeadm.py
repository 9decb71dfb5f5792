"""Makes a real node look as if kubeadm had joined it, so that the real kubeadm can upgrade it."""

import yaml

from lab.real.disk import KUBELETS, NEW_KUBELET
from lab.real.harness import RealLab
from lab.real.node import Node

CONFIG_MAPS = "/api/v1/namespaces/kube-system/configmaps"
KUBELET_CONFIG = "/var/lib/kubelet/config.yaml"
# What the cluster's kubelet configuration has and the node's lacks, until kubeadm writes it.
NEW_SETTING = "maxPods: 77"
# The lab has no package source. This links the binaries that the node has already.
APT = f"""#!/bin/sh
case "$*" in
*kubeadm=*) ln -sf /opt/kubeadm /usr/bin/kubeadm ;;
*kubelet=*) ln -sf {KUBELETS}/{NEW_KUBELET}/kubelet /usr/bin/kubelet ;;
esac
"""


def adopt(lab: RealLab, node: Node) -> None:
    kubelet = node.disk.path("/etc/kubernetes/kubelet.yaml").read_text()
    cluster = {"apiVersion": "kubeadm.k8s.io/v1beta4", "kind": "ClusterConfiguration"}
    documents = {
        "kubeadm-config": {
            "ClusterConfiguration": yaml.safe_dump(cluster | {"kubernetesVersion": NEW_KUBELET})
        },
        "kubelet-config": {"kubelet": f"{kubelet}\n{NEW_SETTING}\n"},
    }
    for name, data in documents.items():
        lab.kube.create(CONFIG_MAPS, {"metadata": {"name": name}, "data": data}, ignore=[409])
    files = {
        "/etc/kubernetes/kubelet.conf": node.disk.path("/etc/kubernetes/kubeconfig").read_text(),
        "/var/lib/kubelet/kubeadm-flags.env": 'KUBELET_KUBEADM_ARGS=""\n',
        "/var/lib/kubelet/instance-config.yaml": kubelet,
        KUBELET_CONFIG: kubelet,
    }
    for path, text in files.items():
        node.disk.path(path).write_text(text)
    for program in ("apt-get", "apt-mark"):
        node.run("sh", "-c", 'printf %s "$1" >"$0" && chmod +x "$0"', f"/usr/bin/{program}", APT)
