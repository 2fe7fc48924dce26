kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
name: space
nodes:
  - role: control-plane
    extraPortMappings:
      - { containerPort: 30700, hostPort: 7700, listenAddress: 127.0.0.1 }
  # Two, so that an upgrade has somewhere to move sandboxes.
  - &worker
    role: worker
    labels:
      space.dev/node: "true"
    extraMounts:
      # /dev/kvm, and the loop devices. A worker's own /dev is a copy that gains no new device.
      - { hostPath: /dev, containerPath: /host/dev }
  - *worker
