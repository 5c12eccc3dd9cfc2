# Written by `make generate`: do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: appincidents.autoheal.dev
spec:
  group: autoheal.dev
  scope: Cluster
  names:
    kind: AppIncident
    singular: appincident
    plural: appincidents
    categories:
    - autoheal
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: App
      jsonPath: .spec.app.name
      type: string
      priority: 0
    - name: Mode
      jsonPath: .status.mode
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
    - name: Failures
      jsonPath: .status.failures
      type: integer
      priority: 0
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
            - app
            properties:
              app:
                type: object
                required:
                - namespace
                - name
                - uid
                properties:
                  namespace:
                    type: string
                  name:
                    type: string
                  uid:
                    type: string
                  remote:
                    type: boolean
                    description: Its Argo CD runs in another cluster.
              number:
                type: integer
                description: Counts this app's incidents, starting at 1.
              dryRun:
                type: boolean
              resumedAt:
                type: string
                format: date-time
                description: Set by `autoheal resume`.
              resumed:
                type: object
                description: Who ran that, and why.
                properties:
                  by:
                    type: string
                    description: Their Kubernetes user name, if the API server told
                      it to the command.
                  reason:
                    type: string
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
          status:
            type: object
            required:
            - phase
            - mode
            - openedAt
            properties:
              phase:
                type: string
                enum:
                - Healing
                - Held
                - Paused
                - Recovered
                - Gone
                - Dismissed
              reason:
                type: string
              message:
                type: string
              mode:
                type: string
                enum:
                - Observed
                - Managed
              openedAt:
                type: string
                format: date-time
              heals:
                type: integer
              failures:
                type: integer
                description: How many heals in a row have failed.
              failedAt:
                type: string
                format: date-time
              revisions:
                type: array
                description: The revision of each of the app's sources.
                items:
                  type: string
              sources:
                type: string
                description: A digest of the app's sources, because a change to them
                  counts as a new commit.
              resources:
                type: array
                description: The first few resources that drifted, as KIND/NAME.
                items:
                  type: string
              lastHeal:
                type: object
                required:
                - at
                - outcome
                properties:
                  at:
                    type: string
                    format: date-time
                    description: When the heal ended, or when it was requested if
                      it has not ended yet.
                  outcome:
                    type: string
                    enum:
                    - Requested
                    - Running
                    - Succeeded
                    - Unchanged
                    - Failed
                    - Undone
                    - DryRun
                  requestId:
                    type: string
                    description: Identifies a heal that autoheal started. It is empty
                      if Argo CD started the heal.
                x-kubernetes-preserve-unknown-fields: true
              counted:
                type: object
                description: The last Argo CD operation whose heals have been counted.
                properties:
                  operation:
                    type: string
                  attempts:
                    type: integer
                    description: The autoHealAttemptsCount of that operation.
                x-kubernetes-preserve-unknown-fields: true
              nextHealAt:
                type: string
                format: date-time
              heldSince:
                type: string
                format: date-time
              heldUntil:
                type: string
                format: date-time
              pausedAt:
                type: string
                format: date-time
              probation:
                type: boolean
              stableSince:
                type: string
                format: date-time
              selfHeal:
                type: string
                enum:
                - Taking
                - Taken
                - Returning
                - Reverted
                description: Set if autoheal has switched the app's selfHeal off.
              annotated:
                type: boolean
                description: The app had the Managed annotation even while its selfHeal
                  was on.
              letGoAt:
                type: string
                format: date-time
                description: When the app was last released from a hold.
              resumeHandled:
                type: string
                format: date-time
              closedAt:
                type: string
                format: date-time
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
            x-kubernetes-preserve-unknown-fields: true
          apiVersion:
            type: string
          kind:
            type: string
