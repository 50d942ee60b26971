# The short study, which `coterie fit` runs and `coterie init` sets up.
study: short
pool: {kind: models}
methods: [blend]
search: {metric: log_loss}
