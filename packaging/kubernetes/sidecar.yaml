# curfew in each pod of a service, taking its incoming requests.
apiVersion: v1
kind: ConfigMap
metadata: {name: app-curfew}
data:
  curfew.yaml: |
    listen: :8080
    admin: :9901
    workers: 1
    drain: 20s
    upstreams:
      app: {servers: "http://127.0.0.1:9000"}
    routes:
      - {name: everything, upstream: app, budget: 10s, mode: observe}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  replicas: 2
  selector: {matchLabels: {app.kubernetes.io/name: app}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: app}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9901"}
    spec:
      # 5 for preStop, 20 for the drain, and 10 for the application to stop after that.
      terminationGracePeriodSeconds: 35
      containers:
        - name: app
          image: app # yours, listening on port 9000
          readinessProbe: {tcpSocket: {port: 9000}, periodSeconds: 2}
          # It must outlast curfew's drain. A native sidecar is stopped last, which is the wrong order here.
          lifecycle: {preStop: {exec: {command: [sleep, "25"]}}}
        - name: curfew
          image: curfew # built from packaging/container/Dockerfile
          ports:
            - {name: http, containerPort: 8080}
            - {name: admin, containerPort: 9901}
          readinessProbe: {httpGet: {path: /readyz, port: admin}, periodSeconds: 2}
          livenessProbe: {httpGet: {path: /healthz, port: admin}, periodSeconds: 10, timeoutSeconds: 5}
          # A pod is taken out of its Service while it is being stopped, not before. This lets the news spread.
          lifecycle: {preStop: {exec: {command: [sleep, "5"]}}}
          resources:
            requests: {cpu: 250m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: config, mountPath: /etc/curfew, readOnly: true}
      volumes:
        - {name: config, configMap: {name: app-curfew}}
---
apiVersion: v1
kind: Service
metadata: {name: app}
spec:
  selector: {app.kubernetes.io/name: app}
  ports:
    - {name: http, port: 80, targetPort: http}
