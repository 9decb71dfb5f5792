apiVersion: v2
name: noderoll
description: Upgrades the nodes of a cluster as its Rollout resources ask
version: 0.2.0
appVersion: 0.2.0
