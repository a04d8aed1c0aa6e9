"""Run the stand-ins for KubeRay and the Kubeflow training operator, inside the test node.

They follow KubeRay 1.7 and training-operator 1.9, awkward habits included, and know nothing of
this project's resources.
"""

import logging
import os
import time

from tests.harness.cluster import Cluster
from tests.harness.standins import pytorchjob, raycluster, rayjob

CONTROLLERS = (
    ("/apis/ray.io/v1/rayjobs", rayjob.reconcile),
    ("/apis/ray.io/v1/rayclusters", raycluster.reconcile),
    ("/apis/kubeflow.org/v1/pytorchjobs", pytorchjob.reconcile),
)

logging.basicConfig(format="%(asctime)s %(message)s")
cluster = Cluster(os.environ["KUBECONFIG"], os.getcwd())
while True:
    for path, reconcile in CONTROLLERS:
        listing = cluster.request("GET", path)
        for item in listing.json()["items"] if listing.ok else ():
            try:
                reconcile(cluster, item)
            except Exception:
                logging.exception("%s %s", item["kind"], item["metadata"]["name"])
    time.sleep(0.5)
