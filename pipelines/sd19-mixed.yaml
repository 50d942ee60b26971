# Unlike models on both feature families, from the paper's 5,000 training digits; five are kept.
seed: 0

data:
  source: sd19
  target: null
  header: null
  features: [root_contour, gradient]
  damaged_contours: false
  split: {training: 5000, optimization: 10000, validation: 10000, test: hsf_7}

pool:
  kind: models
  members: 100
  features: 32
  neighbours: 1
  models: [svm, lightgbm, mlp, knn]
  variants: 3

references:
  hidden_sizes: [40, 80, 160]

methods: [ranked, greedy, margin]

search:
  population_size: 128
  generations: 100
  replications: 10
  optuna_replications: 4
  max_members: 5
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
  rule: stacking
