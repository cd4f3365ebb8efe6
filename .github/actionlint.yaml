self-hosted-runner:
  labels: [board-lab]
