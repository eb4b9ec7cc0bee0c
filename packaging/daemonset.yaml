# Profiles every process of every node, and pushes the profiles to Pyroscope. See docs/containers.md.
# Set the image and the server's address before you apply it.
apiVersion: v1
kind: Namespace
metadata:
  name: sampler
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: sampler
  namespace: sampler
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: sampler
  template:
    metadata:
      labels:
        app.kubernetes.io/name: sampler
    spec:
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: sampler
          image: registry.example.org/sampler:0.1.0
          args:
            - --all
            - --frequency=19
            - --every=15s
            - --push=http://pyroscope.pyroscope.svc.cluster.local:4040
            - --service=cluster
            - --tag=node=$(NODE_NAME)
            # The host's name here would be this pod's.
            - --tag=host=$(NODE_NAME)
            # Nothing else is written: only profiles that wait for the server.
            - --spool=/state/spool
            - --spool-size=100M
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          resources:
            requests:
              cpu: 50m
              memory: 256Mi
            limits:
              memory: 1Gi
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            # The runtime's default profile forbids reading processes outside the container.
            appArmorProfile:
              type: Unconfined
            capabilities:
              drop: [ALL]
              add: [SYS_ADMIN, SYS_PTRACE, DAC_READ_SEARCH, IPC_LOCK, SYS_NICE, SYS_RESOURCE, SYSLOG]
          volumeMounts:
            - name: state
              mountPath: /state
            # Only the names of the links are read, for the pods' names.
            - name: container-links
              mountPath: /var/log/containers
              readOnly: true
      volumes:
        - name: state
          emptyDir:
            sizeLimit: 200Mi
        - name: container-links
          hostPath:
            path: /var/log/containers
