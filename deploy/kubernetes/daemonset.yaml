# A daemon for each GPU of each node. A job's pod reaches them by mounting the
# host's /run/tunerd at the same path, read-only.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: tunerd
spec:
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: tunerd
  template:
    metadata:
      labels: *labels
    spec:
      nodeSelector:
        nvidia.com/gpu.present: "true"
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      runtimeClassName: nvidia
      # To tell its own worker from the jobs among the processes that NVML lists.
      hostPID: true
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 10
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # The kubelet makes the host's folders as root's.
        - name: folders
          image: &image registry.example.com/tunerd:0.1.0
          command: [chown, "10001:10001", /run/tunerd, /var/lib/tunerd]
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts: &mounts
            - {name: sockets, mountPath: /run/tunerd}
            - {name: cache, mountPath: /var/lib/tunerd}
            - {name: tmp, mountPath: /tmp}
      containers:
        - name: tunerd
          image: *image
          # Flags for every daemon, such as --cudnn-dir or --remote.
          args: []
          env:
            # A request for nvidia.com/gpu would take the GPUs from the jobs.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
          resources:
            requests: {cpu: 100m, memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          livenessProbe:
            exec:
              command: [tunerctl, status, --system]
            # A start may have to migrate the cache.
            initialDelaySeconds: 300
            periodSeconds: 30
            timeoutSeconds: 20
          volumeMounts: *mounts
      volumes:
        - name: sockets
          hostPath: {path: /run/tunerd, type: DirectoryOrCreate}
        - name: cache
          hostPath: {path: /var/lib/tunerd, type: DirectoryOrCreate}
        - name: tmp
          emptyDir: {}
