# The last working day of the month at 22:00 in Warsaw, and a Quartz schedule taken over unchanged.
apiVersion: rota.dev/v1alpha1
kind: JobCalendar
metadata:
  name: poland
spec:
  timeZone: Europe/Warsaw
  exclude:
    country: "PL"
    annual: ["12-31"]
---
apiVersion: rota.dev/v1alpha1
kind: Job
metadata:
  name: close-books
spec:
  timeZone: Europe/Warsaw
  # A run that is asked for during office hours waits for the evening.
  windows: [{from: "18:00", to: "07:00"}]
  outsideWindow: Wait
  template:
    spec:
      containers:
        - name: main
          image: busybox:1.37
          command: [sh, -c, 'echo "Closing the books for $ROTA_SCHEDULED_DATE"']
---
apiVersion: rota.dev/v1alpha1
kind: JobSchedule
metadata:
  name: close-books-monthly
spec:
  jobName: close-books
  recurrence: {businessDays: [-1], hours: [22]}
  timeZone: Europe/Warsaw
  calendars: [poland]
---
apiVersion: rota.dev/v1alpha1
kind: JobSchedule
metadata:
  name: close-books-trial
spec:
  jobName: close-books
  quartz: "0 30 19 ? * 6#3"
  timeZone: Europe/Warsaw
  calendars: [poland]
  whenExcluded: Defer
