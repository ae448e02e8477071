# One capture of ten seconds, with all that `tracetap explain` needs, into the node's
# /var/log/tracetap. docs/kubernetes.md explains each privilege.
apiVersion: batch/v1
kind: Job
metadata:
  name: tracetap-capture
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 3600
  template:
    spec:
      # nodeName: the-node-to-record
      restartPolicy: Never
      hostPID: true
      hostNetwork: true
      automountServiceAccountToken: false
      containers:
        - name: tracetap
          image: tracetap:local # your registry's copy of packaging/Containerfile
          imagePullPolicy: IfNotPresent
          args: [--explain, --time=10s, --out=/traces/capture.pftrace]
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
            capabilities:
              drop: [ALL]
              add: [DAC_READ_SEARCH, IPC_LOCK, NET_ADMIN, SYS_ADMIN, SYS_NICE, SYS_PTRACE, SYSLOG]
          volumeMounts:
            - {name: tracefs, mountPath: /sys/kernel/tracing}
            - {name: run, mountPath: /run}
            - {name: tmp, mountPath: /tmp}
            - {name: traces, mountPath: /traces}
      volumes:
        - name: tracefs
          hostPath: {path: /sys/kernel/tracing, type: Directory}
        - name: run
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        - name: tmp
          emptyDir: {}
        - name: traces
          hostPath: {path: /var/log/tracetap, type: DirectoryOrCreate}
