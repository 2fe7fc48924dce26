#!/bin/sh
# PID 1 of a machine. It ends, and so does all that runs there, with its kubelet or its link.
hostname --file /etc/hostname
touch /run/booted
until ip route get 10.96.0.1; do sleep 0.1; done > /dev/null 2>&1
env --default-signal containerd > /var/log/containerd.log 2>&1 &
until ctr --namespace k8s.io images import /pause.tar; do sleep 0.2; done
kube-proxy --config /etc/kube-proxy.json > /var/log/kube-proxy.log 2>&1 &
kubelet --config /etc/kubelet.json --kubeconfig /etc/kubeconfig $(cat /etc/kubelet.flags) \
    > /var/log/kubelet.log 2>&1 &
while [ -e /sys/class/net/uplink ] && kill -0 $!; do sleep 2; done
