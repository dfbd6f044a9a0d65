# Replicas of curfew behind a Service of their own, in front of a Service named app.
apiVersion: v1
kind: ConfigMap
metadata: {name: curfew}
data:
  curfew.yaml: |
    listen: :8080
    admin: :9901
    workers: 2
    drain: 20s
    upstreams:
      # With a headless Service, curfew sees each pod and balances between them.
      app: {servers: "http://app:8080"}
    routes:
      - {name: everything, upstream: app, budget: 10s, mode: observe}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: curfew}
spec:
  replicas: 3
  strategy: {rollingUpdate: {maxUnavailable: 0}}
  selector: {matchLabels: {app.kubernetes.io/name: curfew}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: curfew}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9901"}
    spec:
      # 5 for preStop, 20 for the drain, and 5 for the last spans and log lines.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app.kubernetes.io/name: curfew}}
      containers:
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
        - {name: config, configMap: {name: curfew}}
---
apiVersion: v1
kind: Service
metadata: {name: curfew}
spec:
  selector: {app.kubernetes.io/name: curfew}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: curfew}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app.kubernetes.io/name: curfew}}
