apiVersion: 1
providers:
  - name: Lowtide
    folder: Lowtide
    type: file
    options: { path: /etc/lowtide/dashboards }
