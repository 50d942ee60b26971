# The selection paper's protocol on NIST SD19. Downloads 1 GB, unless you give a local copy.
seed: 0

data:
  source: sd19
  target: null
  header: null
  features: [contour]
  damaged_contours: false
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

search:
  population_size: 128
  generations: 1000
  replications: 30
  optuna_replications: 2
  max_members: null
  metric: accuracy
  global_validation: false

preliminary:
  neighbours: [1, 3, 5]
  features: [8, 16, 32, 64]
  prototypes: [500, 1000, 5000, 10000, 25000, 50000]

members:
  tasks: []
  splits: 5
  models: auto
  trials: 6

fusion:
  rules: all

model:
  rule: majority
