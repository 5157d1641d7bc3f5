apiVersion: v2
name: infiniband-exporter
description: Prometheus exporter for InfiniBand and RoCE fabrics
version: 1.1.0
appVersion: 1.1.0
