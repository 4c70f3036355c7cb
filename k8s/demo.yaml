# Four agents in two regions learn the bundled images, on replayed grid history:
#   helm install lowtide ./k8s --values k8s/demo.yaml --set-file run=compose/task/run.toml
startRun: true

feed:
  source: bundled
  speed: 600

pools:
  north: { region: CAISO_PGE, replicas: 2, firstIndex: 0 }
  south: { region: CAISO_SCE, replicas: 2, firstIndex: 6 }
