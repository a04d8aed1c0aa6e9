"""Run the stand-ins for the upstream controllers, inside the test node.

They follow KubeRay 1.7, training-operator 1.9, Trainer 2.3 and JobSet 0.12, awkward habits
included, and know nothing of this project's resources.
"""

import logging
import os
import time

from tests.harness.cluster import Cluster
from tests.harness.standins import jobset, pytorchjob, raycluster, rayjob, trainjob

CONTROLLERS = (
    ("/apis/ray.io/v1/rayjobs", rayjob.reconcile),
    ("/apis/ray.io/v1/rayclusters", raycluster.reconcile),
    ("/apis/kubeflow.org/v1/pytorchjobs", pytorchjob.reconcile),
    ("/apis/trainer.kubeflow.org/v1alpha1/trainjobs", trainjob.reconcile),
    ("/apis/jobset.x-k8s.io/v1alpha2/jobsets", jobset.reconcile),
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
