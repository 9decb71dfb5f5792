# Replaces each VM of the resource pool `workers` that was not cloned from the template 9001.
apiVersion: noderoll.dev/v1
kind: Rollout
metadata:
  name: proxmox
spec:
  pools:
    - name: workers
      provider:
        plugin: proxmox
        config: {pool: workers, template: 9001}
      maxSurge: 2
  endpoints:
    proxmox:
      url: {env: PROXMOX_URL}
      caFile: pve-root-ca.pem
      auth:
        header:
          name: Authorization
          value: {command: [python3, login.py, noderoll@pve, pve-root-ca.pem], validFor: 50m}
  plugins:
    proxmox:
      source: ./plugin.wasm
      grants:
        proxmox:
          read:
            - GET /access/permissions
            - GET /cluster/nextid
            - GET /pools
            - GET /nodes/*/qemu/*/config
            - GET /nodes/*/qemu/*/status/current
            - GET /nodes/*/tasks
            - GET /nodes/*/tasks/*/status
          write:
            - POST /nodes/*/qemu/*/clone
            - POST /nodes/*/qemu/*/status/start
            - POST /nodes/*/qemu/*/status/stop
            - DELETE /nodes/*/qemu/*
