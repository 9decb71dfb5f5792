apiVersion: v2
name: noderoll
description: Upgrades the nodes of a cluster as its Rollout resources ask
version: 0.1.0
appVersion: 0.1.0
