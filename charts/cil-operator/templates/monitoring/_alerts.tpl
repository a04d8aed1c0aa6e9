{{/*
The alert rules. Each aggregates away `pod` and `instance`, so that it outlasts an operator restart.
Text in backquotes is a template for Prometheus to fill in, not Helm.
*/}}
{{- define "cil.alerts" -}}
{{- $settings := .Values.monitoring.alerts }}
{{- $job := printf "job=%q" (include "cil.job" .) }}
{{- $each := "by (kind, namespace, name)" }}
{{- $resource := `{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }}` }}
{{- $describe := `kubectl describe -n {{ $labels.namespace }} {{ $labels.kind }} {{ $labels.name }}` }}
{{- $operator := printf "-n %s deployment/%s" .Release.Namespace (include "cil.fullname" .) }}
{{- /* No deadline runs while a resource waits for one of these, so it would never fail. */}}
{{- $blocking := list "DependencyMissing" "DependencyFailed" "DependencyCycle" "KubeRayNotInstalled" "TrainingOperatorNotInstalled" "TrainerNotInstalled" "MissingServiceAccount" "NotServed" "StaleCRDs" "NameConflict" "CreationRefused" "ReleasingPods" }}
rules:
  - alert: CILStalled
    expr: |-
      max {{ $each }} (cil_resource_progress_age_seconds{ {{- $job -}} }) > {{ int64 $settings.stalledSeconds }}
    for: 1m
    labels: {severity: warning}
    annotations:
      summary: A workload is running but makes no progress.
      description: >-
        {{ $resource }} has made no progress for {{ `{{ $value | humanizeDuration }}` }}.
      runbook: >-
        Run `{{ $describe }}` and read its pods' logs before the stall deadline replaces them.

  - alert: CILBlocked
    expr: |-
      max by (kind, namespace, name, reason) (cil_resource_reason{ {{- $job }}, reason=~"{{ join "|" $blocking }}"})
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: A resource can't start until someone acts.
      description: >-
        {{ $resource }} is held up with the reason {{ `{{ $labels.reason }}` }}.
      runbook: >-
        Run `{{ $describe }}` and `cil doctor`. It starts by itself once the cause is gone.

  - alert: CILFailed
    expr: |-
      max by (kind, namespace, name, reason) (cil_resource_reason{ {{- $job -}} })
      and on (kind, namespace, name) cil_resource_phase{ {{- $job }}, phase="Failed"} == 1
    for: 1m
    labels: {severity: warning}
    annotations:
      summary: A resource has failed and won't be retried.
      description: >-
        {{ $resource }} has failed with the reason {{ `{{ $labels.reason }}` }}.
      runbook: >-
        Run `{{ $describe }}` for the cause, fix it, then retry; what is stored is kept.

  - alert: CILRetrying
    expr: |-
      max {{ $each }} (cil_resource_failures{ {{- $job -}} })
        - min {{ $each }} (min_over_time(cil_resource_failures{ {{- $job -}} }[1h])) >= {{ int64 $settings.failuresPerHour }}
      and on (kind, namespace, name) cil_resource_phase{ {{- $job }}, phase=~"Pending|Running"} == 1
    for: 1m
    labels: {severity: warning}
    annotations:
      summary: A workload keeps failing and being retried.
      description: >-
        {{ $resource }} has lost {{ `{{ $value }}` }} attempts in the last hour.
      runbook: >-
        Run `{{ $describe }}`; its Events name each failure. Fix the cause before spec.retries runs out.

  - alert: CILCheckpointStale
    expr: |-
      min {{ $each }} (cil_training_checkpoint_age_seconds{ {{- $job -}} }) > {{ int64 $settings.checkpointAgeSeconds }}
      and on (kind, namespace, name) rate(cil_training_steps_total{ {{- $job -}} }[5m]) > 0
    # Longer than the window of the rate, which stays positive that long after the last step.
    for: 6m
    labels: {severity: warning}
    annotations:
      summary: A run is training without saving its work.
      description: >-
        {{ $resource }} last wrote a checkpoint {{ `{{ $value | humanizeDuration }}` }} ago.
      runbook: >-
        A crash would lose that much work. Lower spec.checkpoints.everySteps.

  - alert: CILAdvantagesMostlyZero
    expr: |-
      sum {{ $each }} (rate(cil_selection_rows_kept_total{ {{- $job }}, class="zero"}[5m]))
        / sum {{ $each }} (rate(cil_selection_rows_kept_total{ {{- $job }}, class!="oracle"}[5m]))
        > {{ $settings.zeroAdvantageRatio }}
    for: 10m
    labels: {severity: info}
    annotations:
      summary: A run's candidates mostly score alike, so their outcomes teach little.
      description: >-
        In {{ $resource }}, {{ `{{ $value | humanizePercentage }}` }} of the rows kept beside the oracle have no advantage.
      runbook: >-
        Run `cil report` on its datasets, and regenerate them with a larger spec.continuation or spec.candidates.spread.
        For a loop, check that the task's rewards depend on the actions.

  - alert: CILOperatorDown
    expr: |-
      absent(up{ {{- $job -}} } == 1)
    for: 5m
    labels: {severity: critical, namespace: {{ .Release.Namespace | quote }}}
    annotations:
      summary: The cil operator can't be scraped.
      description: >-
        Running workloads carry on, but nothing is started, retried or released, and the other cil alerts are blind.
      runbook: >-
        Run `cil doctor` and `kubectl logs {{ $operator }}`; if it is healthy, check the scrape target and NetworkPolicies.
{{- end -}}
