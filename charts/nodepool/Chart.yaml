apiVersion: v2
name: nodepool
description: One Karpenter NodePool, named after the release, from the fields of Juno's karpenter-nodepool plugin
type: application
version: 0.1.0
