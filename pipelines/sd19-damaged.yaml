# A simulation: SD19 with the contour values of 7.5% of the digits spoiled, as the published
# feature vectors seem to be. It tests one explanation of the paper's lower accuracies.
seed: 0

data:
  source: sd19
  target: null
  header: null
  features: [contour]
  damaged_contours: true
  split: {training: 5000, optimization: 10000, validation: 10000, test: hsf_7}

pool:
  kind: auto
  members: 100
  features: 32
  neighbours: 1
  models: auto
  variants: auto

references:
  hidden_sizes: [40, 80, 160]

methods: [ranked]

search:
  population_size: 128
  generations: 1000
  replications: 30
  optuna_replications: 2
  max_members: null
  metric: accuracy
  global_validation: false

preliminary:
  neighbours: []
  features: []
  prototypes: []

members:
  tasks: []
  splits: 5
  models: auto
  trials: 6

fusion:
  rules: all

model:
  rule: majority
