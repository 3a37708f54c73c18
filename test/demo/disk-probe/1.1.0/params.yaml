parameters:
  - name: INTERVAL
    description: Seconds between two checks of a node's disks.
    type: integer
    default: 60
