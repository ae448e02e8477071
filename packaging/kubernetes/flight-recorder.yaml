# A lazy flight recorder on each node. docs/kubernetes.md explains each privilege.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: tracetap
spec:
  selector:
    matchLabels: {app: tracetap}
  template:
    metadata:
      labels: {app: tracetap}
    spec:
      hostPID: true
      hostNetwork: true
      automountServiceAccountToken: false
      tolerations:
        - operator: Exists
      containers:
        - name: tracetap
          image: tracetap:local # your registry's copy of packaging/Containerfile
          imagePullPolicy: IfNotPresent
          args: [--lazy, --time=0, --name=flight, --keep=10, --out=/traces/flight.pftrace]
          resources:
            requests: {cpu: 10m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
            capabilities:
              drop: [ALL]
              add: [NET_ADMIN, SYS_NICE, SYS_PTRACE, SYSLOG]
          volumeMounts:
            - {name: tracefs, mountPath: /sys/kernel/tracing}
            - {name: run, mountPath: /run}
            - {name: traces, mountPath: /traces}
      volumes:
        - name: tracefs
          hostPath: {path: /sys/kernel/tracing, type: Directory}
        - name: run
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        - name: traces
          hostPath: {path: /var/log/tracetap, type: DirectoryOrCreate}
