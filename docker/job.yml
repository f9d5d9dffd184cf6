# A campaign as a Kubernetes Indexed Job: one pod for each shard, all writing to one volume.
#
# Build the image with `docker/build --harness`, push it, and name it below. The claim must be
# ReadWriteMany. Afterwards, `lockstorm report /results/nightly-SEED` merges the shards.
apiVersion: batch/v1
kind: Job
metadata:
  name: lockstorm-nightly
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  # A pod that is evicted starts again, and resumes its shard. A verdict is never tried again.
  backoffLimitPerIndex: 3
  podFailurePolicy:
    rules:
      - action: FailIndex
        onExitCodes: { operator: In, values: [1, 2, 3, 4] }
  template:
    spec:
      restartPolicy: Never
      securityContext: { runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000 }
      containers:
        - name: shard
          image: lockstorm
          imagePullPolicy: IfNotPresent
          env:
            - { name: SHARDS, value: "4" } # as `completions`
            - { name: SEED, value: "1" } # a new one for each night
          command:
            - sh
            - -c
            - >-
              exec lockstorm campaign /campaigns/nightly.toml --backend local --seed "$SEED"
              --shard "$((JOB_COMPLETION_INDEX + 1))/$SHARDS" --out "/results/nightly-$SEED"
          resources:
            requests: { cpu: "2", memory: 1Gi }
          volumeMounts:
            - { name: results, mountPath: /results }
      volumes:
        - name: results
          persistentVolumeClaim: { claimName: lockstorm-results }
