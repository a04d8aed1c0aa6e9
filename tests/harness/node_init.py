"""Process 1 of the test node: Kubernetes in network, mount, PID and UTS namespaces of its own.

The node has no route out. Its one door is a listening socket that it inherits from outside and
relays to the API server. When this process ends, the kernel ends everything that it started.
"""

import asyncio
import json
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

from tests.harness.apiserver import REPOSITORY, eventually
from tests.harness.images import CACHE, TOOLS, run

NAME = "cil-node"
ADDRESS = "10.244.0.1"
PODS = "10.244.0.0/24"
SERVICES = "10.96.0.0/16"
# The kubelet sets these for the whole machine, so it gets private copies.
TUNABLES = (
    "vm/overcommit_memory",
    "vm/panic_on_oom",
    "kernel/panic",
    "kernel/panic_on_oops",
    "kernel/keys/root_maxkeys",
    "kernel/keys/root_maxbytes",
)


def isolate(folder):
    run("mount", "--make-rshared", "/")
    for tunable in TUNABLES:
        original = Path("/proc/sys", tunable)
        (folder / original.name).write_text(original.read_text())
        run("mount", "--bind", folder / original.name, original)
    # containerd's shims and the kubelet's plug-in sockets have fixed paths.
    for private in ("/run", "/var/lib/cni", "/var/lib/kubelet", "/var/log"):
        Path(private).mkdir(exist_ok=True)
        run("mount", "-t", "tmpfs", "tmpfs", private)
    socket.sethostname(NAME)
    run("ip", "link", "set", "lo", "up")
    run("ip", "link", "add", "cni0", "type", "bridge")
    run("ip", "address", "add", f"{ADDRESS}/24", "dev", "cni0")
    run("ip", "link", "set", "cni0", "up")
    run("ip", "route", "add", SERVICES, "dev", "cni0")
    for switch in ("ipv4/ip_forward", "bridge/bridge-nf-call-iptables"):
        Path("/proc/sys/net", switch).write_text("1")


def write_credentials(folder):
    version = {"apiVersion": "kubeadm.k8s.io/v1beta4"}
    init = {
        "kind": "InitConfiguration",
        "localAPIEndpoint": {"advertiseAddress": ADDRESS},
        "nodeRegistration": {"name": NAME, "criSocket": f"unix://{folder}/containerd.sock"},
    }
    cluster = {
        "kind": "ClusterConfiguration",
        "kubernetesVersion": run("kubelet", "--version").split()[1].partition("-")[0],
        "certificatesDir": f"{folder}/pki",
        "encryptionAlgorithm": "ECDSA-P256",
        "apiServer": {"certSANs": ["127.0.0.1"]},
        "networking": {"serviceSubnet": SERVICES},
    }
    config = folder / "kubeadm.yaml"
    config.write_text("\n---\n".join(json.dumps(version | part) for part in (init, cluster)))
    phase = ("kubeadm", "init", "phase")
    run(*phase, "certs", "all", "--config", config)
    run(*phase, "kubeconfig", "super-admin", "--config", config, "--kubeconfig-dir", folder)


def write_configuration(folder):
    (folder / "containerd.toml").write_text(f"""
version = 2
root = "{CACHE}/containerd"
grpc.address = "{folder}/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{TOOLS}"
restrict_oom_score_adj = true
cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "{folder}/cni" }}
""")
    ipam = {"type": "host-local", "subnet": PODS, "routes": [{"dst": SERVICES}]}
    bridge = {"type": "bridge", "bridge": "cni0", "isGateway": True, "hairpinMode": True}
    network = {"cniVersion": "1.0.0", "name": "cil", "plugins": [bridge | {"ipam": ipam}]}
    (folder / "cni").mkdir()
    (folder / "cni" / "10.conflist").write_text(json.dumps(network))
    kubelet = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"x509": {"clientCAFile": f"{folder}/pki/ca.crt"}},
        "containerRuntimeEndpoint": f"unix://{folder}/containerd.sock",
        "cgroupDriver": "cgroupfs",
        "failSwapOn": False,
        "clusterDNS": [ADDRESS],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        "podLogsDir": f"{folder}/pod-logs",
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"},
    }
    (folder / "kubelet.yaml").write_text(json.dumps(kubelet))
    (folder / "Corefile").write_text(f""".:53 {{
  bind {ADDRESS}
  kubernetes cluster.local in-addr.arpa ip6.arpa {{
    kubeconfig {folder}/super-admin.conf kubernetes-super-admin@kubernetes
    pods insecure
    ttl 2
  }}
}}
""")


