# The default run. docs/reference.md explains every setting; pipelines/ has other studies.
study: full
seed: 0

data:
  source: mnist_5k  # or your own table, with its class column as the target
  target: null
  header: null
  drop: []
  keep: []
  group: null
  time: null
  weight: null
  features: [contour]
  damaged_contours: false
  distorted_copies: 0
  split: auto  # here 2,000 training, and 1,000 each for optimization, validation and test

  sheet: null
pool:
  kind: auto  # subspaces for images, models for a table
  members: 100
  features: 32
  neighbours: 1
  models: auto
  variants: auto
  from_mlflow: null

references:
  hidden_sizes: [40, 80, 160]

methods:
  - ranked
  - stochastic
  - ga
  - nsga_cardinality
  - nsga_max_ambiguity
  - nsga_min_ambiguity
  - nsga2_cardinality
  - optuna_cardinality
  - optuna_max_ambiguity
  - optuna_min_ambiguity
  - greedy
  - margin
  - blend

search:
  population_size: 128
  generations: 100
  replications: 10
  optuna_replications: 4
  max_members: null
  metric: accuracy
  global_validation: false
  costs: null
  max_cost: null
  max_latency_ms: null
  early_exit: null

  positive: null
  miss_cost: null
  min_precision: null
  min_recall: null
preliminary:
  neighbours: [1, 3, 5]
  features: [8, 16, 32, 64]
  prototypes: auto

members:  # of the fusion study
  tasks: auto  # scikit-learn's tables beside images; else the table itself
  splits: 5
  models: auto
  trials: 6

fusion:
  rules: all

model:
  rule: auto
  register: null
