"""The Helm chart, on real Kubernetes.

control_plane.py  etcd, kube-apiserver, the controllers and the scheduler, and kubectl
machine.py        a node with a real kubelet, which machine.sh confines and init.sh starts
machine_image.py  what such a node boots
helm.py           a release of the chart in a namespace of its own
cluster.py        all of these together, with the project's image, PostgreSQL and S3
policies.py       what a NetworkPolicy lets through
"""
