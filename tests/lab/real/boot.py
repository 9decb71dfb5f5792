"""PID 1 of a node: mounts its root, and hands over to files/node-init.

The arguments are the folder of the node's disk, and the folder for its logs.
"""

import os
import stat
import sys
import uuid
from pathlib import Path

from lab.process import tool
from lab.real import PATH, TOOLS
from lab.real.disk import KUBELETS, NEW_KUBELET, OLD_KUBELET, Disk
from lab.real.namespaces import bind, mount, mount_kernel_file_systems, require_pid_1, run

# The kubelet sets these for the whole machine, unless they have these values already.
KUBELET_SYSCTLS = {
    "vm/overcommit_memory": "1",
    "vm/panic_on_oom": "0",
    "kernel/panic": "10",
    "kernel/panic_on_oops": "1",
    "kernel/keys/root_maxkeys": "1000000",
    "kernel/keys/root_maxbytes": "25000000",
}
# A node gets no disk devices. The kubelet needs a `kmsg`, which is a second `null` here.
DEVICES = {
    "null": (1, 3),
    "kmsg": (1, 3),
    "zero": (1, 5),
    "full": (1, 7),
    "random": (1, 8),
    "urandom": (1, 9),
    "tty": (5, 0),
}


def main(disk: Disk, logs: Path) -> None:
    require_pid_1()
    root = disk.root
    bind(root, root)
    _mount_programs(disk)
    mount_kernel_file_systems(root)
    mount("tmpfs", root / "run")
    bind(logs, root / "var/log")
    _make_devices(root / "dev")
    _mask_sysctls(root, KUBELET_SYSCTLS | {"kernel/random/boot_id": str(uuid.uuid4())})
    _switch_root(root)
    os.execve("/usr/bin/node-init", ["node-init"], {"PATH": PATH})


def _mount_programs(disk: Disk) -> None:
    work = disk.folder / "work"
    work.mkdir(exist_ok=True)
    mount("overlay", disk.root / "usr", f"lowerdir=/usr,upperdir={disk.usr},workdir={work}")
    bind(TOOLS / "bin/kubelet", disk.path(f"{KUBELETS}/{OLD_KUBELET}/kubelet"), "ro")
    bind(tool("kubelet"), disk.path(f"{KUBELETS}/{NEW_KUBELET}/kubelet"), "ro")
    bind(tool("kubeadm"), disk.path("/opt/kubeadm"), "ro")
    bind(tool("kube-proxy"), disk.path("/opt/kube-proxy"), "ro")


def _make_devices(dev: Path) -> None:
    mount("tmpfs", dev)
    for name, numbers in DEVICES.items():
        os.mknod(dev / name, stat.S_IFCHR, os.makedev(*numbers))
        (dev / name).chmod(0o666)
    (dev / "pts").mkdir()
    (dev / "shm").mkdir()
    (dev / "fd").symlink_to("/proc/self/fd")


def _mask_sysctls(root: Path, values: dict[str, str]) -> None:
    """Mounts a plain file from /run over each sysctl, which leaves the host's value alone."""
    for key, value in values.items():
        file = root / "run" / Path(key).name
        file.write_text(f"{value}\n")
        bind(file, root / "proc/sys" / key)


def _switch_root(root: Path) -> None:
    """Switches root with pivot_root.

    With chroot, a pod's `nsenter -t 1 -m` would reach the host.
    """
    (root / "host").mkdir(exist_ok=True)
    os.chdir(root)
    run("pivot_root", ".", "host")
    os.chdir("/")
    run("umount", "--no-mtab", "--lazy", "/host")
    run("mount", "--no-mtab", "--make-rshared", "/")


if __name__ == "__main__":
    main(Disk(Path(sys.argv[1])), Path(sys.argv[2]))
