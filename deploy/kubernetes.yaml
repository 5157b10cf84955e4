# Needs the image in a registry of yours, and a Secret named flashgate with these keys:
# database-url, redis-url, gateway-secret, admin-token.
apiVersion: v1
kind: ConfigMap
metadata:
  name: flashgate
data:
  strategies.toml: |
    server.drain_delay = "5s"
    admin.token = { file = "/run/flashgate/admin-token" }
    auth.gateway_secret = { file = "/run/flashgate/gateway-secret" }
    database.url = { file = "/run/flashgate/database-url" }
    redis.url = { file = "/run/flashgate/redis-url" }

    [sales.console]
    stock = 150
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: flashgate
spec:
  replicas: 3
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app: flashgate }
  template:
    metadata:
      labels: { app: flashgate }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9090" }
    spec:
      # Over drain_delay + request_timeout + 2 s, by when flashgate has exited.
      terminationGracePeriodSeconds: 20
      automountServiceAccountToken: false
      containers:
        - name: flashgate
          image: flashgate:0.1.0
          ports:
            - { name: buyers, containerPort: 8080 }
            - { name: admin, containerPort: 9090 }
          startupProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 2
          # Not /readyz: a restart does nothing for a database that is down.
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
          resources:
            requests: { cpu: "1", memory: 256Mi }
            limits: { memory: 512Mi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          # No subPath, which would never see an edit.
          volumeMounts:
            - { name: config, mountPath: /etc/flashgate }
            - { name: secrets, mountPath: /run/flashgate }
      volumes:
        - { name: config, configMap: { name: flashgate } }
        - { name: secrets, secret: { secretName: flashgate } }
---
apiVersion: v1
kind: Service
metadata:
  name: flashgate
spec:
  selector: { app: flashgate }
  ports:
    - { name: buyers, port: 8080, targetPort: buyers }
    - { name: admin, port: 9090, targetPort: admin }
