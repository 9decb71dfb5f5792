apiVersion: noderoll.dev/v1
kind: Rollout
metadata:
  name: scanned
spec:
  pools:
    - name: workers
      provider:
        plugin: aws
        config: {region: us-east-1, groups: [workers]}
  validators:
    - plugin: security-scan
      config:
        failOn: high
        waivers: {VULN-101: "2027-03-31"}
  endpoints:
    scanner:
      url: https://scanner.internal
      auth: {bearer: {env: SCANNER_TOKEN}}
  plugins:
    security-scan:
      source: ./plugin.wasm
      grants:
        scanner: {read: ["GET /v1/hosts/*/scan"]}
