apiVersion: v2
name: cil-operator
description: Generates counterfactual datasets on Ray and trains robot policies on them.
type: application
version: 0.3.0
appVersion: "0.3.0"
kubeVersion: ">=1.30.0-0"
keywords: [robotics, imitation-learning, ray, pytorch]
