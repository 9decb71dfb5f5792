# Replaces each VM of the resource pool `workers` that was not cloned from the template k8s-v2.
apiVersion: noderoll.dev/v1
kind: Rollout
metadata:
  name: proxmox
spec:
  pools:
    - name: workers
      provider:
        plugin: proxmox
        config: {pool: workers}
      target: {template: k8s-v2}
      maxSurge: 2
  endpoints:
    proxmox:
      url: {env: PROXMOX_URL}
      caFile: pve-root-ca.pem
      auth:
        login:
          url: /access/ticket
          form: {username: noderoll@pve, password: __SECRET_password__}
          secrets:
            password: {env: PROXMOX_PASSWORD}
          headers:
            Cookie: PVEAuthCookie={body:/data/ticket}
            CSRFPreventionToken: "{body:/data/CSRFPreventionToken}"
          validFor: 1h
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
