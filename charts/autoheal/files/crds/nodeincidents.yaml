# Written by `make generate`: do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodeincidents.autoheal.dev
spec:
  group: autoheal.dev
  scope: Cluster
  names:
    kind: NodeIncident
    singular: nodeincident
    plural: nodeincidents
    categories:
    - autoheal
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Node
      jsonPath: .spec.node.name
      type: string
      priority: 0
    - name: Pool
      jsonPath: .spec.node.pool
      type: string
      priority: 0
    - name: Phase
      jsonPath: .status.phase
      type: string
      priority: 0
    - name: Reason
      jsonPath: .status.reason
      type: string
      priority: 0
    - name: Next
      jsonPath: .status.nextAction
      type: string
      priority: 0
    - name: At
      jsonPath: .status.nextActionAt
      type: string
      priority: 0
    - name: Closed
      jsonPath: .status.closedAt
      type: string
      priority: 1
    - name: Message
      jsonPath: .status.message
      type: string
      priority: 1
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
    schema:
      openAPIV3Schema:
        type: object
        required:
        - metadata
        - spec
        - status
        properties:
          metadata:
            type: object
          spec:
            type: object
            required:
            - node
            properties:
              node:
                type: object
                description: The Node as last seen before an action; drivers need
                  it once the Node is gone.
                required:
                - name
                - uid
                - pool
                properties:
                  name:
                    type: string
                  uid:
                    type: string
                  providerID:
                    type: string
                  pool:
                    type: string
                  zone:
                    type: string
                  created:
                    type: string
                    format: date-time
                  labels:
                    type: object
                    additionalProperties:
                      type: string
                  annotations:
                    type: object
                    additionalProperties:
                      type: string
                  ownerReferences:
                    type: array
                    items:
                      type: object
                      required:
                      - apiVersion
                      - kind
                      - name
                      - uid
                      properties:
                        apiVersion:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        uid:
                          type: string
              number:
                type: integer
                description: Which of this node's incidents it is.
              dryRun:
                type: boolean
              repair:
                type: object
                description: Set by `autoheal repair`.
                required:
                - action
                - at
                properties:
                  by:
                    type: string
                    description: Their Kubernetes user name, if the API server told
                      it to the command.
                  reason:
                    type: string
                  action:
                    type: string
                    enum:
                    - Cordon
                    - Drain
                    - Fix
                    - Fence
                    - Reboot
                    - Replace
                  at:
                    type: string
                    format: date-time
                    description: When it was asked for, which also tells one request
                      from another.
              dismissal:
                type: object
                description: Set by `autoheal dismiss`.
                required:
                - at
                properties:
                  by:
                    type: string
                    description: Their Kubernetes user name, if the API server told
                      it to the command.
                  reason:
                    type: string
                  at:
                    type: string
                    format: date-time
              resumption:
                type: object
                description: Set by `autoheal resume`, to end a quarantine or to run
                  the test again.
                required:
                - at
                properties:
                  by:
                    type: string
                    description: Their Kubernetes user name, if the API server told
                      it to the command.
                  reason:
                    type: string
                  at:
                    type: string
                    format: date-time
              approvals:
                type: array
                description: Added to by `autoheal approve`.
                items:
                  type: object
                  required:
                  - action
                  - at
                  properties:
                    by:
                      type: string
                      description: Their Kubernetes user name, if the API server told
                        it to the command.
                    reason:
                      type: string
                    action:
                      type: string
                      enum:
                      - Cordon
                      - Drain
                      - Fix
                      - Fence
                      - Reboot
                      - Replace
                    at:
                      type: string
                      format: date-time
          status:
            type: object
            required:
            - phase
            - openedAt
            - unhealthySince
            properties:
              phase:
                type: string
                enum:
                - Waiting
                - Held
                - Draining
                - Fixing
                - Fencing
                - Rebooting
                - Replacing
                - Stabilizing
                - Failed
                - Recovered
                - Replaced
                - Gone
                - Dismissed
              reason:
                type: string
              message:
                type: string
              nextAction:
                type: string
                enum:
                - Cordon
                - Drain
                - Fix
                - Fence
                - Reboot
                - Replace
              nextActionAt:
                type: string
                format: date-time
              expectedHold:
                type: string
                description: 'While the next step is not due: the reason of a hold
                  that will stop it, if nothing changes.'
              needsApproval:
                type: string
                enum:
                - Cordon
                - Drain
                - Fix
                - Fence
                - Reboot
                - Replace
                description: What `autoheal approve` must name before the next step
                  may be taken.
              heldUntil:
                type: string
                format: date-time
              manualActionNeeded:
                type: string
                description: The reason of the present wait, once ManualActionNeeded
                  has told of it.
              timeline:
                type: array
                items:
                  type: object
                  description: One line of a timeline.
                  required:
                  - number
                  - at
                  - event
                  - message
                  properties:
                    number:
                      type: integer
                      description: Counts up from 1 within a record, and is never
                        used twice.
                    at:
                      type: string
                      format: date-time
                    event:
                      type: string
                    message:
                      type: string
                    subject:
                      type: string
                      description: 'On the budget''s timeline: the one node, pool,
                        zone or app that it concerns, if not all of them.'
                    reason:
                      type: string
                      description: That of the hold or failure which it tells of.
                  x-kubernetes-preserve-unknown-fields: true
              told:
                type: array
                description: The keys of the latest timeline entries that are made
                  only once.
                items:
                  type: string
              openedAt:
                type: string
                format: date-time
              unhealthySince:
                type: string
                format: date-time
              vanishedAt:
                type: string
                format: date-time
                description: When the Node was first found deleted.
              closedAt:
                type: string
                format: date-time
              fault:
                type: object
                required:
                - type
                - status
                properties:
                  type:
                    type: string
                  status:
                    type: string
                  reason:
                    type: string
                  message:
                    type: string
                  since:
                    type: string
                    format: date-time
                x-kubernetes-preserve-unknown-fields: true
              neverReady:
                type: boolean
                description: The node had never been Ready when the incident opened.
              stopwatches:
                type: object
                properties:
                  node:
                    type: object
                    description: It runs while the node has any fault.
                    properties:
                      countedSeconds:
                        type: number
                        description: Before runningSince.
                      runningSince:
                        type: string
                        format: date-time
                      stoppedAt:
                        type: string
                        format: date-time
                      carriedSeconds:
                        type: number
                        description: What flapWindow adds from earlier times.
                      beganAt:
                        type: string
                        format: date-time
                        description: When the fault came. Steps and approvals from
                          long before that were for another fault.
                      conditions:
                        type: array
                        description: Those that it counted for, as long as they last.
                          A fault whose reason has changed is not cured.
                        items:
                          type: string
                    x-kubernetes-preserve-unknown-fields: true
                  faults:
                    type: object
                    description: By the config's entry. Ready also stands for all
                      entries that have no waits of their own.
                    additionalProperties:
                      type: object
                      description: How long a fault has lasted, without the times
                        in which it was away or not watched.
                      properties:
                        countedSeconds:
                          type: number
                          description: Before runningSince.
                        runningSince:
                          type: string
                          format: date-time
                        stoppedAt:
                          type: string
                          format: date-time
                        carriedSeconds:
                          type: number
                          description: What flapWindow adds from earlier times.
                        beganAt:
                          type: string
                          format: date-time
                          description: When the fault came. Steps and approvals from
                            long before that were for another fault.
                        conditions:
                          type: array
                          description: Those that it counted for, as long as they
                            last. A fault whose reason has changed is not cured.
                          items:
                            type: string
                      x-kubernetes-preserve-unknown-fields: true
                  stuck:
                    type: object
                    description: It runs during a wait that has no end, and that nobody
                      has asked for or been told of.
                    properties:
                      countedSeconds:
                        type: number
                        description: Before runningSince.
                      runningSince:
                        type: string
                        format: date-time
                      stoppedAt:
                        type: string
                        format: date-time
                      carriedSeconds:
                        type: number
                        description: What flapWindow adds from earlier times.
                      beganAt:
                        type: string
                        format: date-time
                        description: When the fault came. Steps and approvals from
                          long before that were for another fault.
                      conditions:
                        type: array
                        description: Those that it counted for, as long as they last.
                          A fault whose reason has changed is not cured.
                        items:
                          type: string
                    x-kubernetes-preserve-unknown-fields: true
                  notReadySince:
                    type: string
                    format: date-time
                    description: Since when the node has been not Ready without a
                      break.
                  noStepSince:
                    type: string
                    format: date-time
                    description: Since when no step is left. The node then takes no
                      slot, and later counts toward no outage.
                  lastCureAt:
                    type: string
                    format: date-time
                    description: When a fault last ended for good, while the incident
                      went on. That spends all approvals.
                  lastJumpAt:
                    type: string
                    format: date-time
                    description: The last jump of the clock that the incident's times
                      have been moved past.
                x-kubernetes-preserve-unknown-fields: true
              others:
                type: object
                description: What people and other tools have to do with the node.
                properties:
                  planned:
                    type: boolean
                    description: Someone was working on the node, so its removal is
                      no sign of an outage.
                  excused:
                    type: boolean
                    description: An outage or a pause covered the node, so flapWindow
                      leaves this incident out.
                  markedSince:
                    type: string
                    format: date-time
                    description: When another tool's mark was first seen.
                  toolsCordonSince:
                    type: string
                    format: date-time
                    description: Set while the Node has a cordon that was seen to
                      come with another tool's mark.
                x-kubernetes-preserve-unknown-fields: true
              machine:
                type: object
                description: The answers about the machine that must outlast a restart,
                  or that commands show.
                properties:
                  foundBy:
                    type: array
                    description: The providers that have shown that they look in the
                      right place, so that their Gone is believed.
                    items:
                      type: string
                  isGone:
                    type: boolean
                  busySince:
                    type: string
                    format: date-time
                    description: Since when its provider has been working on it.
                  parked:
                    type: boolean
                    description: It is off on purpose, so it is left alone and is
                      no sign of an outage.
                  parkedBecause:
                    type: string
                    description: 'What its driver gives as the cause. Without one,
                      the cause is `stoppedMachines: Hold`.'
                  scaledDown:
                    type: boolean
                    description: A scale-down has removed it, so its Node counts as
                      deleted.
                  wasStarted:
                    type: boolean
                    description: It was parked, and was then found running.
                  powerOffDestroys:
                    type: string
                    description: Why a fence would destroy the machine or its disks,
                      if it would.
                  localData:
                    type: string
                    description: Why a replacement may lose data, if it may.
                  workloads:
                    type: array
                    description: The controllers of the node's pods when the fault
                      was new, as NAMESPACE/KIND/NAME.
                    items:
                      type: string
                x-kubernetes-preserve-unknown-fields: true
              evidence:
                type: object
                properties:
                  nodeInfo:
                    type: object
                    description: The versions in the Node's nodeInfo, as last seen.
                    additionalProperties:
                      type: string
                  boot:
                    type: string
                    description: Its boot ID, as last seen.
                  policy:
                    type: string
                    description: Which part of the config applied to the node, and
                      why.
                  changes:
                    type: array
                    description: The latest changes of a version, and the latest boots
                      that autoheal did not ask for.
                    items:
                      type: object
                      required:
                      - at
                      - name
                      - before
                      - after
                      properties:
                        at:
                          type: string
                          format: date-time
                          description: When the controller saw it.
                        name:
                          type: string
                          description: A field of the Node's nodeInfo.
                        before:
                          type: string
                        after:
                          type: string
                      x-kubernetes-preserve-unknown-fields: true
                  beganPlanned:
                    type: boolean
                    description: Someone had cordoned, held or marked the node by
                      the time that its incident opened.
                  pods:
                    type: array
                    description: The last pod of each of the node's workloads, as
                      of its fault.
                    items:
                      type: object
                      required:
                      - at
                      - workload
                      properties:
                        at:
                          type: string
                          format: date-time
                          description: When it was created.
                        workload:
                          type: string
                          description: Its controller, or else the pod itself, as
                            NAMESPACE/KIND/NAME.
                        images:
                          type: array
                          items:
                            type: string
                      x-kubernetes-preserve-unknown-fields: true
                  warnings:
                    type: array
                    description: The Node's last warning Events, as of the start of
                      the incident.
                    items:
                      type: object
                      required:
                      - at
                      - reason
                      properties:
                        at:
                          type: string
                          format: date-time
                          description: When it last happened.
                        reason:
                          type: string
                        message:
                          type: string
                      x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              unsupported:
                type: array
                description: The steps that no driver could do when last asked. nextAction
                  leaves them out.
                items:
                  type: string
              steps:
                type: object
                description: How far each step has come, by its name.
                additionalProperties:
                  type: object
                  description: A step begins, starts, and ends or fails. Until it
                    has started, a hold can call it off.
                  properties:
                    preparingSince:
                      type: string
                      format: date-time
                      description: Set while the step is paid for and being prepared.
                        The other times may be those of an earlier call.
                    startedAt:
                      type: string
                      format: date-time
                      description: When its call was made. For a step with no call,
                        when it took effect.
                    endedAt:
                      type: string
                      format: date-time
                    failure:
                      type: object
                      required:
                      - reason
                      - cause
                      - at
                      properties:
                        reason:
                          type: string
                        cause:
                          type: string
                        at:
                          type: string
                          format: date-time
                      x-kubernetes-preserve-unknown-fields: true
                    manual:
                      type: boolean
                    requestId:
                      type: string
                      description: That of its call, in `actions`.
                    provider:
                      type: string
                    machineId:
                      type: string
                    left:
                      type: string
                      description: The pods or volumes that it waits for.
                    bootID:
                      type: string
                      description: The Node's, before the machine went down.
                    seenOffAt:
                      type: string
                      format: date-time
                    taintedAt:
                      type: string
                      format: date-time
                    restartedAt:
                      type: string
                      format: date-time
                      description: When the machine was seen to have started again.
                    successor:
                      type: object
                      required:
                      - name
                      - uid
                      properties:
                        name:
                          type: string
                        uid:
                          type: string
                        healthySince:
                          type: string
                          format: date-time
                        marked:
                          type: boolean
                          description: Another tool began to work on it while it was
                            healthy, so its loss is no failure.
                      x-kubernetes-preserve-unknown-fields: true
                    isBeingRemoved:
                      type: boolean
                      description: The Node is being deleted, or its provider is at
                        work on the machine, however long that takes.
                    countedAgainstPool:
                      type: boolean
                    pods:
                      type: array
                      description: As they were before the first eviction.
                      items:
                        type: object
                        required:
                        - namespace
                        - name
                        properties:
                          namespace:
                            type: string
                          name:
                            type: string
                          phase:
                            type: string
                          owner:
                            type: string
                            description: Its controller, as KIND/NAME.
                        x-kubernetes-preserve-unknown-fields: true
                    spared:
                      type: string
                      description: The pods that would not leave while the node was
                        Ready.
                    isBlocked:
                      type: boolean
                    job:
                      type: object
                      description: One Job, made from a template of the user's.
                      required:
                      - namespace
                      - name
                      - template
                      properties:
                        namespace:
                          type: string
                        name:
                          type: string
                        template:
                          type: string
                        fault:
                          type: string
                        follows:
                          type: string
                          description: 'Of a test: the repair, and the `autoheal resume`,
                            after which it runs.'
                        deadlineSeconds:
                          type: integer
                          description: From the step's startedAt.
                        isMade:
                          type: boolean
                        hasStarted:
                          type: boolean
                          description: One of its containers was seen to run.
                        outcome:
                          type: string
                          enum:
                          - Succeeded
                          - Failed
                          - TimedOut
                          - NeverStarted
                          - NotMade
                          - Deleted
                          - Ended
                          - Unknown
                          - DryRun
                        message:
                          type: string
                          description: Its termination message, or what kept it from
                            running.
                        mustBeDeleted:
                          type: boolean
                      x-kubernetes-preserve-unknown-fields: true
                    quarantine:
                      type: object
                      required:
                      - cause
                      properties:
                        cause:
                          type: string
                        entry:
                          type: string
                          description: The config's entry whose ladder says whether
                            the node is replaced.
                        verifyJob:
                          type: string
                        countedSeconds:
                          type: number
                          description: How much of replaceAfter had passed when it
                            began.
                        needsApproval:
                          type: boolean
                        lastResumedAt:
                          type: string
                          format: date-time
                          description: That of spec.resumption when it began. Another
                            one ends it.
                      x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
              outOfService:
                type: object
                description: It is written before the cordon, and stays until the
                  node or its successor is seen back.
                required:
                - since
                properties:
                  since:
                    type: string
                    format: date-time
                  steps:
                    type: array
                    description: Those for which the node is out. With none, the cordon
                      is to be taken off.
                    items:
                      type: string
                  takesSlot:
                    type: boolean
                    description: The node was Ready, so it counts toward maxDisrupted.
                x-kubernetes-preserve-unknown-fields: true
              actions:
                type: array
                description: The log of calls to drivers.
                items:
                  type: object
                  description: One call to a driver, or the making of a fix's Job.
                  required:
                  - action
                  - requestId
                  - provider
                  - machineId
                  - outcome
                  - requestedAt
                  properties:
                    action:
                      type: string
                      enum:
                      - Cordon
                      - Drain
                      - Fix
                      - Fence
                      - Reboot
                      - Replace
                    requestId:
                      type: string
                    provider:
                      type: string
                    machineId:
                      type: string
                    refills:
                      type: boolean
                    outcome:
                      type: string
                      enum:
                      - Unknown
                      - Accepted
                      - Refused
                      - DryRun
                    message:
                      type: string
                      description: The provider's answer.
                    requestedAt:
                      type: string
                      format: date-time
                    answeredAt:
                      type: string
                      format: date-time
                    retryAt:
                      type: string
                      format: date-time
                      description: Set on a refusal that is worth another try.
                    mayPass:
                      type: boolean
                      description: The driver said that its refusal is temporary.
                    manual:
                      type: boolean
                    fault:
                      type: string
                    entry:
                      type: string
                      description: The config's entry whose keys applied to that fault,
                        if one did.
                    verifyJob:
                      type: string
                      description: The test that the node must then pass.
                    cordoned:
                      type: boolean
                    healthySeconds:
                      type: number
                      description: How much time the node's stopwatch had left out
                        by then.
                    stableAfterSeconds:
                      type: number
                      description: In a dry run, the node's stableAfter. A node that
                        is back by then likely did not need the step.
                    bootID:
                      type: string
                    newestNodeCreated:
                      type: string
                      format: date-time
                      description: When the cluster's newest Node had been created,
                        by the API server's clock. A successor is newer.
                    poolSize:
                      type: integer
                      description: The pool's size at the time. It is set only if
                        the call counts toward maxReplacementsPerDay.
                    taints:
                      type: array
                      description: The keys of the Node's taints. A successor that
                        has another one cannot run the same pods.
                      items:
                        type: string
                    conditions:
                      type: array
                      items:
                        type: object
                        required:
                        - type
                        - status
                        properties:
                          type:
                            type: string
                          status:
                            type: string
                          reason:
                            type: string
                          message:
                            type: string
                          since:
                            type: string
                            format: date-time
                        x-kubernetes-preserve-unknown-fields: true
                    pods:
                      type: array
                      items:
                        type: object
                        required:
                        - namespace
                        - name
                        properties:
                          namespace:
                            type: string
                          name:
                            type: string
                          phase:
                            type: string
                          owner:
                            type: string
                            description: Its controller, as KIND/NAME.
                        x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
              repairHandled:
                type: string
                format: date-time
                description: The `at` of the last spec.repair that was carried out
                  or turned down.
            x-kubernetes-preserve-unknown-fields: true
          apiVersion:
            type: string
          kind:
            type: string
