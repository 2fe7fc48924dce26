apiVersion: v2
name: space
description: A self-hosted sandbox server for AI agents, behind the E2B API
type: application
version: 0.2.0
appVersion: "0.1.0"
kubeVersion: ">=1.30.0-0" # The first in which a preStop hook can sleep without a program.
