apiVersion: noderoll.dev/v1
kind: PluginTest
plugin: ./plugin.wasm
config:
  failOn: high
  waivers: {VULN-101: "2027-03-31"}
cases:
  - name: a node that the scanner does not know waits
    objects: [node.yaml]
    replies:
      - endpoint: scanner
        request: GET /v1/hosts/worker-1/scan
        status: 404
        body: {}
    expect:
      check: {wait: worker-1 has not been scanned}
      requests: [GET /v1/hosts/worker-1/scan]

  - name: a clean scan of an earlier boot does not count
    objects: [node.yaml]
    replies:
      - endpoint: scanner
        request: GET /v1/hosts/worker-1/scan
        status: 200
        body: {state: complete, bootId: boot-1, findings: []}
    expect:
      check: {wait: since it booted}

  - name: a scan that is under way is waited for
    objects: [node.yaml]
    replies:
      - endpoint: scanner
        request: GET /v1/hosts/worker-1/scan
        status: 200
        body: {state: running, bootId: boot-2, findings: []}
    expect:
      check: {wait: is running}

  - name: mild findings pass, and so does a waived one on its last day
    objects: [node.yaml]
    now: 2027-03-31T23:59:00Z
    replies:
      - endpoint: scanner
        request: GET /v1/hosts/worker-1/scan
        status: 200
        body:
          state: complete
          bootId: boot-2
          findings:
            - {id: VULN-100, severity: medium, package: curl}
            - {id: VULN-101, severity: high, package: openssl}
    expect:
      check: pass

  - name: a waiver that has run out costs the node
    objects: [node.yaml]
    now: 2027-04-01T00:00:00Z
    replies:
      - endpoint: scanner
        request: GET /v1/hosts/worker-1/scan
        status: 200
        body:
          state: complete
          bootId: boot-2
          findings:
            - {id: VULN-100, severity: medium, package: curl}
            - {id: VULN-101, severity: high, package: openssl}
    expect:
      check: {fail: "found VULN-101 (high, in openssl)"}

  - name: an unknown severity is taken for a grave one
    objects: [node.yaml]
    replies:
      - endpoint: scanner
        request: GET /v1/hosts/worker-1/scan
        status: 200
        body:
          state: complete
          bootId: boot-2
          findings:
            - {id: VULN-102, severity: élevée, package: runc}
    expect:
      check: {fail: "VULN-102 (élevée, in runc)"}

  - name: a scanner that is down clears nothing
    objects: [node.yaml]
    replies:
      - endpoint: scanner
        request: GET /v1/hosts/worker-1/scan
        status: 503
        body: down
    expect:
      check: {error: HTTP 503}
