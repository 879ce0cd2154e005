apiVersion: v1
kind: Service
metadata:
  name: puku-tserver
spec:
  clusterIP: None # Clients and servers dial each pod by its own name.
  publishNotReadyAddresses: true # They must find each other before they can be ready.
  selector: {app.kubernetes.io/name: puku, app.kubernetes.io/component: tserver}
  ports:
    - {name: rpc, port: 7050}
    - {name: https, port: 8050}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: puku-tserver
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: puku, app.kubernetes.io/component: tserver}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: puku-tserver
spec:
  serviceName: puku-tserver
  replicas: 3 # Before lowering it, run puku cluster decommission on the last pod.
  podManagementPolicy: Parallel # Updates still take one pod at a time.
  minReadySeconds: 30 # Time to catch up, before an update stops the next.
  selector:
    matchLabels: {app.kubernetes.io/name: puku, app.kubernetes.io/component: tserver}
  template:
    metadata:
      labels: {app.kubernetes.io/name: puku, app.kubernetes.io/component: tserver}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 20 # It hands over within 8.
      securityContext:
        runAsNonRoot: true
        runAsUser: 7050
        runAsGroup: 7050
        fsGroup: 7050
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: puku, app.kubernetes.io/component: tserver}
      containers:
        - name: tserver
          image: puku
          args:
            - tserver
            - --dir=/var/lib/puku/tserver
            - --listen=0.0.0.0:7050
            - --advertise=$(POD).puku-tserver.puku.svc
            - --http=0.0.0.0:8050
            - --masters=$(PUKU_MASTERS)
            - --tls=/etc/puku/tls
            - --memory=8G
          env:
            - name: POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: PUKU_MASTERS
              value: puku-master-0.puku-master.puku.svc,puku-master-1.puku-master.puku.svc,puku-master-2.puku-master.puku.svc
          ports:
            - {name: rpc, containerPort: 7050}
            - {name: https, containerPort: 8050}
          startupProbe: # It reads its log before it answers.
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 2, memory: 10Gi}
            limits: {memory: 10Gi} # --memory, and a fifth more.
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/puku}
            - {name: tls, mountPath: /etc/puku/tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: puku-tls, defaultMode: 288} # 0440
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