def start(name, *arguments):
    with open(f"{Path(name).name}.log", "ab") as log:
        subprocess.Popen([name, *map(str, arguments)], stdout=log, stderr=log)


def start_control_plane():
    etcd = "http://127.0.0.1:2379"
    start(
        "etcd", "--data-dir=etcd", f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}"
    )
    start(
        "kube-apiserver",
        f"--etcd-servers={etcd}",
        f"--advertise-address={ADDRESS}",
        f"--service-cluster-ip-range={SERVICES}",
        "--authorization-mode=RBAC",
        "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
        "--client-ca-file=pki/ca.crt",
        "--tls-cert-file=pki/apiserver.crt",
        "--tls-private-key-file=pki/apiserver.key",
        "--service-account-key-file=pki/sa.pub",
        "--service-account-signing-key-file=pki/sa.key",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--kubelet-preferred-address-types=InternalIP",
        "--kubelet-client-certificate=pki/apiserver-kubelet-client.crt",
        "--kubelet-client-key=pki/apiserver-kubelet-client.key",
    )
    ready = ("kubectl", "get", "--raw=/readyz")
    eventually(lambda: subprocess.run(ready, capture_output=True).returncode == 0, 300, 0.5)
    run(
        *("kubectl", "create", "clusterrolebinding", "reach-kubelet"),
        *("--clusterrole=system:kubelet-api-admin", "--user=kube-apiserver-kubelet-client"),
    )


def start_node(folder):
    access = f"--kubeconfig={os.environ['KUBECONFIG']}"
    start(
        *("kube-controller-manager", access, "--leader-elect=false"),
        *("--service-account-private-key-file=pki/sa.key", "--root-ca-file=pki/ca.crt"),
    )
    start("kube-scheduler", access, "--leader-elect=false")
    start(
        *("kubelet", access, "--config=kubelet.yaml", f"--node-ip={ADDRESS}"),
        *(f"--root-dir={folder}/kubelet", f"--cert-dir={folder}/kubelet-pki"),
    )
    start("kube-proxy", access, f"--cluster-cidr={PODS}", "--conntrack-max-per-core=0")
    start("coredns", "-conf", "Corefile")
    start(sys.executable, "-m", "tests.harness.standins")


async def relay(door):
    async def pump(reader, writer):
        try:
            while data := await reader.read(1 << 16):
                writer.write(data)
                await writer.drain()
        finally:
            writer.close()

    async def serve(reader, writer):
        try:
            api_reader, api_writer = await asyncio.open_connection(ADDRESS, 6443)
            await asyncio.gather(pump(reader, api_writer), pump(api_reader, writer))
        except OSError:
            writer.close()

    await (await asyncio.start_server(serve, sock=door)).serve_forever()


def main(folder, door):
    os.chdir(folder)
    os.environ.update(KUBECONFIG=f"{folder}/super-admin.conf", PYTHONPATH=str(REPOSITORY))
    os.environ["KUBECACHEDIR"] = f"{folder}/kubectl-cache"
    isolate(folder)
    write_credentials(folder)
    write_configuration(folder)
    start("containerd", "--config=containerd.toml")
    start_control_plane()
    start_node(folder)
    threading.Thread(target=asyncio.run, args=(relay(door),), daemon=True).start()
    (folder / "started").touch()
    while True:
        os.wait()


if __name__ == "__main__":
    main(Path(sys.argv[1]), socket.socket(fileno=int(sys.argv[2])))
