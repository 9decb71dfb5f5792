apiVersion: noderoll.dev/v1
kind: Rollout
metadata:
  name: shop
spec:
  pools:
    - name: workers
      provider:
        plugin: aws
        config: {region: us-east-1, groups: [workers]}
  policies:
    - plugin: drain-policy
      timeout: 12h
      config: {service: shop, minutesPerNode: 20, recheckSeconds: 30}
  endpoints:
    calendar:
      url: https://changes.internal
      auth: {bearer: {env: CALENDAR_TOKEN}}
  plugins:
    drain-policy:
      source: ./plugin.wasm
      grants:
        calendar: {read: ["GET /v1/services/*/changes"]}
